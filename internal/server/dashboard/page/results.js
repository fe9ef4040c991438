// Live results: a step's leading rows, or those of one key, as charts and a table.

import { Chart } from "./chart.js";
import { h, update } from "./dom.js";
import { Digits, toNumber, toText } from "./exact.js";
import { brief, clipped } from "./format.js";
import { card, empty, failureIn, jobLink, loading, table } from "./parts.js";
import { bars, comparable, coverage, keyOf, noResults, noRows, pollResults, resultSteps } from "./ranking.js";

/** @typedef {import("./ranking.js").Results} Results */
/** @typedef {import("./exact.js").Fields} Fields */

/** @param {import("./job.js").TabContext} context @returns {Tab} */
export function resultsTab({ job, query, signal }) {
  const names = resultSteps(job).map((one) => one.step);
  if (!names.length) return { element: h("div", { class: "card" }, noResults()), show() {} };

  const step = h("select", { id: "step" }, names.map((name) => h("option", { value: name, selected: name === query.get("step") }, name)));
  const search = h("input", { id: "key", type: "search", value: query.get("key") ?? "", "aria-label": "Key", placeholder: "Find a key",
    autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const pause = h("button", { type: "button", class: "end" }, "Pause");
  const form = h("form", { class: "toolbar", role: "search" }, h("label", { for: "step" }, "Step"), step, search, h("button", {}, "Find"), pause);
  const problem = h("div"), leaders = h("div"), rows = h("div", { id: "rows" }, loading()), extent = h("span"), trend = trendChart(signal);
  const charts = h("div", { class: "pair", hidden: true }, card("Leaders", null, leaders), card("Over time", "since you opened this view", trend.element));
  let key = search.value, order = query.get("order") ?? "", asking = new AbortController();
  const age = h("span", { class: "warn" });
  let ageOfRows = () => "";

  function ask() {
    asking.abort();
    asking = new AbortController();
    pause.textContent = "Pause";
    ageOfRows = pollResults(job.name, { step: step.value, key, order, limit: "100" }, AbortSignal.any([signal, asking.signal]), show,
      failureIn(problem, "The results cannot be read."));
  }

  function askAnew() {
    history.replaceState(null, "", jobLink(job.name, "results", { step: step.value, key, order }));
    trend.clear();
    update(extent, "Loading…");
    ask();
  }

  /** @param {Results} results */
  function show(results) {
    const found = results.rows.length > 0;
    // A key that was copied may have brought spaces or a tab along.
    const tidied = key.trim().replaceAll("\t", ",");
    if (!found && tidied && tidied !== key) {
      search.value = key = tidied;
      return askAnew();
    }
    update(age);
    search.placeholder = results.by.length ? `Find by ${results.by.join(", ")}` : "Find a key";
    charts.hidden = !found || !results.order;
    update(problem);
    update(extent, found && coverage(results));
    update(leaders, found && bars(results, 6));
    trend.add(results);
    update(rows, found ? rowTable(results, (field) => { order = field; askAnew(); }) : key ? noMatch(results, key) : noRows());
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    key = search.value;
    askAnew();
  };
  search.oninput = () => search.value === "" && form.requestSubmit();
  step.onchange = () => {
    search.value = key = order = "";
    askAnew();
  };
  pause.onclick = () => {
    if (asking.signal.aborted) return ask();
    asking.abort();
    pause.textContent = "Resume";
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  }, { signal });

  ask();
  return {
    element: h("div", { class: "stack" }, form, problem, charts, card("Rows", [age, " ", extent], rows)),
    show: () => update(age, ageOfRows()),
  };
}

/** @param {Results} results @param {string} key */
function noMatch({ by }, key) {
  const rule = by.length > 1 ? `Give ${by.join(", ")} with commas between them, or just the ${by[0]}.` : `Give the whole ${by[0] ?? "key"}; case matters.`;
  return empty(`No row has the key “${key}”`, rule);
}

/** @param {Results} results @param {(field: string) => void} rankBy */
function rowTable({ rows, by, order }, rankBy) {
  const mostFields = 60;
  const fields = [...new Set(rows.flatMap((row) => [...row.keys()]))].slice(0, mostFields);
  return table("Rows", rows, fields.map((field) => {
    const numeric = !by.includes(field) && rows.some((row) => row.get(field) instanceof Digits);
    return {
      title: numeric ? h("button", { type: "button", class: "sort", title: `Rank by ${field}`, onclick: () => rankBy(field) }, field) : field,
      numeric,
      ranked: field === order,
      cell: (/** @type {Fields} */ row) => {
        const value = row.get(field) ?? null;
        return h("span", { class: `datum ${value === null ? "zero" : by.includes(field) ? "strong" : ""}` }, clipped(toText(value), 1000));
      },
    };
  }));
}

/** Follows the leading keys. A key keeps its colour for as long as it leads. @param {AbortSignal} signal */
function trendChart(signal) {
  const mostPoints = 300;
  const lines = ["blue", "orange", "teal", "violet", "pink"].map((colour) => ({ label: "", colour }));
  const chart = new Chart("The leading keys over time", lines, brief, 1, signal, 168);
  /** @type {{time: number, values: Map<string, number | null>}[]} */
  let points = [];
  return {
    element: chart.element,
    clear() {
      points = [];
    },
    /** @param {Results} results */
    add(results) {
      /** @type {Map<string, number | null>} */
      const values = new Map();
      for (const row of comparable(results)) if (!values.has(keyOf(results, row))) values.set(keyOf(results, row), toNumber(row.get(results.order)));
      points = [...points.slice(1 - mostPoints), { time: Date.now() / 1000, values }];
      const leading = [...values.keys()].slice(0, lines.length), newcomers = leading.filter((key) => !lines.some((line) => line.label === key));
      for (const line of lines) if (!leading.includes(line.label)) line.label = newcomers.shift() ?? "";
      chart.show(points.map((point) => point.time), lines.map((line) => points.map((point) => point.values.get(line.label) ?? null)), "");
    },
  };
}
