// A chart of lines over time. Its legend reads the values under the pointer, or else the latest.

import { h, update } from "./dom.js";
import { clock, unknown } from "./format.js";
import { themeChanges } from "./theme.js";
import uPlot from "./uplot/uPlot.esm.js";

/** @typedef {{label: string, colour: string, filled?: boolean, dashed?: boolean}} Line */

export class Chart {
  #legend = h("div", { class: "legend" });
  #note = h("div", { class: "chart-note" });
  #canvas = h("div", { class: "chart", role: "img" });
  #plot;

  /**
   * @param {string} title
   * @param {Line[]} lines whose colours name variables of the style sheet
   * @param {(value: number) => string} format
   * @param {number} least the lowest that the top of the scale may be
   * @param {AbortSignal} signal
   */
  constructor(title, lines, format, least, signal, height = 132) {
    this.lines = lines;
    this.format = format;
    this.element = h("figure", {}, this.#legend, h("div", { class: "chart-frame" }, this.#canvas, this.#note));
    this.#canvas.ariaLabel = `Chart: ${title}`;
    const axis = { stroke: () => colour("muted"), font: `11px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false } };
    this.#plot = new uPlot({
      width: 300,
      height,
      padding: [8, 6, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: "time" }, points: { size: 6 } },
      scales: {
        x: { range: ({ data: [times] }) => (times.length ? [Math.min(times[0], times[times.length - 1] - 30), times[times.length - 1]] : [0, 30]) },
        y: { range: (_, low, high) => [Math.min(0, low * 1.15), Math.max(least, high * 1.15)] },
      },
      axes: [
        { ...axis, size: 24, space: 62, grid: { show: false }, values: timeLabels },
        { ...axis, size: 54, space: 26, grid: { stroke: () => colour("line"), width: 1 }, values: (_, ticks) => ticks.map((tick) => this.format(tick)) },
      ],
      series: [{}, ...lines.map((line) => ({
        stroke: () => colour(line.colour),
        fill: line.filled ? () => colour(line.colour).replace(")", ", 0.1)") : undefined,
        dash: line.dashed ? [4, 4] : undefined,
        width: line.dashed ? 1 : 1.5,
        points: { show: (/** @type {uPlot} */ plot) => plot.data[0].length < 3, size: 4 },
      }))],
      hooks: { setCursor: [(plot) => this.#read(plot)] },
    }, [[], ...lines.map(() => [])], this.#canvas);

    const resizes = new ResizeObserver(() => this.#plot.setSize({ width: this.#canvas.clientWidth, height }));
    resizes.observe(this.#canvas);
    themeChanges.addEventListener("change", () => this.#plot.redraw(false), { signal });
    signal.addEventListener("abort", () => {
      resizes.disconnect();
      this.#plot.destroy();
    });
  }

  /** @param {number[]} times in seconds @param {(number | null)[][]} values for each line @param {string} ifEmpty */
  show(times, values, ifEmpty) {
    this.#plot.setData([times, ...values]);
    update(this.#note, times.length === 0 && ifEmpty);
    this.#read(this.#plot);
  }

  /** @param {uPlot} plot */
  #read(plot) {
    const pointed = plot.cursor.idx, at = pointed ?? plot.data[0].length - 1, time = plot.data[0][at];
    update(this.#legend,
      this.lines.map((line, i) => {
        const value = plot.data[i + 1][at];
        return line.label !== "" && h("span", { style: `--colour:var(--${line.colour})` },
          h("span", { class: "label" }, line.label), h("b", {}, typeof value === "number" ? this.format(value) : unknown));
      }),
      at === pointed && time !== undefined && h("time", {}, clock(time * 1000)));
  }
}

/** Leaves out a label that the chart's edge would cut. @param {uPlot} plot @param {number[]} ticks */
function timeLabels(plot, ticks) {
  const { min, max } = plot.scales.x, halfLabel = ((Number(max) - Number(min)) * 24) / (plot.width - 60);
  return ticks.map((tick) => (tick + halfLabel > Number(max) ? "" : clock(tick * 1000)));
}

/** Resolves a variable of the style sheet to "rgb(…)", since a canvas knows no variables. @param {string} name */
function colour(name) {
  const probe = document.body.appendChild(h("i", { hidden: true, style: `color:var(--${name})` }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}
