// Draws a job as a graph: left to right, or downwards on a phone.

import { h, svg } from "./dom.js";
import { highPressure, isAtWork, isDown, lag, pressure, rate, stepsOf } from "./flow.js";
import { brief, bytes, clock, percent, perSecond } from "./format.js";
import { layOut } from "./layout.js";
import { jobLink } from "./parts.js";

/** @typedef {import("./layout.js").Place} Place */

const height = 78, laneGap = 12, narrowest = 138, widest = 236;

/** @param {Job} job @param {number} room the width to fit */
export function graph(job, room) {
  const { places, ranks, lanes } = layOut(stepsOf(job));
  const downwards = room < 640, rankGap = downwards ? 22 : 30;
  const [columns, columnGap] = downwards ? [lanes, laneGap] : [ranks, rankGap];
  const width = Math.floor(Math.max(narrowest, Math.min(widest, (room + columnGap) / columns - columnGap)));
  const [length, breadth] = downwards ? [height, width] : [width, height];

  /** @param {number} along @param {number} across */
  const point = (along, across) => (downwards ? [across, along] : [along, across]);
  /** @param {Place} place */
  const start = (place) => place.rank * (length + rankGap);
  /** @param {Place} place */
  const side = (place) => place.lane * (breadth + laneGap);

  /** An edge changes lane in one gap, and runs the rest of its way in the lane that is empty. @param {Place} from @param {Place} to */
  function edge(from, to) {
    const out = start(from) + length, a = side(from) + breadth / 2, b = side(to) + breadth / 2;
    const turn = to.inputs[0] === from ? out : start(to) - rankGap, middle = turn + rankGap / 2, end = start(to) - 1;
    const line = `M${point(out, a)}L${point(turn, a)}C${point(middle, a)} ${point(middle - 6, b)} ${point(turn + rankGap - 6, b)}L${point(end, b)}`;
    const head = `M${point(end - 4, b - 4)}L${point(end, b)}L${point(end - 4, b + 4)}`;
    return svg("path", { d: line + head, class: rate([to.step], "in") ? "flowing" : undefined });
  }

  const [fullWidth, fullHeight] = point(ranks * (length + rankGap) - rankGap, lanes * (breadth + laneGap) - laneGap);
  return h("div", { class: "graph", style: `width:${fullWidth}px;height:${fullHeight}px` },
    svg("svg", { width: fullWidth, height: fullHeight, "aria-hidden": "true" }, places.flatMap((to) => to.inputs.map((from) => edge(from, to)))),
    places.map((place) => {
      const [left, top] = point(start(place), side(place));
      return box(job, place.step, `left:${left}px;top:${top}px;width:${width}px;height:${height}px`);
    }));
}

/** @param {Job} job @param {Step} step @param {string} style */
function box(job, step, style) {
  const down = isDown(job, step), share = pressure(step), running = isAtWork(job) && !job.stale;
  const slash = step.step.lastIndexOf("/") + 1;
  const [taken, given] = running && step.rate
    ? [perSecond(rate([step], "in")), perSecond(rate([step], "out"))]
    : [brief(step.in), brief(step.out)];
  const gauged = !!step.rate && ["receiver", "reducer", "sink"].includes(step.kind);
  const gauge = `${percent(share)} ${step.kind === "receiver" ? "held" : "busy"}`;
  return h("a", {
    class: `step ${step.kind} ${down ? "bad" : share >= highPressure || (step.blocking && isAtWork(job)) ? "warn" : ""}`,
    style,
    "data-key": step.step,
    href: step.has_results ? jobLink(job.name, "results", { step: step.step }) : jobLink(job.name, "steps"),
    title: `${step.step} (${step.kind}, ${detail(step)})${step.inputs ? ", fed by " + step.inputs.join(" and ") : ""}`,
  },
  h("span", { class: "name" }, slash > 0 && h("span", { class: "muted" }, step.step.slice(0, slash)), h("span", {}, step.step.slice(slash))),
  h("span", { class: "line" },
    h("span", {}, taken, given !== taken && h("span", { class: "muted" }, " → " + given))),
  h("span", { class: "line muted" },
    h("span", {}, down ? "Down" : detail(step)),
    gauged && !down && share >= 0.1 && h("span", { class: "pressure" }, gauge)),
  gauged && h("span", { class: "gauge" }, h("i", { style: `width:${share * 100}%` })));
}

/** @param {Step} step */
function detail(step) {
  if (step.watermark) return "watermark " + clock(step.watermark);
  if (step.kind === "reducer") return `${brief(step.keys ?? 0)} ${step.keys === 1 ? "key" : "keys"} · ${bytes(step.state_bytes ?? 0)}`;
  if (step.waiting) return `${brief(step.waiting)} waiting`;
  if (lag([step])) return lag([step]) + " behind";
  if (step.dead) return `${brief(step.dead)} dead`;
  if (step.filtered) return `${percent(step.filtered / step.in)} filtered`;
  return `${brief(step.in)} in all`;
}
