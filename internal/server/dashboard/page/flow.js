// Reads a job's status: its steps, their rates and their lag.

import { brief, bytes } from "./format.js";

/** @param {Job} job */
export const stepsOf = (job) => job.steps ?? [];

/** @param {Job} job @param {string} kind */
export const ofKind = (job, kind) => stepsOf(job).filter((step) => step.kind === kind);

/** @param {Step[]} steps @param {(step: Step) => number | undefined} of */
export const sum = (steps, of) => steps.reduce((total, step) => total + (of(step) ?? 0), 0);

/** The records a second of some steps, or null while that is not known. @param {Step[]} steps @param {"in" | "out"} side */
export const rate = (steps, side) =>
  (steps.length && steps.every((step) => step.rate?.[side] !== undefined) ? sum(steps, (step) => step.rate?.[side]) : null);

/** The share of the time for which a receiver is held back, or a reducer or sink is busy. @param {Step} step */
export const pressure = (step) => step.rate?.pressure ?? 0;

/** The pressure from which a step is what slows the job down. */
export const highPressure = 0.5;

/** Whether a job's steps are known to be running. @param {Job} job */
export const isAtWork = (job) => job.state === "running" && !job.waiting && !job.stale?.out_of_touch;

/** @param {Job} job @param {Step} step */
export const isDown = (job, step) => isAtWork(job) && step.down_since !== undefined;

/** Lag, in the units that the receivers can tell. @param {Step[]} receivers */
export function lag(receivers) {
  const records = sum(receivers, (step) => step.unread), size = sum(receivers, (step) => step.unread_bytes);
  return [records && `${brief(records)} records`, size && bytes(size)].filter(Boolean).join(" + ");
}
