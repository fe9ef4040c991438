// Says whether what is on show is live, and if it is not, why and how old it is. Only the request for a view's status
// decides this: an answer to another request does not make the figures any newer.

import { get, messageOf, Refusal } from "./api.js";
import { byId, h, overwrite } from "./dom.js";
import { ago, clock } from "./format.js";
import { notice } from "./parts.js";
import { poll } from "./poll.js";

/** @typedef {{label: string, title: string, detail: string}} Trouble */

/** How long an answer may take before the page stops calling itself live, in milliseconds. */
const prompt = 3000;

/** @type {Trouble} */
const silence = { label: "Waiting", title: "The server is slow to answer.", detail: "" };
/** @type {Trouble} */
const offline = { label: "Offline", title: "The server does not answer.", detail: "It may have stopped; its log says why." };

/** @param {string} cause @returns {Trouble} */
const outOfTouch = (cause) => ({ label: "Stale", title: "This node cannot tell how things are now.", detail: sentence(cause) });

/** @param {string} text */
export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/\.?$/, ".");

/** When a job's figures were last current, by this browser's clock, or undefined if there are none. @param {Stale} stale */
const figuresTime = (stale) => (stale.as_of ? Date.now() - 1000 * (stale.age_seconds ?? 0) : undefined);

/** @param {number | undefined} time */
const ageOf = (time) => (time === undefined ? "" : `What you see is from ${clock(time)}, ${ago(Date.now() - time)}.`);

/** @param {Stale} stale */
export const staleAge = (stale) => (stale.as_of ? `They are from ${clock(stale.as_of)}, ${ago(1000 * (stale.age_seconds ?? 0))}.` : "");

export function clearContact() {
  byId("view").classList.remove("stale");
  overwrite(byId("contact"));
  overwrite(byId("outage"));
}

/**
 * Polls the status of a view. show takes an answer, or undefined if there is no such thing, and returns the jobs in it
 * and the milliseconds until the next request.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(answer: T | undefined) => {jobs: Job[], pause: number}} show
 */
export function watch(path, signal, show) {
  /** @type {Trouble | undefined} */
  let trouble;
  /** @type {number | undefined} */
  let asOf;
  // allEnded says that what is on show is final, so that it stays true without a server.
  let allEnded = false;

  function draw() {
    if (signal.aborted) return;
    const isFinal = allEnded && trouble === offline;
    byId("view").classList.toggle("stale", !!trouble && !isFinal);
    overwrite(byId("contact"), h("span", { class: `dot ${trouble ? "bad" : "good"}` }, trouble?.label ?? "Live"));
    overwrite(byId("outage"), trouble && notice(isFinal ? "quiet" : "bad", trouble.title,
      [isFinal ? "It has exited." : trouble.detail, ageOf(asOf), "This page keeps trying."].filter(Boolean).join(" ")));
  }

  /** @param {T | undefined} answer */
  function take(answer) {
    const { jobs, pause } = show(answer);
    const stale = jobs.flatMap((job) => (job.stale?.out_of_touch ? job.stale : []));
    const times = stale.flatMap((one) => figuresTime(one) ?? []);
    // The age is taken once for each outage, so that the time in the notice does not jitter.
    if (!stale.length) asOf = Date.now();
    else if (trouble?.label !== outOfTouch("").label) asOf = times.length ? Math.min(...times) : undefined;
    trouble = stale.length ? outOfTouch(stale[0].cause) : undefined;
    allEnded = jobs.length > 0 && jobs.every((job) => job.state !== "running");
    draw();
    return pause;
  }

  const ticking = setInterval(() => trouble && draw(), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  poll(signal, async () => {
    const late = setTimeout(() => {
      trouble ??= silence;
      draw();
    }, prompt);
    try {
      return take(await get(path, signal));
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return take(undefined);
      throw error;
    } finally {
      clearTimeout(late);
    }
  }, (error) => {
    trouble = error instanceof Refusal && error.status === 0 ? offline : outOfTouch(messageOf(error));
    draw();
  });
}
