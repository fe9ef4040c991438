// Builds elements, and brings those on the page up to date in place. Strings only ever become text nodes.

import { clock } from "./format.js";

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | (() => void)>} Attributes */

/** @param {Child[]} children */
function nodesOf(children) {
  return children.flat(2).flatMap((child) => (typeof child === "string" ? new Text(child) : child || []));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.onclick = value;
    else if (value !== false && value !== undefined) setAttribute(element, name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {HTMLElement | SVGElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy refuses style attributes, but not the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Makes an element. The one attribute that may be a function is `onclick`.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {"svg" | "path"} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives a slot new content by changing what differs, so that focus and scrolling stay. While the user has text selected in
 * it, it is left alone, and says since when. Children with a `data-key` keep their identity when others come and go.
 * @param {Element} slot
 * @param {Child[]} children
 */
export function update(slot, ...children) {
  const selection = getSelection();
  if (selection?.type === "Range" && String(selection) && slot.firstChild && selection.containsNode(slot, true)) {
    if (!slot.hasAttribute("data-held")) slot.setAttribute("data-held", clock(Date.now()));
    return;
  }
  overwrite(slot, ...children);
}

/** Updates a slot whatever is selected, for what must never be out of date. @param {Element} slot @param {Child[]} children */
export function overwrite(slot, ...children) {
  slot.removeAttribute("data-held");
  mergeChildren(slot, nodesOf(children));
}

// Whoever works a control wants to see what comes of it, but a browser keeps the selection, which would hold the page.
// Text that is selected in a field holds nothing.
for (const type of ["click", "change"]) {
  addEventListener(type, ({ target }) => {
    const isControl = target instanceof Element && target.closest("button, a, select");
    const selection = getSelection();
    if (isControl && selection && !selection.isCollapsed) selection.removeAllRanges();
  }, { capture: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Element} parent @param {Node[]} wanted */
function mergeChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf)).add(null);
  for (const old of [...parent.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  let old = parent.firstChild;
  for (const node of wanted) {
    if (!old || keyOf(old) !== keyOf(node)) {
      parent.insertBefore(node, old);
      continue;
    }
    const next = old.nextSibling;
    merge(old, node);
    old = next;
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {ChildNode} old @param {Node} node */
function merge(old, node) {
  if (old.nodeName !== node.nodeName) return old.replaceWith(node);
  if (!(old instanceof HTMLElement || old instanceof SVGElement)) {
    if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return;
  }
  const fresh = /** @type {HTMLElement} */ (node);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  old.onclick = fresh.onclick;
  mergeChildren(old, [...fresh.childNodes]);
}

/** @param {string} id an element of index.html */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
