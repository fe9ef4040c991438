// Says what is wrong with a job: in a word, in notices, and for each thing that it depends on.

import { sentence, staleAge } from "./contact.js";
import { h } from "./dom.js";
import { highPressure, isAtWork, isDown, lag, ofKind, pressure, rate, stepsOf } from "./flow.js";
import { bytes, counted, moment, percent, perSecond } from "./format.js";
import { badge, notice } from "./parts.js";

/** @typedef {import("./parts.js").Tone} Tone */

/** @param {StorageHealth} storage */
const storageName = (storage) => (storage.what === "jetstream" ? "JetStream" : "Disk");

/** @param {Job} job */
const failingStorage = (job) => (job.state === "running" ? (job.storage ?? []).filter((storage) => storage.down_since) : []);

/** @param {Job} job @param {Step} step */
const isSlow = (job, step) => isAtWork(job) && !!step.blocking && !step.down_since;

/** @param {Job} job */
const bottleneckOf = (job) => stepsOf(job).find((step) => step.step === job.bottleneck);

/** @param {Job} job @returns {[Tone, string]} */
export function verdict(job) {
  if (job.stale?.out_of_touch) return ["bad", "Unknown"];
  if (job.state !== "running") return [job.state === "failed" ? "bad" : "quiet", job.state.replace(/^./, (c) => c.toUpperCase())];
  const [storage] = failingStorage(job), down = stepsOf(job).find((step) => isDown(job, step));
  if (storage) return ["bad", `${storageName(storage)} down`];
  if (job.waiting) return ["warn", "Waiting"];
  if (down) return ["bad", down.kind === "sink" ? "Sink down" : down.kind === "receiver" ? "Receiver down" : "Step down"];
  if (job.paused) return ["warn", "Paused"];
  if (stepsOf(job).some((step) => isSlow(job, step))) return ["warn", "Slow step"];
  if (bottleneckOf(job)?.kind === "sink") return ["warn", "Slow sink"];
  if (ofKind(job, "receiver").some((step) => pressure(step) >= highPressure)) return ["warn", "Back-pressure"];
  if (job.stale) return ["warn", "Behind"];
  return ["good", "Running"];
}

/** @param {Job} job */
export function noticesOf(job) {
  // The notice above the page says all that is known.
  if (job.stale?.out_of_touch) return [!!job.error && notice("bad", "The job has failed.", job.error)];
  /** @param {string} name @param {Health} health @param {string} [effect] */
  const outage = (name, health, effect = "") =>
    notice("bad", `${name} has been down since ${moment(health.down_since ?? "")}, and is being tried again.${effect}`, health.last_error ?? "");
  const storages = failingStorage(job), slowest = bottleneckOf(job);
  return [
    !!job.error && notice("bad", "The job has failed.", job.error),
    ...storages.map((storage) => outage(storageName(storage), storage)),
    ...stepsOf(job).map((step) => isDown(job, step) && outage(step.step, step, step.blocking ? " Records wait for it." : "")),
    ...stepsOf(job).map((step) => isSlow(job, step) && notice("warn", `${step.step} is slow to answer.`, "Records wait for it.")),
    !!job.paused && !storages.length && notice("warn", job.waiting ? "The job is waiting." : "Reading is paused.", sentence(job.paused)),
    !!job.stale?.as_of && notice("warn", "The figures are not current.",
      [job.stale.cause !== job.paused && sentence(job.stale.cause), staleAge(job.stale)].filter(Boolean).join(" ")),
    slowest?.kind === "sink" && notice("warn", `${slowest.step} is the bottleneck.`, paceOf(slowest)),
    ...(job.warnings ?? []).map((warning) => notice("warn", "Warning.", warning)),
  ];
}

/** @param {Step} sink */
function paceOf(sink) {
  const given = rate([sink], "in"), taken = rate([sink], "out");
  return [`It is ${percent(pressure(sink))} busy`, given !== null && taken !== null && `takes ${perSecond(taken)} of ${perSecond(given)}`,
    `and has ${counted(sink.waiting ?? 0, "row")} waiting.`].filter(Boolean).join(", ");
}

/** A row for each thing outside the job that it depends on. @param {Job} job */
export function connections(job) {
  const steps = stepsOf(job).filter((step) => ["receiver", "sink"].includes(step.kind) || step.outside || step.outages || step.blocking);
  return h("ul", { class: "rows" },
    steps.map((step) => connection(job, step.step, step, [step.kind, step.target, step.promise, lag([step]) && `${lag([step])} behind`,
      !!step.waiting && `${counted(step.waiting, "row")} waiting (${bytes(step.backlog_bytes ?? 0)})`], stateOf(job, step))),
    (job.storage ?? []).map((storage) => connection(job, storageName(storage), storage, ["holds the state"],
      job.state !== "running" ? ["quiet", "Not running"] : storage.down_since ? ["bad", "Down"] : ["good", "Healthy"])));
}

/** @param {Job} job @param {Step} step @returns {[Tone, string]} */
function stateOf(job, step) {
  if (!isAtWork(job)) return ["quiet", "Not running"];
  if (step.down_since) return ["bad", "Down"];
  return step.blocking || step.step === job.bottleneck ? ["warn", "Slow"] : ["good", "Healthy"];
}

/** @param {Job} job @param {string} name @param {Health} health @param {(string | false | undefined)[]} facts @param {[Tone, string]} state */
function connection(job, name, health, facts, state) {
  return h("li", { "data-key": name },
    h("div", {},
      h("span", { class: "strong" }, name),
      h("div", { class: "muted small" }, [...facts, health.outages && counted(health.outages, "outage")].filter(Boolean).join(" · ")),
      !!health.last_error && h("div", { class: `small ${state[0] === "bad" ? "bad" : "muted"}` }, "Last error: " + health.last_error)),
    job.stale?.out_of_touch ? badge("quiet", "Unknown") : badge(...state));
}
