// Numbers for people. One that is unknown is a dash.

const DASH = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const FINE = new Intl.NumberFormat("en", { maximumFractionDigits: 4 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {[string, number][]} */
const SPANS = [["d", 86_400], ["h", 3600], ["m", 60], ["s", 1]];

/** @param {(value: number) => string} format @returns {(value: Maybe<number>) => string} */
const known = (format) => (value) => (value === null || value === undefined ? DASH : format(value));

export const count = known(WHOLE.format);
export const short = known(SHORT.format);
export const percent = known((share) => `${WHOLE.format(100 * share)}%`);
export const fine = known((share) => `${FINE.format(100 * share)}%`);
export const rate = known((value) => `${value < 10 ? value.toFixed(1).replace(".0", "") : WHOLE.format(value)}/s`);

export const bytes = known((value) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${ROUGH.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

export const duration = known((seconds) => {
  if (seconds >= 365 * 86_400) {
    return "over a year";
  }
  if (seconds > 0 && seconds < 1) {
    return `${ROUGH.format(1000 * seconds)}ms`;
  }
  const parts = SPANS.map(([unit, size], place) => ({
    unit,
    whole: Math.floor((seconds % (SPANS[place - 1]?.[1] ?? Infinity)) / size),
  }));
  const first = parts.findIndex(({ whole }) => whole > 0);
  const shown = parts.slice(first, first + 2).filter(({ whole }) => whole > 0);
  return shown.map(({ whole, unit }) => whole + unit).join(" ") || "0s";
});

/** @param {number} number @param {string} noun */
export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {{name: string, manager: string}} queue */
export const addressOf = ({ name, manager }) => `${name}@${manager}`;
