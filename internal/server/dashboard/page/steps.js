// The record balance: where every record that reached a step has gone.

import { h, update } from "./dom.js";
import { pressure, stepsOf } from "./flow.js";
import { bytes, moment, percent, unknown } from "./format.js";
import { card, count, table } from "./parts.js";

/** @type {["used" | "waiting" | "filtered" | "dead", string][]} */
const shares = [["used", "Used"], ["waiting", "Waiting"], ["filtered", "Filtered"], ["dead", "Dead"]];

/** @returns {Tab} */
export function stepsTab() {
  const balance = h("div", { id: "balance" }), load = h("div");
  const legend = h("span", { class: "legend" }, shares.map(([name, title]) => h("span", { class: name }, title)));
  /** @type {import("./parts.js").Column<Step>} */
  const name = { title: "Step", wraps: true, cell: (step) => h("span", { class: "strong" }, step.step) };
  return {
    element: h("div", { class: "stack" },
      card("Record balance", legend, balance, h("p", { class: "foot" },
        "In = used + waiting + filtered + dead, exactly, over all restarts. A record is used when it is passed on, taken into state, or written.")),
      card("State and load", null, load)),
    show(job) {
      update(balance, table("Record balance", stepsOf(job), [
        name,
        { title: "In", numeric: true, cell: (step) => count(step.in) },
        ...shares.map(([share, title]) => ({
          title, numeric: true, cell: (/** @type {Step} */ step) => count(step[share], share === "dead" ? "warn" : undefined),
        })),
        { title: "Where they went", cell: (step) => h("span", { class: "split", "aria-hidden": "true" },
          shares.map(([share]) => !!step[share] && h("i", { class: share, style: `width:${(100 * step[share]) / step.in}%` }))) },
        { title: "Out", numeric: true, cell: (step) => count(step.out) },
      ]));
      update(load, table("State and load", stepsOf(job), [
        name,
        { title: "Kind", cell: (step) => step.kind },
        { title: "Fed by", wraps: true, cell: (step) => step.inputs?.join(", ") ?? unknown },
        { title: "Watermark", cell: (step) => (step.watermark ? moment(step.watermark) : unknown) },
        { title: "Keys", numeric: true, cell: (step) => (step.kind === "reducer" ? count(step.keys) : unknown) },
        { title: "State", numeric: true, cell: (step) => (step.kind === "reducer" ? bytes(step.state_bytes ?? 0) : unknown) },
        { title: "Busy", numeric: true, cell: (step) => (step.rate && ["reducer", "sink"].includes(step.kind) ? percent(pressure(step)) : unknown) },
        { title: "Held back", numeric: true, cell: (step) => (step.rate && step.kind === "receiver" ? percent(pressure(step)) : unknown) },
      ]));
    },
  };
}
