// Signs in, and shows the view that the address names.

import { get, isSignedIn, sessionEvents, signIn, takeSession } from "./api.js";
import { clearContact, sentence } from "./contact.js";
import { byId, h, update } from "./dom.js";
import { jobView } from "./job.js";
import { jobsView, nodesView } from "./lists.js";
import { jobLink, notice } from "./parts.js";
import { rememberAddress, signOut, takeAddress } from "./session.js";
import { signInView } from "./sign-in.js";
import { startTheme } from "./theme.js";

const main = byId("view");
let visit = new AbortController();
/** The job on show. Its tabs come and go without it. @type {ReturnType<typeof jobView> | undefined} */
let openJob;

/** Ends the view on show, and returns the signal of the next. @param {string} section @param {string} title */
function leave(section, title) {
  visit.abort();
  visit = new AbortController();
  openJob = undefined;
  clearContact();
  document.title = `${title} · weir`;
  byId("sign-out").hidden = !section;
  update(byId("sections"), section !== "" && ["Jobs", "Nodes"].map((name) =>
    h("a", { href: "#/" + name.toLowerCase(), "aria-current": name === section && "page" }, name)));
  return visit.signal;
}

/** @param {HTMLElement} view */
function enter(view) {
  const hadFocus = main.contains(document.activeElement);
  main.replaceChildren(view);
  scrollTo(0, 0);
  if (hadFocus) main.focus({ preventScroll: true });
}

/** @param {string} [why] */
function askToSignIn(why) {
  leave("", "Sign in");
  enter(signInView(why, () => {
    if (location.hash) takeAddress();
    route();
  }));
  main.querySelector("input")?.focus();
}

async function route() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code) {
    history.replaceState(null, "", location.pathname);
    leave("", "Sign in");
    // A code that this browser has used already leaves its session as it is.
    await signIn({ code }).catch(() => {});
    if (!isSignedIn()) return askToSignIn("That address has been used already, or is too old.");
  }
  if (!isSignedIn()) {
    rememberAddress();
    return askToSignIn();
  }
  if (!location.hash) {
    /** @type {Job[]} */
    const jobs = await get("jobs", AbortSignal.any([leave("Jobs", "Jobs"), AbortSignal.timeout(3000)])).catch(() => []);
    if (!isSignedIn() || location.hash) return;
    history.replaceState(null, "", firstAddress(jobs ?? [], takeAddress()));
  }

  const [path, query] = location.hash.split("?");
  const [, section, name, tab = ""] = path.split("/").map(decoded);
  if (section === "nodes") return enter(nodesView(leave("Nodes", "Nodes")));
  if (section !== "jobs" || !name) return enter(jobsView(leave("Jobs", "Jobs")));
  if (openJob?.name !== name) {
    openJob = jobView(name, leave("Jobs", name));
    enter(openJob.element);
  }
  openJob.open(tab, new URLSearchParams(query));
}

/**
 * Where a visit with no address of its own begins. The view that was wanted may be of a job that had this port before.
 * @param {Job[]} jobs
 * @param {string} wanted
 */
function firstAddress(jobs, wanted) {
  const [, section, name] = wanted.split("?")[0].split("/").map(decoded);
  if (section && (!name || !jobs.length || jobs.some((job) => job.name === name))) return wanted;
  return jobs.length === 1 ? jobLink(jobs[0].name) : "#/jobs";
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

sessionEvents.addEventListener("refused", () => {
  takeSession();
  rememberAddress();
  askToSignIn("Your session has ended.");
});

byId("sign-out").onclick = () => {
  signOut((problem) => isSignedIn() || update(byId("outage"), problem && notice("warn", "A copy of your session may still work.",
    `${sentence(problem)} This page keeps trying to end it.`)));
  askToSignIn();
};

// Signing in or out in one tab does so in the others.
addEventListener("storage", () => isSignedIn() === byId("sign-out").hidden && (isSignedIn() ? route() : askToSignIn()));
addEventListener("hashchange", route);
startTheme(byId("theme"));
route();
