// A job at a glance: what flows, whether it keeps up, and what the answer is.

import { historyCharts, pollHistory } from "./batches.js";
import { h, update } from "./dom.js";
import { isAtWork, lag, ofKind, rate, stepsOf, sum } from "./flow.js";
import { brief, bytes, clock, counted, duration, moment, perSecond, unknown, whole } from "./format.js";
import { graph } from "./graph.js";
import { connections } from "./health.js";
import { card, empty, failureIn, jobLink, loading } from "./parts.js";
import { bars, coverage, noResults, noRows, pollResults, resultSteps } from "./ranking.js";

/** @param {import("./job.js").TabContext} context @returns {Tab} */
export function overviewTab({ job, signal }) {
  const figures = h("dl", { class: "figures" }), drawing = h("div"), health = h("div", { id: "health" });
  const span = h("span"), leaders = h("div", { id: "leaders" }, loading()), problem = h("div");
  const charts = historyCharts(signal);
  pollHistory(job.name, signal, problem, (history) => charts.show(job, history));

  const [step] = resultSteps(job);
  const unread = h("div"), age = h("span", { class: "warn" });
  let ageOfRows = () => "";
  if (step) {
    ageOfRows = pollResults(job.name, { step: step.step, limit: "7" }, signal, (results) => {
      update(unread);
      update(leaders, results.rows.length ? [bars(results), h("p", { class: "foot" }, coverage(results))] : noRows());
    }, failureIn(unread, "The results cannot be read."));
  } else {
    update(leaders, noResults());
  }

  const drawGraph = () => update(drawing, stepsOf(job).length ? graph(job, drawing.clientWidth) : empty("", "The steps appear once the job has started."));
  addEventListener("resize", drawGraph, { signal });
  return {
    element: h("div", { class: "stack" },
      figures,
      card("Flow", span,
        h("div", { class: "scroll padded" }, drawing)),
      problem,
      charts.element,
      h("div", { class: "pair" },
        card("Live results", step && [age, " ", h("a", { href: jobLink(job.name, "results", { step: step.step }) }, `${step.step} →`)], unread, leaders),
        card("Connections", null, health))),
    show(latest) {
      job = latest;
      update(figures, stepsOf(job).length > 0 && figuresOf(job));
      update(health, connections(job));
      update(age, ageOfRows());
      update(span, flowLegend(job));
      drawGraph();
    },
  };
}

/** @param {Job} job */
function flowLegend(job) {
  if (job.stale || !job.rate_seconds) return `Records in → out, in all.${job.state === "running" && !job.stale ? " Rates come with the first whole batch." : ""}`;
  return `Records in → out, over the last ${duration(Math.round(job.rate_seconds * 10) / 10)}. The bar under a step is the time it is busy, or held by back-pressure.`;
}

/** @param {Job} job */
function figuresOf(job) {
  const receivers = ofKind(job, "receiver"), sinks = ofKind(job, "sink"), last = job.last_batch;
  /** @param {string} title @param {string} value @param {string} note */
  const figure = (title, value, note) =>
    h("div", { "data-key": title }, h("dt", {}, title), h("dd", { class: "value" }, value), h("dd", { class: "note" }, note));
  const [watermark] = stepsOf(job).flatMap((step) => step.watermark ?? []).sort((a, b) => Date.parse(a) - Date.parse(b));
  const behind = last && watermark ? (Date.parse(last.end) - Date.parse(watermark)) / 1000 : -1;
  const waiting = sum(sinks, (step) => step.waiting);
  return [
    figure("Input", perSecond(rate(receivers, "in")), `${whole(sum(receivers, (step) => step.in))} read`),
    figure("Output", perSecond(rate(sinks, "out")), `${whole(sum(sinks, (step) => step.out))} written${waiting ? `, ${brief(waiting)} waiting` : ""}`),
    figure("Processing", last ? duration(last.processing_seconds) : unknown, `batch interval ${duration(job.interval_seconds)}`),
    isAtWork(job)
      ? figure("Lag", lag(receivers) || "None", lag(receivers) ? "not yet read" : "that receivers know of")
      : figure("Lag", unknown, "not known"),
    watermark
      ? figure("Watermark", clock(watermark), behind >= 0 && behind < 3600 ? `${duration(behind)} behind the clock` : moment(watermark))
      : figure("Watermark", unknown, "no event time seen"),
    figure("State", bytes(sum(stepsOf(job), (step) => step.state_bytes)), counted(sum(stepsOf(job), (step) => step.keys), "key")),
  ];
}
