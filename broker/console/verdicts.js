// The three questions of the first screen.

import { addressOf, count, duration, rate, several } from "./format.js";
import { lately, queueKey, sessionsKey, topicsKey } from "./history.js";
import { queueLink } from "./views/parts.js";

const LATELY_SECONDS = 60;
/** A rate is measured over so many seconds. */
const NOW_SECONDS = 5;
const MAX_DETAILS = 3;
/** A plan is met within this, since the measured rate wavers. */
const TOLERANCE = 0.9;

/** The ways to lose a message, the worst first. @type {[Fate | "refused", string][]} */
const LOSSES = [["lost", "lost"], ["refused", "refused"], ["expired", "expired"], ["dead_lettered", "dead-lettered"], ["shed", "shed"]];

/** @param {Status} status @returns {Verdict} */
export function loss(status) {
  /** @type {{key: string, label: Child, totals: Partial<Books & {refused: number}>}[]} */
  const subjects = [
    ...status.queues.map((queue) => ({ key: queueKey(queue), label: queueLink(queue, status), totals: queue })),
    ...status.managers.flatMap((manager) => [
      { key: sessionsKey(manager), label: `sessions of ${manager.name}`, totals: manager.sessions.books },
      { key: topicsKey(manager), label: `topics of ${manager.name}`, totals: manager.topics },
    ]),
  ];
  const recent = LOSSES.flatMap(([fate, word]) => {
    const each = subjects.filter(({ totals }) => totals[fate]).map(({ key, label }) => (
      { word, label, count: lately(key, fate, LATELY_SECONDS).count, rate: lately(key, fate, NOW_SECONDS).rate }
    ));
    return each.filter((one) => one.count > 0).sort((one, other) => other.count - one.count);
  });
  const sums = LOSSES.map(([fate, word]) => ({ word, sum: subjects.reduce((sum, { totals }) => sum + (totals[fate] ?? 0), 0) }));
  const ever = sums.filter(({ sum }) => sum > 0).map(({ word, sum }) => `${count(sum)} ${word}`).join(", ");
  const lines = recent.slice(0, MAX_DETAILS).map((one) => (
    [one.label, one.rate > 0 ? `: ${rate(one.rate)} ${one.word}` : `: ${count(one.count)} ${one.word} in the last minute`]
  ));
  const details = [...lines, ever ? `In all: ${ever}.` : "Every message is here, or has been acknowledged."];
  const question = "Is anything being lost?";
  if (recent.some(({ word }) => word !== "shed")) {
    return { question, answer: "Yes", tone: "bad", details };
  }
  if (recent.length > 0 || status.queues.some(isShedding)) {
    return { question, answer: "Only by policy", tone: "warn", details };
  }
  return { question, answer: "No", tone: "good", details };
}

/** @param {Queue} queue */
export const isShedding = ({ shedding }) => Boolean(shedding?.active && !shedding.dry_run);

/** Why the broker holds that a queue has outgrown its plan, if it does. @param {Queue} queue @param {Status} status */
export function outgrowth(queue, status) {
  const opening = `${addressOf(queue)} has outgrown its plan: `;
  const alarms = status.managers.find(({ name }) => name === queue.manager)?.alarms;
  return alarms?.find(({ text }) => text.startsWith(opening))?.text.slice(opening.length).split("; ")[0];
}

/** Whether it has more than its planned buffer, and so is using up the room for an outage. @param {Queue} queue */
export const isBackedUp = (queue) => queue.plan !== null && queue.depth > queue.ram_messages;

/** @param {Status} status @returns {Verdict} */
export function growth(status) {
  const question = "Which queue is outgrowing its plan?";
  const planned = status.queues.filter(({ plan }) => plan);
  const outgrown = planned.filter((queue) => outgrowth(queue, status));
  const named = outgrown.length > 0 ? outgrown : planned.filter(isBackedUp);
  if (named.length === 0) {
    const detail = planned.length > 0
      ? `${several(planned.length, "queue")} with a plan, and all is within it.`
      : "No queue has a plan yet. State its traffic, or let it be measured.";
    return { question, answer: "None", tone: planned.length > 0 ? "good" : "soft", details: [detail] };
  }
  const why = (/** @type {Queue} */ queue) => outgrowth(queue, status)
    ?? `${count(queue.depth)} wait, past the buffer of ${count(queue.ram_messages)}`;
  return {
    question,
    answer: named[0].name + (named.length > 1 ? ` and ${count(named.length - 1)} more` : ""),
    tone: outgrown.length > 0 ? "bad" : "warn",
    details: named.slice(0, MAX_DETAILS).map((queue) => [queueLink(queue, status), `: ${why(queue)}`]),
  };
}

/** @param {Status} status @returns {Verdict} */
export function survival(status) {
  const question = "How long an outage would we survive now?";
  const seconds = (/** @type {Queue} */ queue) => queue.outage_survival_seconds ?? Infinity;
  const busy = status.queues.filter((queue) => seconds(queue) < Infinity).sort((one, other) => seconds(one) - seconds(other));
  // A queue that may shed is meant to give way.
  const lossless = busy.filter(({ shedding }) => !shedding || shedding.dry_run);
  const judged = lossless.length > 0 ? lossless : busy;
  if (judged.length === 0) {
    return { question, answer: "Any", tone: "soft", details: ["No queue has traffic just now."] };
  }
  const isShort = (/** @type {Queue} */ queue) => seconds(queue) < TOLERANCE * (queue.plan?.outage_seconds ?? 0);
  const named = [...new Set([judged[0], ...judged.filter(isShort), ...judged])].slice(0, MAX_DETAILS);
  const against = (/** @type {Queue} */ { plan }) => (plan?.outage_seconds ? `, planned for ${duration(plan.outage_seconds)}` : "");
  return {
    question,
    answer: duration(seconds(judged[0])),
    tone: seconds(judged[0]) < 1 ? "bad" : judged.some(isShort) ? "warn" : "good",
    details: named.map((queue) => [queueLink(queue, status), `: full in ${duration(seconds(queue))}${against(queue)}`]),
  };
}
