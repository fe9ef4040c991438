// A job's page: its heading, what is wrong with it, and its tabs.

import { jobPath } from "./api.js";
import { batchesTab } from "./batches.js";
import { watch } from "./contact.js";
import { h, overwrite, update } from "./dom.js";
import { stepsOf } from "./flow.js";
import { brief, duration, moment, whole } from "./format.js";
import { noticesOf, verdict } from "./health.js";
import { lettersTab } from "./letters.js";
import { overviewTab } from "./overview.js";
import { badge, empty, jobLink } from "./parts.js";
import { resultsTab } from "./results.js";
import { stepsTab } from "./steps.js";

/** @typedef {{job: Job, query: URLSearchParams, signal: AbortSignal}} TabContext */

/** @type {{path: string, title: string, make: (context: TabContext) => Tab}[]} */
const tabs = [
  { path: "", title: "Overview", make: overviewTab },
  { path: "results", title: "Results", make: resultsTab },
  { path: "steps", title: "Steps", make: stepsTab },
  { path: "batches", title: "Batches", make: batchesTab },
  { path: "dead", title: "Dead letters", make: lettersTab },
];

/** @param {string} name @param {AbortSignal} signal */
export function jobView(name, signal) {
  const status = h("span", { id: "status", role: "status" }), facts = h("span", { class: "muted facts" });
  const links = h("nav", { class: "tabs", "aria-label": "Views of the job" });
  const notices = h("div", { id: "notices", class: "stack" }), body = h("div", { id: "tab", tabindex: -1 });
  let chosen = tabs[0], query = new URLSearchParams(), tabVisit = new AbortController();
  /** @type {Job | undefined} */
  let job;
  /** @type {Tab | undefined} */
  let tab;

  function draw() {
    update(links, tabs.map(({ path, title }) => h("a", { href: jobLink(name, path), "aria-current": path === chosen.path && "page" },
      title, path === "dead" && !!job?.dead_letters && h("span", { class: "tally" }, brief(job.dead_letters)))));
    if (!job) return;
    overwrite(status, badge(...verdict(job)));
    update(facts, [stepsOf(job).length && `Batch ${whole(job.batch)}`, job.interval_seconds && `every ${duration(job.interval_seconds)}`,
      job.mode !== "follow" && job.mode, job.node && `on ${job.node}`, `started ${moment(job.submitted)}`].filter(Boolean).join(" · "));
    update(notices, noticesOf(job));
    if (!tab) {
      const hadFocus = body.contains(document.activeElement);
      tab = chosen.make({ job, query, signal: AbortSignal.any([signal, tabVisit.signal]) });
      body.replaceChildren(tab.element);
      if (hadFocus) body.focus({ preventScroll: true });
    }
    tab.show(job);
  }

  function closeTab() {
    tabVisit.abort();
    tabVisit = new AbortController();
    tab = undefined;
  }

  function showMissing() {
    closeTab();
    for (const slot of [status, facts, notices]) overwrite(slot);
    overwrite(body, h("div", { class: "card", "data-key": "missing" },
      empty("There is no job of this name", "It may have been removed. ", h("a", { href: "#/jobs" }, "See all jobs"))));
  }

  watch(jobPath(name), signal, (/** @type {Job | undefined} */ latest) => {
    // A new run may have other steps.
    if (job && latest && stepNames(latest) !== stepNames(job)) closeTab();
    job = latest;
    if (job) draw();
    else showMissing();
    return { jobs: job ? [job] : [], pause: job?.state === "running" ? 1000 : 3000 };
  });

  return {
    name,
    element: h("div", { class: "stack" }, h("div", { class: "heading" }, h("h1", {}, name), status, facts), links, notices, body),
    /** @param {string} path @param {URLSearchParams} search */
    open(path, search) {
      closeTab();
      chosen = tabs.find((one) => one.path === path) ?? tabs[0];
      query = search;
      draw();
    },
  };
}

/** @param {Job} job */
const stepNames = (job) => stepsOf(job).map((step) => step.step).join("\n");
