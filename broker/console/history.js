// What the broker has said since this page was opened. The broker itself keeps no history.

import { addressOf } from "./format.js";

const KEPT_SECONDS = 600;
/** With a great many queues it keeps less than that. */
const MAX_ENTRIES = 200_000;

/** @typedef {Record<string, number>} Figures */
/** @type {{time: number, subjects: Map<string, Figures>}[]} */
let samples = [];

/** @param {Queue} queue */
export const queueKey = (queue) => `queue ${addressOf(queue)}`;
/** @param {Manager} manager */
export const sessionsKey = (manager) => `sessions ${manager.name}`;
/** @param {Manager} manager */
export const topicsKey = (manager) => `topics ${manager.name}`;
/** @param {string} manager @param {Channel} channel */
export const channelKey = (manager, channel) => `channel ${manager} ${channel.name}`;

/** @param {Status} status */
export function record(status) {
  /** @type {Map<string, Figures>} */
  const subjects = new Map();
  for (const queue of status.queues) {
    const { depth, accepted, acked, shed, expired, lost, refused, dead_lettered, ram_messages } = queue;
    subjects.set(queueKey(queue), { depth, accepted, acked, shed, expired, lost, refused, dead_lettered, ram_messages });
  }
  for (const manager of status.managers) {
    const { ready, inactive, connected, books } = manager.sessions;
    subjects.set(sessionsKey(manager), { ready, inactive, connected, ...books }).set(topicsKey(manager), manager.topics);
    manager.channels.forEach((channel) => subjects.set(channelKey(manager.name, channel), { held: channel.held }));
  }
  const time = Date.now() / 1000;
  const recent = samples.filter((sample) => time - sample.time < KEPT_SECONDS && sample.time < time);
  samples = [...recent.slice(-Math.ceil(MAX_ENTRIES / subjects.size)), { time, subjects }];
}

export const times = () => samples.map(({ time }) => time);

/** @param {string} key @param {string} figure */
export const levels = (key, figure) => samples.map(({ subjects }) => subjects.get(key)?.[figure] ?? null);

/** A counter's growth a second. @param {string} key @param {string} figure */
export const rates = (key, figure) => samples.map((_, place) => growth(key, figure, place - 1, place)?.rate ?? null);

/** A counter's growth in about the last so many seconds. @param {string} key @param {string} figure @param {number} seconds */
export function lately(key, figure, seconds) {
  const last = samples.length - 1;
  const first = samples.findIndex(({ time }) => samples[last].time - time <= seconds);
  return growth(key, figure, Math.min(first, last - 1), last) ?? { count: 0, rate: 0 };
}

/** @param {string} key @param {string} figure @param {number} from @param {number} to */
function growth(key, figure, from, to) {
  const after = samples[to]?.subjects.get(key)?.[figure];
  if (from < 0 || after === undefined) {
    return undefined;
  }
  // A queue that is new began at 0, and a crash can set a counter back.
  const count = Math.max(after - (samples[from].subjects.get(key)?.[figure] ?? 0), 0);
  return { count, rate: count / (samples[to].time - samples[from].time) };
}
