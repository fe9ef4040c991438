// Dead letters, a page at a time, and their replay. A page stays still while it is read.

import { get, getText, jobPath, messageOf, post } from "./api.js";
import { h, update } from "./dom.js";
import { parseExact, toRecords, toText } from "./exact.js";
import { clipped, counted, moment, whole } from "./format.js";
import { card, empty, failureIn, loading, notice } from "./parts.js";

const pageSize = 20;

/** @param {import("./job.js").TabContext} context @returns {Tab} */
export function lettersTab({ job, signal }) {
  const outcome = h("div", { id: "outcome", role: "status" }), problem = h("div");
  const actions = h("span", { class: "toolbar" }), list = h("div", { id: "letters" }, loading()), pages = h("div", { class: "foot toolbar" });
  // total is how many letters there were when the page was read, and skip how many of them were newer.
  let total = -1, skip = 0, shown = 0, replaying = false;
  /** @type {AbortController | undefined} */
  let request;
  /** @type {Replayed | undefined} */
  let replayed;

  /** @param {number} from */
  async function load(from) {
    request?.abort();
    request = new AbortController();
    const wanted = AbortSignal.any([signal, request.signal]);
    try {
      const known = job.dead_letters;
      const letters = toRecords(parseExact(await getText(`${jobPath(job.name)}/dead/recent?skip=${from}&limit=${pageSize}`, wanted)));
      [total, skip, shown] = [Math.max(known, from + letters.length), from, letters.length];
      update(problem);
      list.replaceChildren(shown ? h("ul", { class: "rows letters" }, letters.map(letter))
        : empty("No dead letters", "A record that cannot be read, computed or stored is kept here with the reason, and the job goes on."));
    } catch (error) {
      if (wanted.aborted) return;
      failureIn(problem, "The dead letters cannot be read.")(error);
    }
    request = undefined;
    draw();
  }

  async function replay() {
    replaying = true;
    replayed = undefined;
    update(outcome);
    draw();
    try {
      /** @type {Replayed} */
      const answer = await post(jobPath(job.name) + "/dead/replay");
      replayed = answer;
      update(outcome, outcomeOf(answer));
      job = await get(jobPath(job.name), signal).catch(() => job);
      await load(0);
    } catch (error) {
      update(outcome, notice("bad", "The replay did not finish.", messageOf(error)));
    }
    replaying = false;
    draw();
  }

  /** A button that keeps the focus when it cannot be used. @param {string} key @param {string} text @param {boolean} usable @param {() => void} act */
  const button = (key, text, usable, act) => h("button", { type: "button", "data-key": key, "aria-disabled": !usable && "true", onclick: usable && act }, text);

  function draw() {
    const arrived = () => Math.max(0, job.dead_letters - total), running = job.state === "running";
    update(actions,
      total >= 0 && arrived() > 0 && button("new", `Show ${whole(arrived())} new`, true, () => load(0)),
      job.dead_letters > 0 && !running && h("span", { "data-key": "why" }, "Start the job to replay them."),
      (job.dead_letters > 0 || replaying) && button("replay", replaying ? "Replaying…" : "Replay all", running && !replaying, replay));
    update(pages, shown > 0 && [
      h("span", {}, `${whole(skip + 1)}–${whole(skip + shown)} of ${whole(total)}, newest first`),
      h("span", { class: "end" }),
      button("newer", "Newer", skip > 0, () => load(Math.max(0, skip + arrived() - pageSize))),
      button("older", "Older", skip + shown < total, () => load(skip + arrived() + pageSize))]);
  }

  return {
    element: h("div", { class: "stack" }, outcome, problem, card("Dead letters", actions, list, pages)),
    show(latest) {
      const fewer = latest.dead_letters < job.dead_letters;
      const changed = latest.dead_letters !== job.dead_letters && latest.dead_letters !== replayed?.left;
      job = latest;
      // What was said of a replay stops being true when the letters change.
      if (replayed && !replaying && changed) update(outcome, notice("quiet", `Replayed ${counted(replayed.letters, "letter")}.`, ""));
      // In a replay the letters go, and those that a sink refuses come back, so the list waits for the outcome.
      if (replaying) return draw();
      if (fewer || (!request && (total < 0 || (shown === 0 && job.dead_letters > 0)))) load(0);
      draw();
    },
  };
}

/** @param {Replayed} replayed */
function outcomeOf({ letters, left, unanswered }) {
  const title = `Replayed ${counted(letters, "letter")}.`;
  if (unanswered) return notice("warn", title, `The rows wait for ${unanswered.join(" and ")}, which is down. Any that it refuses come back here.`);
  if (left) return notice("warn", title, `There ${left === 1 ? "is" : "are"} ${whole(left)} now. A letter that fails again stays, with its new reason.`);
  return notice("good", title, "None is left.");
}

/** @param {import("./exact.js").Fields} fields */
function letter(fields) {
  /** @param {string} name @param {number} most */
  const text = (name, most) => clipped(toText(fields.get(name) ?? ""), most);
  const time = text("time", 100);
  return h("li", {},
    h("div", { class: "strong" }, text("reason", 2000)),
    h("div", { class: "muted small" }, [time && moment(time), "refused by " + text("step", 200), "from " + text("origin", 500)].filter(Boolean).join(" · ")),
    h("pre", {}, text("record", 10_000)),
    fields.has("bytes") && h("pre", {}, "Not UTF-8. In base64: " + text("bytes", 10_000)));
}
