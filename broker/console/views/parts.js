// What several pages are made of.

import { explain } from "../api.js";
import { timeChart } from "../charts.js";
import { button, h } from "../dom.js";
import { addressOf, count, percent } from "../format.js";
import { levels, queueKey, times } from "../history.js";

const MAX_ROWS = 200;

/** @param {Child} title @param {Child[]} content */
export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {string} text */
export const aside = (text) => h("p", { class: "soft" }, text);

/** @param {[string, string][]} pairs */
export const figures = (pairs) => h("dl", { class: "figures" }, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** @param {number} share @param {Tone} [tone] */
export function bar(share, tone = share >= 0.95 ? "bad" : share >= 0.75 ? "warn" : "accent") {
  return h("progress", { class: tone, value: Math.min(share, 1).toFixed(3), "aria-label": percent(share), title: percent(share) });
}

/** The manager is named only where there are several. @param {Queue} queue @param {Status} status */
export function queueLink(queue, status) {
  const address = addressOf(queue);
  return h("a", { href: `#/queue/${encodeURIComponent(address)}` }, status.managers.length > 1 ? address : queue.name);
}

/** @template T @param {Column<T>[]} columns @param {T[]} rows @param {string} nothing @returns {Child} */
export function table(columns, rows, nothing) {
  if (rows.length === 0) {
    return aside(nothing);
  }
  const head = h("tr", {}, columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title)));
  const body = rows.slice(0, MAX_ROWS).map((row) => h("tr", {}, columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row)))));
  return [
    h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body))),
    rows.length > MAX_ROWS && aside(`The first ${count(MAX_ROWS)} of ${count(rows.length)}.`),
  ];
}

/** A queue's depth against the size of its buffer. */
export function depthChart() {
  const chart = timeChart("Depth against the planned size", [
    { label: "depth", tone: "accent", isFilled: true },
    { label: "planned buffer", tone: "soft", isDashed: true },
    { label: "limit", tone: "bad", isDashed: true },
  ]);
  return {
    root: chart.root,
    /** @param {Queue} queue */
    draw(queue) {
      const [depths, buffers] = ["depth", "ram_messages"].map((figure) => levels(queueKey(queue), figure));
      // A limit for a long outage would flatten the rest, so it is drawn only once it is in sight.
      const sight = 4 * Math.max(...depths.map(Number), queue.plan ? queue.ram_messages : 0);
      const limit = queue.limit_messages !== null && queue.limit_messages <= sight ? queue.limit_messages : null;
      chart.draw(times(), [depths, buffers.map((size) => (queue.plan ? size : null)), depths.map(() => limit)]);
    },
  };
}

/**
 * A list that comes a page at a time.
 * @param {(after: Maybe<string>) => Promise<{content: Child, next: Maybe<string>}>} load
 */
export function pager(load) {
  /** @type {Maybe<string>} */
  let next;
  let latest = 0;
  const list = h("div");
  const more = button("Next page", () => turnTo(next));
  /** @param {Maybe<string>} after */
  async function turnTo(after) {
    const turn = ++latest;
    const page = await load(after).catch((error) => ({ content: h("p", { class: "failure" }, explain(error)), next: null }));
    if (turn === latest) {
      list.replaceChildren(h("div", {}, page.content));
      [next, more.disabled] = [page.next, !page.next];
    }
  }
  const rewind = () => turnTo(null);
  return { list, rewind, buttons: [button("Reload", rewind), more] };
}
