// A step's leading rows: fetching them, and drawing them as bars.

import { getText, jobPath } from "./api.js";
import { h } from "./dom.js";
import { Fields, parseExact, toNumber, toRecords, toText } from "./exact.js";
import { stepsOf } from "./flow.js";
import { ago, clipped, counted, moment, percent } from "./format.js";
import { code, empty } from "./parts.js";
import { poll } from "./poll.js";

/** @typedef {{by: string[], order: string, rows: Fields[], seen: number, share: number}} Results */

/** The steps that have results: first the job's own, and of those first the ones that hold any now. @param {Job} job */
export const resultSteps = (job) =>
  stepsOf(job).filter((step) => step.has_results).sort((a, b) => Number(!a.final) - Number(!b.final) || Number(!a.keys) - Number(!b.keys));

/**
 * Returns a function that says how old the rows are, once they are older than a page that keeps up would leave them.
 * @param {string} job
 * @param {{step: string, limit: string, key?: string, order?: string}} query
 * @param {AbortSignal} signal
 * @param {(results: Results) => void} show
 * @param {(error: unknown) => void} failed
 */
export function pollResults(job, query, signal, show, failed) {
  const path = `${jobPath(job)}/results?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
  let shownAt = 0, tookBefore = 0;
  poll(signal, async () => {
    const began = performance.now(), answer = parseExact(await getText(path, signal)), took = performance.now() - began;
    if (!(answer instanceof Fields)) throw new TypeError("the answer is not an object");
    const by = answer.get("by");
    show({
      by: Array.isArray(by) ? by.map(toText) : [],
      order: toText(answer.get("order") ?? ""),
      rows: toRecords(answer.get("rows")),
      seen: toNumber(answer.get("seen")) ?? 0,
      share: toNumber(answer.get("share")) ?? 1,
    });
    // The job does this work between records, so the longer it takes, the less often it is asked. One slow answer is
    // more likely a hiccup than the cost of the work. The server bounds a browse, but a search by part of a key goes
    // through all the state.
    const cost = Math.min(took, tookBefore);
    shownAt = Date.now();
    tookBefore = took;
    return Math.max(2000, query.key ? Math.min(30 * cost, 10_000) : Math.min(60 * cost, 5000));
  }, failed);
  return () => (shownAt && Date.now() - shownAt > 6000 ? `Read ${ago(Date.now() - shownAt)}.` : "");
}

/** @param {Fields} row */
export function windowOf(row) {
  const ends = [row.get("window_start"), row.get("window_end")].map(toText);
  return ends.some((end) => Number.isNaN(Date.parse(end))) ? "" : ends.map(moment).join(" – ");
}

/** @param {Results} results @param {Fields} row */
export const keyOf = (results, row) => (results.by.length ? clipped(results.by.map((name) => toText(row.get(name))).join(", "), 200) || '""' : "all records");

/** The rows that can be compared: those of the first window, unless each row has a window of its own. @param {Results} results */
export function comparable({ rows }) {
  const first = rows.filter((row) => windowOf(row) === windowOf(rows[0]));
  return first.length > 1 ? first : rows;
}

/** @param {Results} results @param {number} [most] */
export function bars(results, most = 10) {
  if (!results.order) return empty("Nothing to chart", "These rows have no result that is a number.");
  const rows = comparable(results).slice(0, most), windows = new Set(rows.map(windowOf));
  const sizes = rows.map((row) => toNumber(row.get(results.order)) ?? 0), longest = Math.max(...sizes.map(Math.abs)) || 1;
  return h("div", { class: "ranking" },
    h("div", { class: "line muted small" }, h("span", {}, [results.by.join(", "), windows.size === 1 && windowOf(rows[0]), isSample(results) && "a sample"].filter(Boolean).join(" · ")), h("span", {}, results.order)),
    h("ol", {}, rows.map((row, i) => h("li", { class: "line" },
      h("i", { class: sizes[i] < 0 && "negative", style: `width:${(100 * Math.abs(sizes[i])) / longest}%` }),
      h("span", {}, keyOf(results, row), windows.size > 1 && h("span", { class: "muted" }, " " + windowOf(row))),
      h("b", {}, clipped(toText(row.get(results.order)), 40))))));
}

/** @param {Results} results */
const isSample = (results) => results.share < 0.9999;

/** Says how much of the state the rows stand for. @param {Results} results */
export function coverage(results) {
  const { rows, seen, share } = results;
  if (isSample(results)) {
    return `A sample: the leaders among ${counted(seen, "row")}, ${percent(share)} of the state. Greater ones may be in the rest. A search finds any key.`;
  }
  return rows.length < seen ? `The leading ${rows.length} of ${counted(seen, "row")}.` : `${counted(seen, "row")} in all.`;
}

export const noRows = () => empty("No rows right now", "Rows appear as records reach this step. One with no window keeps them only until its batch ends.");

export const noResults = () => empty("This job keeps no results", "Steps such as ", code("count"), ", ", code("sum"), " and ", code("aggregate"), " have rows that show here.");
