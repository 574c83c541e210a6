// Tables as files for a spreadsheet.

import { h } from "./dom.js";

/**
 * A spreadsheet runs text that begins like a formula, so such text gets an apostrophe. One that splits at semicolons,
 * tabs or line ends sees a beginning after each of those too.
 * @param {Maybe<string | number>} value
 */
function field(value) {
  if (typeof value === "number") {
    return String(value);
  }
  const harmless = (value ?? "").replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/gu, "$1'");
  return `"${harmless.replaceAll('"', '""')}"`;
}

/** @param {string} name @param {Record<string, Maybe<string | number>>[]} rows */
export function download(name, rows) {
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((line) => `${line.map(field).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
