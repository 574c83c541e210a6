// Shows the page that the address names, and keeps it up with the broker.

import { Refusal, ask, explain, forgetCredentials, hasCredentials } from "./api.js";
import { nodes } from "./dom.js";
import { duration, several } from "./format.js";
import { record } from "./history.js";
import { calculator } from "./views/calculator.js";
import { channels } from "./views/channels.js";
import { overview } from "./views/overview.js";
import { queue } from "./views/queue.js";
import { sessions } from "./views/sessions.js";
import { signIn } from "./views/sign-in.js";

const PAUSE_MILLISECONDS = 1000;
/** A broker with many queues takes a while to answer, and is then asked less often. */
const PAUSE_PER_WORK = 10;

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {{identity: Identity, status: Status} | undefined} */
let known;
/** @type {View | undefined} */
let view;

/** @param {Identity} identity @returns {View} */
function route(identity) {
  const [, page, ...rest] = location.hash.split("/");
  const isAdmin = identity.role === "admin";
  switch (page) {
    case "queue": return queue(new URLSearchParams(`name=${rest.join("/")}`).get("name") ?? "", isAdmin);
    case "sessions": return sessions(isAdmin);
    case "channels": return channels();
    case "what-if": return calculator();
    default: return overview();
  }
}

async function show() {
  if (known) {
    view = route(known.identity);
    find("main").replaceChildren(...nodes(view.root));
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.getAttribute("href") === (location.hash || "#/") ? "page" : null;
    }
    await view.update(known.status);
  }
}

async function refresh() {
  /** @type {Identity} */
  const identity = known?.identity ?? await ask("GET", "whoami");
  /** @type {Status} */
  const status = await ask("GET", "status");
  known = { identity, status };
  record(status);
  const about = [identity.user, status.version, `up ${duration(status.uptime_seconds)}`, several(status.connections, "connection")];
  find("#about").textContent = about.filter(Boolean).join(" · ");
  find("#sign-out").hidden = !hasCredentials();
  await (view ? view.update(status) : show());
}

/** @param {string} text */
function complain(text) {
  Object.assign(find("#trouble"), { textContent: text, hidden: !text });
  document.body.classList.toggle("stale", Boolean(text));
}

async function watch() {
  for (;;) {
    const started = performance.now();
    try {
      await refresh();
      complain("");
    } catch (error) {
      if (error instanceof Refusal && [401, 403].includes(error.status)) {
        const reason = hasCredentials() ? error.message : "";
        [known, view] = [undefined, undefined];
        forgetCredentials();
        complain("");
        await signIn(find("main"), reason);
        continue;
      }
      complain(`These figures are not live: ${explain(error)}. Trying again.`);
    }
    const pause = Math.min(PAUSE_PER_WORK * (performance.now() - started), 10 * PAUSE_MILLISECONDS);
    await new Promise((resolve) => setTimeout(resolve, Math.max(pause, PAUSE_MILLISECONDS)));
  }
}

const redraw = () => known && view?.update(known.status);

/** @param {Maybe<string>} theme */
function useTheme(theme) {
  document.documentElement.dataset.theme = theme ?? "";
  redraw();
}

find("#theme").addEventListener("click", () => {
  const isDark = (document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.setItem("theme", isDark ? "light" : "dark");
  useTheme(localStorage.getItem("theme"));
});
find("#sign-out").addEventListener("click", () => location.reload());
addEventListener("resize", redraw);
addEventListener("hashchange", () => setTimeout(() => {
  show();
  find("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}));
useTheme(localStorage.getItem("theme"));
watch();
