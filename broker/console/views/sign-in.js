// The form for a user's name and password.

import { useCredentials } from "../api.js";
import { h } from "../dom.js";

/** Resolves once the form is sent. @param {HTMLElement} place @param {string} reason @returns {Promise<void>} */
export function signIn(place, reason) {
  const user = h("input", { name: "user", autocomplete: "username", autocapitalize: "none", required: true });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const form = h("form", { class: "card stack sign-in" },
    h("h1", {}, "Sign in"),
    h("label", {}, "User", user),
    h("label", {}, "Password", password),
    h("p", { class: "failure", role: "alert" }, reason),
    h("button", { class: "main" }, "Sign in"),
  );
  place.replaceChildren(form);
  user.focus();
  return new Promise((resolve) => form.addEventListener("submit", (event) => {
    event.preventDefault();
    useCredentials(user.value, password.value);
    resolve();
  }));
}
