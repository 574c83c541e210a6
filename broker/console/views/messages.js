// A look at a queue's messages, which takes none.

import { ask, queuePath } from "../api.js";
import { download } from "../csv.js";
import { button, h } from "../dom.js";
import { bytes, count, duration } from "../format.js";
import { badge, pager, table } from "./parts.js";

const PAGE = { limit: 20, payload_bytes: 2048 };

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {Browsed} seen */
const attributes = ({ message }) => Object.entries(message.attributes).map(([name, value]) => `${name} = ${asText(value)}`).join("\n");

/** @param {Browsed} seen */
const payload = ({ message, truncated }) => asText(message.payload) + (truncated ? "…" : "");

/** @param {Browsed} seen */
function exported(seen) {
  const { state, attempts, age_seconds, payload_bytes, message: { topic, priority } } = seen;
  return { state, attempts, age_seconds, priority, topic, attributes: attributes(seen), payload_bytes, payload: payload(seen) };
}

/** @param {string} address */
export function messages(address) {
  /** @type {Browsed[]} */
  let shown = [];
  const { list, rewind, buttons } = pager(async (after) => {
    /** @type {{messages: Browsed[], next: string | null}} */
    const page = await ask("GET", `${queuePath(address)}/messages`, { ...PAGE, after });
    shown = page.messages;
    const content = table([
      { title: "State", cell: ({ state }) => badge(state === "waiting" ? "soft" : "accent", state) },
      { title: "Age", kind: "number", cell: (seen) => duration(seen.age_seconds) },
      { title: "Priority", kind: "number", cell: (seen) => count(seen.message.priority) },
      { title: "Attempts", kind: "number", cell: (seen) => count(seen.attempts) },
      { title: "Size", kind: "number", cell: (seen) => bytes(seen.payload_bytes) },
      { title: "Topic and attributes", kind: "text", cell: (seen) => h("pre", {}, [seen.message.topic, attributes(seen)].filter(Boolean).join("\n")) },
      { title: "Payload", kind: "text", cell: (seen) => h("pre", {}, payload(seen)) },
    ], shown, "No message waits here.");
    return { content, next: page.next };
  });
  rewind();
  const tools = h("div", { class: "row" }, h("h2", {}, "Messages"), buttons, button("Export CSV", () => download("messages.csv", shown.map(exported))));
  return { root: h("section", { class: "card" }, tools, list), rewind };
}
