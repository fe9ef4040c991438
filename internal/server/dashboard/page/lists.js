// The lists of jobs and of nodes.

import { watch } from "./contact.js";
import { h, update } from "./dom.js";
import { lag, ofKind, rate, stepsOf, sum } from "./flow.js";
import { ago, bytes, counted, duration, moment, percent, perSecond, unknown, whole } from "./format.js";
import { verdict } from "./health.js";
import { badge, code, count, empty, jobLink, loading, table } from "./parts.js";

/**
 * @template T
 * @param {string} title
 * @param {AbortSignal} signal
 * @param {(items: T[]) => [summary: string, content: HTMLElement]} draw
 * @param {(items: T[]) => Job[]} jobsIn
 */
function listView(title, signal, draw, jobsIn = () => []) {
  const summary = h("span", { class: "muted" }), list = h("section", { class: "card" }, loading());
  watch(title.toLowerCase(), signal, (/** @type {T[] | undefined} */ items) => {
    const [text, content] = draw(items ?? []);
    update(summary, text);
    update(list, content);
    return { jobs: jobsIn(items ?? []), pause: 2000 };
  });
  return h("div", { class: "stack" }, h("div", { class: "heading" }, h("h1", {}, title), summary), list);
}

/** A cell for a figure that a job with no steps lacks. @param {(job: Job) => import("./dom.js").Child} cell */
const ifCounted = (cell) => (/** @type {Job} */ job) => (stepsOf(job).length ? cell(job) : unknown);

/** @param {Job} job */
const statusOf = (job) => [badge(...verdict(job)),
  !!job.stale?.as_of && h("div", { class: "muted small" }, `as of ${ago(1000 * (job.stale.age_seconds ?? 0))}`)];

/** @param {AbortSignal} signal */
export function jobsView(signal) {
  return listView("Jobs", signal, (/** @type {Job[]} */ jobs) => {
    if (!jobs.length) return ["", empty("No jobs yet", "Start one with ", code(`weir submit job.yaml --server ${location.origin}`))];
    return [`${jobs.filter((job) => job.state === "running").length} of ${jobs.length} running`, table("Jobs", jobs, [
      { title: "Job", wraps: true, cell: (job) => h("a", { class: "strong", href: jobLink(job.name) }, job.name) },
      { title: "Status", cell: statusOf },
      { title: "Input", numeric: true, cell: (job) => perSecond(rate(ofKind(job, "receiver"), "in")) },
      { title: "Records read", numeric: true, cell: ifCounted((job) => count(sum(ofKind(job, "receiver"), (step) => step.in))) },
      { title: "Processing", numeric: true, cell: (job) => (job.last_batch ? duration(job.last_batch.processing_seconds) : unknown) },
      { title: "Lag", numeric: true, cell: (job) => lag(ofKind(job, "receiver")) || unknown },
      { title: "State", numeric: true, cell: ifCounted((job) => bytes(sum(stepsOf(job), (step) => step.state_bytes))) },
      { title: "Dead letters", numeric: true, cell: ifCounted((job) => count(job.dead_letters, "warn")) },
      { title: "Node", wraps: true, cell: (job) => job.node || unknown },
      { title: "Started", cell: (job) => moment(job.submitted) },
    ], (job) => job.name)];
  }, (jobs) => jobs);
}

/** @param {AbortSignal} signal */
export function nodesView(signal) {
  return listView("Nodes", signal, (/** @type {ClusterNode[]} */ nodes) => {
    if (!nodes.length) return ["", empty("No nodes are live", "A node appears here once it has joined the cluster.")];
    const cores = nodes.reduce((total, node) => total + node.cores, 0);
    const groups = nodes.reduce((total, node) => total + node.key_groups, 0) || 1;
    return [`${counted(nodes.length, "node")} · ${counted(cores, "core")}`, table("Nodes", nodes, [
      { title: "Node", wraps: true, cell: (node) => h("span", { class: "strong" }, node.name) },
      { title: "Status", cell: (node) => (node.leaving ? badge("warn", "Leaving") : badge("good", "Live")) },
      { title: "Cores", numeric: true, cell: (node) => whole(node.cores) },
      { title: "Key groups", numeric: true, cell: (node) => count(node.key_groups) },
      { title: "Share of the keys", cell: (node) => h("span", { class: "share" },
        h("span", { class: "split" }, h("i", { class: "used", style: `width:${(100 * node.key_groups) / groups}%` })), percent(node.key_groups / groups)) },
      { title: "Coordinates", wraps: true, cell: (node) => (node.jobs?.length ? node.jobs.map((name, i) => [i > 0 && ", ", h("a", { href: jobLink(name) }, name)]) : unknown) },
    ], (node) => node.name)];
  });
}
