// One queue: its books, its plan against its traffic, what it sheds, and its messages.

import { ask, explain, queuePath } from "../api.js";
import { tailChart, timeChart } from "../charts.js";
import { button, confirmed, h, patch } from "../dom.js";
import { addressOf, count, duration, fine, rate, several } from "../format.js";
import { queueKey, rates, times } from "../history.js";
import { messages } from "./messages.js";
import { condition } from "./overview.js";
import { aside, badge, bar, card, depthChart, figures, table } from "./parts.js";

const DEAD_LETTER = "dead-letter";
/** @type {[Fate | "refused", string][]} */
const RARE = [["shed", "Shed"], ["expired", "Expired"], ["dead_lettered", "Dead-lettered"], ["moved", "Moved"], ["purged", "Purged"], ["lost", "Lost"], ["refused", "Refused"]];
/** @type {Record<string, string>} */
const DECLARERS = { file: "From the configuration file.", operator: "Set by an operator.", default: "Nobody has declared it, so it has the defaults." };

/** @param {Queue} queue */
function books(queue) {
  /** @type {[string, string][]} */
  const rare = RARE.filter(([fate]) => queue[fate] > 0).map(([fate, name]) => [name, count(queue[fate])]);
  return figures([
    ["Depth", count(queue.depth)],
    ["Limit", count(queue.limit_messages)],
    ["Arriving", rate(queue.measured?.arrival_rate)],
    ["Survives", duration(queue.outage_survival_seconds)],
    ["Consumers", count(queue.consumers)],
    ["Accepted", count(queue.accepted)],
    ["Acknowledged", count(queue.acked)],
    ...rare,
  ]);
}

/** @param {QueueDetail} queue */
function comparison({ plan, tail }) {
  if (!plan) {
    return tail.length > 0 ? "It has no plan, so nothing is predicted." : "It has no plan, and no traffic that a consumer keeps up with.";
  }
  const observed = plan.observed_percentile_messages === null ? "" : `, and ${count(plan.observed_percentile_messages)} as observed`;
  return `${fine(plan.percentile)} of arrivals find at most ${count(plan.percentile_messages)} by the plan${observed}.`;
}

/** @param {Queue} queue @returns {Child} */
function shedding({ shedding, shed_by_reason }) {
  const reasons = Object.entries(shed_by_reason).map(([reason, shed]) => `${count(shed)} for ${reason}`).join(", ");
  if (!shedding) {
    return aside(`It has no policy. Dropped: ${reasons}.`);
  }
  const dropped = (/** @type {Band} */ band) => (shedding.dry_run ? band.would_shed : band.shed);
  const most = Math.max(1, ...shedding.bands.map(dropped));
  return [
    table([
      { title: "Value", cell: (band) => String(band.utility ?? `band ${band.band}`) },
      { title: shedding.dry_run ? "Would shed" : "Shed", kind: "number", cell: (band) => count(dropped(band)) },
      { title: "", kind: "text", cell: (band) => bar(dropped(band) / most, "warn") },
    ], shedding.bands, "It sheds at random, so every value has the same luck."),
    h("p", {}, `Now ${shedding.plan}.`),
    reasons && aside(`Shed ${reasons}.`),
  ];
}

/** @param {string} address @param {(text: Child) => void} report */
function actions(address, report) {
  /** @type {Queue | undefined} */
  let latest;
  /** @param {"POST" | "DELETE"} method @param {string} path @param {string} deed @param {Record<string, string>} [parameters] */
  async function order(method, path, deed, parameters) {
    try {
      /** @type {Effect} */
      const { messages, skipped, reason } = await ask(method, path, parameters);
      const passed = skipped > 0 ? `, and passed over ${count(skipped)}` : "";
      report(`${deed}${messages > 0 ? ` ${several(messages, "message")}` : ""}${passed}${reason ? `: ${reason}` : ""}.`);
    } catch (error) {
      report(h("span", { class: "failure" }, explain(error)));
    }
  }
  const [path, [name, manager]] = [queuePath(address), address.split("@")];
  const destroy = (/** @type {string} */ verb, /** @type {() => unknown} */ act) => button(verb, async () => {
    if (await confirmed(`${verb} ${address}, which holds ${several(latest?.depth ?? 0, "message")}? This cannot be undone.`, verb)) {
      act();
    }
  }, "bad");
  const pause = button("Pause", () => order("POST", `${path}/${latest?.paused ? "resume" : "pause"}`, latest?.paused ? "Resumed" : "Paused"));
  const remove = destroy("Delete", () => order("DELETE", path, "Deleted"));
  return {
    remove,
    root: [
      pause,
      name === DEAD_LETTER && button("Replay", () => order("POST", "dead-letters/replay", "Replayed", { manager })),
      destroy("Purge", () => order("POST", `${path}/purge`, "Purged")),
      name !== DEAD_LETTER && remove,
    ],
    /** @param {Queue} queue */
    update(queue) {
      latest = queue;
      patch(pause, queue.paused ? "Resume" : "Pause");
    },
  };
}

/** @param {string} address @param {boolean} isAdmin @returns {View} */
export function queue(address, isAdmin) {
  const [state, summary, verdict, dropped, settings] = [h("span"), h("div"), h("p", { class: "soft" }), h("div"), h("div")];
  const [notice, browser, depth, tail] = [h("p", { role: "status" }), messages(address), depthChart(), tailChart()];
  const flow = timeChart("Messages a second", [
    { label: "accepted", tone: "accent" },
    { label: "acknowledged", tone: "good" },
    { label: "shed", tone: "warn", isFilled: true },
    { label: "refused", tone: "bad" },
  ], rate);
  const orders = actions(address, (text) => {
    patch(notice, text);
    browser.rewind();
  });
  const drops = card("Shedding by value", dropped);
  const missing = aside("There is no such queue.");
  const body = h("div", { class: "stack" },
    h("section", { class: "card" }, summary),
    h("div", { class: "grid pairs" },
      card("Depth against the planned size", depth.root),
      card("Messages a second", flow.root),
      card("Predicted against observed tail", tail.root, verdict),
      drops,
    ),
    browser.root,
    card("Settings", settings),
  );
  return {
    root: [h("div", { class: "row" }, h("h1", {}, address, " ", state), isAdmin && orders.root), notice, missing, body],
    async update(status) {
      const own = status.queues.find((queue) => addressOf(queue) === address);
      [body.hidden, missing.hidden, state.hidden] = [!own, Boolean(own), !own];
      if (!own) {
        return;
      }
      const [, tone, word] = condition(own, status);
      patch(state, badge(tone, word), " ", badge("soft", own.storage));
      patch(summary, books(own));
      drops.hidden = !own.shedding && own.shed === 0;
      patch(dropped, shedding(own));
      orders.update(own);
      depth.draw(own);
      const flows = ["accepted", "acked", "shed", "refused"].map((figure) => rates(queueKey(own), figure));
      flow.draw(times(), flows.map((line, place) => (place < 2 || line.some(Boolean) ? line : line.map(() => null))));
      // It may have been deleted since, which the next status shows.
      /** @type {QueueDetail | undefined} */
      const detail = await ask("GET", queuePath(address)).catch(() => undefined);
      if (detail) {
        orders.remove.hidden = detail.declared_by === "file";
        tail.root.hidden = detail.tail.length === 0;
        tail.draw(detail.tail);
        patch(verdict, comparison(detail));
        const stated = Object.entries(detail.settings).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
        patch(settings, h("pre", {}, stated.join("\n")), aside(DECLARERS[detail.declared_by]));
      }
    },
  };
}
