// The first screen: three answers, and then what lies behind them.

import { download } from "../csv.js";
import { button, h, patch } from "../dom.js";
import { bytes, count, duration, percent, rate } from "../format.js";
import { growth, isBackedUp, isShedding, loss, outgrowth, survival } from "../verdicts.js";
import { badge, bar, card, depthChart, queueLink, table } from "./parts.js";

const CHARTS = 3;
const MAX_ALARMS = 8;

/** How much of its limit it has used, if it has one. @param {Queue} queue */
function fullness({ depth, limit_messages, payload_bytes, limit_bytes }) {
  const shares = [limit_messages && depth / limit_messages, limit_bytes && payload_bytes / limit_bytes];
  return shares.every((share) => share === null) ? null : Math.max(...shares.map(Number));
}

/** Its state, and how much attention that wants. @param {Queue} queue @param {Status} status @returns {[number, Tone, string]} */
export function condition(queue, status) {
  const hasTraffic = (queue.measured?.arrival_rate ?? 0) > 0.05;
  /** @type {[unknown, Tone, string][]} */
  const states = [
    [(fullness(queue) ?? 0) >= 1 && !queue.shedding, "bad", "full"],
    [outgrowth(queue, status), "bad", "outgrown"],
    [queue.paused, "warn", "paused"],
    [isShedding(queue), "warn", "shedding"],
    [isBackedUp(queue), "warn", "backed up"],
    [queue.consumers > 0 && (hasTraffic || queue.depth > 0), "good", "flowing"],
    [queue.depth > 0, "accent", "holding"],
    [hasTraffic, "good", "flowing"],
    [true, "soft", "idle"],
  ];
  const rank = states.findIndex(([holds]) => holds);
  return [rank, states[rank][1], states[rank][2]];
}

/** @param {Verdict} verdict */
function verdictCard({ question, answer, tone, details }) {
  return h("section", { class: `card verdict ${tone}` },
    h("h2", {}, question),
    h("p", { class: "answer" }, answer),
    h("ul", {}, details.map((detail) => h("li", {}, detail))),
  );
}

/** @param {Queue[]} queues @param {Status} status */
function queueTable(queues, status) {
  const share = (/** @type {number | null} */ used) => used !== null && bar(used);
  return table([
    { title: "Queue", cell: (queue) => queueLink(queue, status) },
    { title: "State", cell: (queue) => badge(condition(queue, status)[1], condition(queue, status)[2]) },
    { title: "Depth", kind: "number", cell: (queue) => count(queue.depth) },
    { title: "Of its limit", cell: (queue) => share(fullness(queue)) },
    { title: "Limit", kind: "number", cell: (queue) => (queue.limit_messages === null ? bytes(queue.limit_bytes) : count(queue.limit_messages)) },
    { title: "Arriving", kind: "number", cell: (queue) => rate(queue.measured?.arrival_rate) },
    { title: "Planned", kind: "number", cell: (queue) => rate(queue.plan?.rate) },
    { title: "Load", kind: "number", cell: (queue) => percent(queue.measured?.load) },
    { title: "Consumers", kind: "number", cell: (queue) => count(queue.consumers) },
    { title: "Shed", kind: "number", cell: (queue) => count(queue.shed) },
    { title: "Survives", kind: "number", cell: (queue) => duration(queue.outage_survival_seconds) },
  ], queues, "There is no queue yet.");
}

/** @param {Manager[]} managers */
function managerTable(managers) {
  const use = (/** @type {number} */ used, /** @type {number | null} */ budget) => (budget ? `${bytes(used)} of ${bytes(budget)}` : bytes(used));
  return table([
    { title: "Manager", cell: (manager) => manager.name },
    { title: "Memory", kind: "number", cell: (manager) => use(manager.memory_bytes, manager.memory_budget_bytes) },
    { title: "Of its budget", cell: (manager) => bar(manager.memory_bytes / manager.memory_budget_bytes) },
    { title: "Disk", kind: "number", cell: (manager) => use(manager.disk_bytes, manager.disk_budget_bytes) },
    { title: "Of its budget", cell: (manager) => manager.disk_budget_bytes !== null && bar(manager.disk_bytes / manager.disk_budget_bytes) },
    { title: "Sessions ready", kind: "number", cell: (manager) => count(manager.sessions.ready) },
    { title: "Inactive", kind: "number", cell: (manager) => count(manager.sessions.inactive) },
  ], managers, "Every manager has stopped.");
}

/** @param {Alarm[]} alarms */
function alarmCard(alarms) {
  const lines = alarms.slice(0, MAX_ALARMS).map(({ kind, text }) => h("li", {}, badge("bad", kind), h("span", {}, text)));
  const title = alarms.length > MAX_ALARMS ? `Alarms: ${count(MAX_ALARMS)} of ${count(alarms.length)}` : "Alarms";
  return alarms.length > 0 && card(title, h("ul", { class: "alarms" }, lines));
}

/** @param {Queue} queue */
function exported({ manager, name, storage, accepted, acked, depth, expired, shed, dead_lettered, moved, purged, lost, refused }) {
  return { manager, name, storage, accepted, acked, depth, expired, shed, dead_lettered, moved, purged, lost, refused };
}

/** @returns {View} */
export function overview() {
  /** @type {Queue[]} */
  let listed = [];
  const [verdicts, alarms, queues, managers] = [h("div", { class: "grid" }), h("div", { class: "stack" }), h("div"), h("div")];
  const charts = Array.from({ length: CHARTS }, () => {
    const [title, chart] = [h("span"), depthChart()];
    return { title, chart, root: card(title, chart.root) };
  });
  const tools = h("div", { class: "row" }, h("h2", {}, "Queues"), button("Export CSV", () => download("queues.csv", listed.map(exported)), "quiet"));
  return {
    root: [
      verdicts,
      alarms,
      h("div", { class: "grid" }, charts.map(({ root }) => root)),
      h("section", { class: "card" }, tools, queues),
      card("Budgets", managers),
    ],
    update(status) {
      const ranked = status.queues.map((queue) => ({ queue, rank: condition(queue, status)[0] }));
      listed = ranked.sort((one, other) => one.rank - other.rank).map(({ queue }) => queue);
      patch(verdicts, [loss, growth, survival].map((judge) => verdictCard(judge(status))));
      patch(alarms, alarmCard(status.managers.flatMap((manager) => manager.alarms)));
      patch(queues, queueTable(listed, status));
      patch(managers, managerTable(status.managers));
      const charted = listed.filter((queue) => queue.accepted > 0 || queue.plan).slice(0, CHARTS);
      charts.forEach(({ root }, place) => root.toggleAttribute("hidden", place >= charted.length));
      charted.forEach((queue, place) => {
        patch(charts[place].title, queueLink(queue, status));
        charts[place].chart.draw(queue);
      });
    },
  };
}
