// What a queue would need for some traffic, and the configuration that gives it that.

import { ask, explain } from "../api.js";
import { tailChart } from "../charts.js";
import { button, h, patch } from "../dom.js";
import { bytes, count, duration, percent } from "../format.js";
import { card, figures } from "./parts.js";

const TYPING_MILLISECONDS = 150;
const FIELDS = [
  ["queue", "Queue", "tolls"],
  ["rate", "Messages a second", "333"],
  ["message_size", "Mean payload", "512B"],
  ["service_time", "Work on each", "1ms"],
  ["servers", "Consumers", "1"],
  ["outage", "Outage to survive", "15m"],
  ["percentile", "Percentile", "99"],
  ["burst", "Burst factor", "3"],
  ["cv", "Variation of the work", "1"],
  ["batch", "Arriving together", "1"],
];

/** @param {Estimate} estimate */
function needs({ plan, ram_messages, limit_messages, drain_seconds }) {
  return figures([
    ["Memory", bytes(plan.memory_bytes)],
    ["Disk", bytes(plan.disk_bytes)],
    ["Buffer in RAM", count(ram_messages)],
    ["Full at", count(limit_messages)],
    ["Consumers busy", percent(plan.utilization)],
    ["Catches up in", duration(drain_seconds)],
  ]);
}

/** @returns {View} */
export function calculator() {
  /** @type {Estimate | undefined} */
  let estimate;
  let [latest, timer] = [0, 0];
  const storage = h("select", { name: "storage" }, ["hybrid", "persistent", "memory"].map((kind) => h("option", {}, kind)));
  const inputs = FIELDS.map(([name, label, value]) => h("label", {}, label, h("input", { name, value, autocomplete: "off" })));
  const form = h("form", { class: "fields" }, inputs, h("label", {}, "Storage", storage));
  const [failure, summary, toml, arithmetic] = [h("p", { class: "failure", role: "alert" }), h("div"), h("pre", { id: "toml" }), h("pre")];
  const tail = tailChart();
  // The clipboard is open only to pages under TLS or on localhost. Elsewhere the text is left selected.
  const copy = button("Copy", () => [getSelection()?.selectAllChildren(toml), navigator.clipboard?.writeText(toml.innerText)], "quiet");
  const results = h("div", { class: "stack", hidden: true },
    card("It needs", summary),
    h("section", { class: "card" }, h("div", { class: "row" }, h("h2", {}, "The configuration"), copy), toml),
    h("div", { class: "grid pairs" }, card("The arithmetic", arithmetic), card("Predicted tail", tail.root)),
  );
  async function calculate() {
    const turn = ++latest;
    const stated = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
    /** @type {Estimate | string} */
    const answer = await ask("GET", "estimate", stated).catch(explain);
    if (turn === latest) {
      estimate = typeof answer === "string" ? undefined : answer;
      patch(failure, typeof answer === "string" && answer);
      update();
    }
  }
  function update() {
    results.hidden = !estimate;
    if (estimate) {
      patch(summary, needs(estimate));
      patch(toml, estimate.toml);
      patch(arithmetic, estimate.arithmetic.join("\n"));
      tail.draw(estimate.tail);
    }
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(calculate, TYPING_MILLISECONDS);
  });
  calculate();
  return { root: [h("h1", {}, "What if"), card("The traffic", form, failure), results], update };
}
