// A manager's sessions: how many are in RAM, and each one.

import { ask, explain } from "../api.js";
import { timeChart } from "../charts.js";
import { button, confirmed, h, patch } from "../dom.js";
import { bytes, count, duration, percent, several } from "../format.js";
import { levels, sessionsKey, times } from "../history.js";
import { badge, card, figures, pager, table } from "./parts.js";

const PAGE = 50;

/** @param {Manager} manager */
function totals({ sessions }) {
  return figures([
    ["Connected", count(sessions.connected)],
    ["Ready, in RAM", count(sessions.ready)],
    ["Inactive, on disk", count(sessions.inactive)],
    ["Messages waiting", count(sessions.books.depth)],
    ["Memory", bytes(sessions.memory_bytes)],
    ["Idle window", duration(sessions.window.seconds)],
    ["Found in RAM", percent(sessions.window.hit_rate)],
  ]);
}

/** @param {Session} session */
const subscriptions = (session) => session.subscriptions.map(({ filter, selector }) => (selector ? `${filter} where ${selector}` : filter)).join("\n");

/** @param {boolean} isAdmin @returns {View} */
export function sessions(isAdmin) {
  /** @type {Status | undefined} */
  let latest;
  const [choice, start] = [h("select", { "aria-label": "Manager" }), h("input", { type: "search", placeholder: "Names from…", "aria-label": "Names from" })];
  const [summary, notice] = [h("div"), h("p", { role: "status", class: "failure" })];
  const chart = timeChart("Sessions ready and inactive", [
    { label: "ready", tone: "accent", isFilled: true },
    { label: "inactive", tone: "soft" },
    { label: "connected", tone: "good" },
  ]);
  /** @param {Session} session */
  async function end({ name, depth }) {
    if (await confirmed(`End the session ${name}, and purge its ${several(depth, "message")}?`, "End")) {
      const ending = ask("DELETE", `sessions/${encodeURIComponent(`${name}@${choice.value}`)}`);
      patch(notice, await ending.then(() => "", explain));
      rewind();
    }
  }
  const { list, rewind, buttons } = pager(async (after) => {
    /** @type {(query: Record<string, Maybe<string>>) => Promise<{sessions: Session[], next: string | null}>} */
    const find = (query) => ask("GET", "sessions", { manager: choice.value, limit: PAGE, ...query });
    const named = !after && start.value ? await find({ name: start.value }).then((page) => page.sessions, () => []) : [];
    const page = await find({ after: after ?? start.value });
    const content = table([
      { title: "Session", cell: (session) => session.name },
      { title: "State", cell: ({ connected, state }) => (connected ? badge("good", "connected") : badge(state === "ready" ? "accent" : "soft", state)) },
      { title: "Owner", cell: (session) => session.owner },
      { title: "Waiting", kind: "number", cell: (session) => count(session.depth) },
      { title: "Idle", kind: "number", cell: (session) => duration(Math.round(session.idle_seconds)) },
      { title: "Subscriptions", kind: "text", cell: (session) => h("pre", {}, subscriptions(session)) },
      { title: "", kind: "number", cell: (session) => isAdmin && button("End", () => end(session), "quiet") },
    ], [...named, ...page.sessions], "There is no session.");
    return { content, next: page.next };
  });
  /** @param {Status} status */
  function update(status) {
    if (!latest) {
      choice.append(...status.managers.map(({ name }) => h("option", { value: name }, name)));
      choice.hidden = status.managers.length < 2;
      rewind();
    }
    latest = status;
    for (const manager of status.managers.filter(({ name }) => name === choice.value)) {
      patch(summary, totals(manager));
      chart.draw(times(), ["ready", "inactive", "connected"].map((figure) => levels(sessionsKey(manager), figure)));
    }
  }
  start.addEventListener("input", rewind);
  choice.addEventListener("change", () => [rewind(), latest && update(latest)]);
  const listing = h("section", { class: "card" }, h("div", { class: "row" }, h("h2", {}, "By name"), start, buttons), notice, list);
  const heading = h("div", { class: "row" }, h("h1", {}, "Sessions"), choice);
  return { root: [heading, h("section", { class: "card" }, summary), card("Ready and inactive", chart.root), listing], update };
}
