// The channels to and from other managers, and the pools that queues share.

import { timeChart } from "../charts.js";
import { h, patch } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { channelKey, levels, times } from "../history.js";
import { badge, bar, card, table } from "./parts.js";

const CHARTS = 3;

/** @param {Channel} channel @returns {Tone} */
function tone({ state, falling_behind }) {
  if (state === "blocked" || falling_behind) {
    return "warn";
  }
  return ["idle", "sending", "standby"].includes(state) ? "good" : "bad";
}

/** @returns {View} */
export function channels() {
  const [list, pools] = [h("div"), h("div")];
  const charts = Array.from({ length: CHARTS }, () => {
    const [title, chart] = [h("span"), timeChart("A channel's backlog", [{ label: "backlog", tone: "accent", isFilled: true }])];
    return { title, chart, root: card(title, chart.root) };
  });
  return {
    root: [h("h1", {}, "Channels"), h("div", { class: "grid" }, charts.map(({ root }) => root)), card("Health", list), card("Pools", pools)],
    update({ managers }) {
      const all = managers.flatMap((manager) => manager.channels.map((channel) => ({ ...channel, manager: manager.name })));
      all.sort((one, other) => Number(tone(one) === "good") - Number(tone(other) === "good"));
      charts.forEach(({ root }, place) => root.toggleAttribute("hidden", place >= all.length));
      all.slice(0, CHARTS).forEach((channel, place) => {
        patch(charts[place].title, channel.name);
        charts[place].chart.draw(times(), [levels(channelKey(channel.manager, channel), "held")]);
      });
      patch(list, table([
        { title: "Channel", cell: (channel) => channel.name },
        { title: "State", cell: (channel) => badge(tone(channel), channel.state) },
        { title: "From and to", kind: "text", cell: ({ from, to, reason }) => [`${from} → ${to}`, reason && h("p", { class: "failure" }, reason)] },
        { title: "Backlog", kind: "number", cell: (channel) => count(channel.held) },
        { title: "Forwarded", kind: "number", cell: (channel) => count(channel.forwarded) },
        { title: "Oldest", kind: "number", cell: (channel) => duration(channel.oldest_age_seconds) },
        { title: "Drains in", kind: "number", cell: (channel) => (channel.falling_behind ? "never" : duration(channel.drain_seconds)) },
      ], all, "There is no channel."));
      patch(pools, table([
        { title: "Pool", cell: (pool) => pool.name },
        { title: "Queues", kind: "text", cell: (pool) => pool.queues.join(", ") },
        { title: "Objective", cell: (pool) => pool.objective },
        { title: "Load", kind: "number", cell: (pool) => percent(pool.load) },
        { title: "Of its capacity", cell: (pool) => bar(pool.load) },
        { title: "Lossless", kind: "number", cell: (pool) => percent(pool.lossless_load) },
      ], managers.flatMap((manager) => manager.pools), "There is no pool."));
    },
  };
}
