// The pieces that every view is made of.

import { jobPath, messageOf, Refusal } from "./api.js";
import { h, update } from "./dom.js";
import { whole } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "quiet"} Tone */

/** @param {string} job @param {string} [tab] @param {Record<string, string>} [query] */
export function jobLink(job, tab = "", query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${jobPath(job)}${tab && "/" + tab}${search && "?" + search}`;
}

/** @param {string} title @param {Child} aside @param {Child[]} content */
export const card = (title, aside, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), h("div", { class: "aside" }, aside)), ...content);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {Tone} tone @param {string} title @param {string} detail */
export const notice = (tone, title, detail) =>
  h("div", { class: `notice ${tone}`, "data-key": title }, h("strong", {}, title), " ", h("span", {}, detail));

/** @param {string} title @param {Child[]} help */
export const empty = (title, ...help) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...help));

export const loading = () => empty("", "Loading…");

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** A count in a table, in which zeros recede. @param {number | undefined} n @param {Tone} [tone] */
export const count = (n, tone) => h("span", { class: n ? tone : "zero" }, whole(n ?? 0));

/**
 * @template R
 * @typedef {{title: Child, cell: (row: R) => Child, numeric?: boolean, ranked?: boolean, wraps?: boolean}} Column
 */

/**
 * A table that scrolls sideways, by keyboard too, where it does not fit.
 * @template R
 * @param {string} label
 * @param {R[]} rows
 * @param {Column<R>[]} columns
 * @param {(row: R) => string} [key]
 */
export function table(label, rows, columns, key) {
  const head = columns.map((c) => h("th", { scope: "col", class: c.numeric && "number", "aria-sort": c.ranked && "descending" }, c.title));
  /** @param {Column<R>} c @param {R} row */
  const cell = (c, row) => h("td", { class: c.numeric && "number" }, c.wraps ? h("div", { class: "wraps" }, c.cell(row)) : c.cell(row));
  const body = rows.map((row) => h("tr", { "data-key": key?.(row) }, columns.map((c) => cell(c, row))));
  return h("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** Shows why a request failed, unless the whole page says so already. @param {Element} slot @param {string} title */
export const failureIn = (slot, title) => (/** @type {unknown} */ error) => {
  if (!(error instanceof Refusal && [0, 401].includes(error.status))) update(slot, h("div", { class: "failure" }, notice("bad", title, messageOf(error))));
};
