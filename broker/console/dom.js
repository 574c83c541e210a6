// Makes and updates elements. A string is always text: nothing here parses markup.

/**
 * An attribute that is false or absent is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Maybe<string | number | boolean>>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
export function nodes(child) {
  if (Array.isArray(child)) {
    return child.flatMap(nodes);
  }
  return child ? [typeof child === "string" ? new Text(child) : child] : [];
}

/**
 * Gives an element these children, and keeps those that it has where it can, so that focus, selection and scrolling
 * survive. A kept element keeps its listeners, so this is for parts that have none.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  [...parent.childNodes].slice(wanted.length).forEach((extra) => extra.remove());
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) {
      parent.append(node);
    } else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName) {
      old.getAttributeNames().filter((name) => !node.hasAttribute(name)).forEach((name) => old.removeAttribute(name));
      for (const { name, value } of node.attributes) {
        if (old.getAttribute(name) !== value) {
          old.setAttribute(name, value);
        }
      }
      patch(old, [...node.childNodes]);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  });
}

/** @param {string} label @param {() => unknown} act @param {string} [kind] */
export function button(label, act, kind) {
  const element = h("button", { type: "button", class: kind }, label);
  element.addEventListener("click", act);
  return element;
}

/** Asks before anything is destroyed. @param {string} question @param {string} verb @returns {Promise<boolean>} */
export function confirmed(question, verb) {
  const dialog = h("dialog", { class: "card", "aria-label": question }, h("p", {}, question));
  const choices = [button("Cancel", () => dialog.close()), button(verb, () => dialog.close(verb), "bad")];
  dialog.append(h("div", { class: "row" }, choices));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === verb);
  }));
}
