// A job's recent past: the charts, and the table of batches.

import { get, jobPath } from "./api.js";
import { Chart } from "./chart.js";
import { h, update } from "./dom.js";
import { isAtWork } from "./flow.js";
import { brief, bytes, clock, duration, percent, perSecond, whole } from "./format.js";
import { card, count, empty, failureIn, table } from "./parts.js";
import { poll } from "./poll.js";

/** @param {string} name @param {AbortSignal} signal @param {Element} problem @param {(history: JobHistory) => void} show */
export function pollHistory(name, signal, problem, show) {
  poll(signal, async () => {
    show(await get(jobPath(name) + "/history", signal));
    update(problem);
    return 2000;
  }, failureIn(problem, "The job's history cannot be read."));
}

/** @param {AbortSignal} signal */
export function historyCharts(signal) {
  const element = h("div", { class: "charts" });
  /** @param {string} title @param {string} meaning @param {import("./chart.js").Line[]} lines @param {(n: number) => string} format @param {number} least */
  function add(title, meaning, lines, format, least) {
    const chart = new Chart(title, lines, format, least, signal);
    element.append(card(title, meaning, chart.element));
    return chart;
  }
  const input = add("Input rate", "", [{ label: "Records", colour: "blue", filled: true }], perSecond, 4);
  const processing = add("Processing time", "batch end to commit",
    [{ label: "Time", colour: "violet", filled: true }, { label: "Interval", colour: "muted", dashed: true }], duration, 0.01);
  const delay = add("Delay", "output waiting for a sink", [{ label: "Oldest", colour: "orange", filled: true }], duration, 1);
  const lag = add("Lag", "input not yet read", [{ label: "Records", colour: "teal", filled: true }], brief, 4);
  return {
    element,
    /** @param {Job} job @param {JobHistory} history */
    show(job, history) {
      const seconds = history.seconds ?? [], times = seconds.map((b) => Date.parse(b.end) / 1000);
      const none = isAtWork(job) ? "Waiting for the first batch" : job.stale?.out_of_touch ? "Not known" : "The job is not running";
      // A run's first batch may be a sliver of the interval, which gives no true rate.
      input.show(times, [seconds.map((b, i) => (b.span_seconds > (i ? 0 : 0.99) ? b.read / b.span_seconds : null))], none);
      processing.show(times, [seconds.map((b) => b.processing_seconds), seconds.map(() => job.interval_seconds)], none);
      delay.show(times, [seconds.map((b) => b.delay_seconds)], none);
      const inBytes = seconds.some((b) => b.unread_bytes) && !seconds.some((b) => b.unread);
      [lag.lines[0].label, lag.format] = inBytes ? ["Size", bytes] : ["Records", brief];
      lag.show(times, [seconds.map((b) => (inBytes ? b.unread_bytes : b.unread))], none);
    },
  };
}

/** @param {import("./job.js").TabContext} context @returns {Tab} */
export function batchesTab({ job, signal }) {
  const charts = historyCharts(signal), problem = h("div"), list = h("div", { id: "batches" });
  pollHistory(job.name, signal, problem, (history) => {
    charts.show(job, history);
    update(list, batchTable(job, (history.batches ?? []).toReversed()));
  });
  return {
    element: h("div", { class: "stack" }, problem, charts.element, card("Recent batches", "Those that read or gave anything, newest first.", list)),
    show(latest) {
      job = latest;
    },
  };
}

/** @param {Job} job @param {Batch[]} batches */
function batchTable(job, batches) {
  if (!batches.length) {
    return job.state === "running"
      ? empty("No batch has had records yet", "Batches appear here as soon as input arrives.")
      : empty("The job is not running", "Batches are remembered only while it runs.");
  }
  return table("Recent batches", batches, [
    { title: "Batch", cell: (b) => whole(b.number) },
    { title: "Ended", cell: (b) => clock(b.end) },
    { title: "Records read", numeric: true, cell: (b) => count(b.read) },
    { title: "Rows given", numeric: true, cell: (b) => count(b.rows) },
    { title: "Dead letters", numeric: true, cell: (b) => count(b.dead, "warn") },
    { title: "Delay", numeric: true, cell: (b) => duration(b.delay_seconds) },
    { title: "Processing", numeric: true, cell: (b) => duration(b.processing_seconds) },
    { title: "Of the interval", cell: (b) => {
      const share = b.processing_seconds / job.interval_seconds;
      return h("span", { class: "share" },
        h("span", { class: "split" }, h("i", { class: share > 1 ? "dead" : "used", style: `width:${Math.min(100, 100 * share)}%` })), percent(share));
    } },
  ]);
}
