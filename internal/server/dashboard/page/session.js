// Signs in and out, and keeps the address that a visitor wanted until they are in.

import { endSession, messageOf, Refusal, save, saved, takeSession } from "./api.js";

const wantedItem = "weir-wanted", wantedFor = 15 * 60_000;

/** Remembers the view that the address names. It is stored, since the address with a code is often opened in another tab. */
export function rememberAddress() {
  if (location.hash.startsWith("#/")) save(wantedItem, `${Date.now()} ${location.hash}`);
}

/** Returns the view that was last remembered, once, or "". */
export function takeAddress() {
  const [, time = "0", hash = ""] = /^(\d+) (#\/.*)$/s.exec(saved(wantedItem)) ?? [];
  save(wantedItem, "");
  return Date.now() - Number(time) < wantedFor ? hash : "";
}

/**
 * Forgets the session at once, and has the server end it, so that no copy of it works either. That is tried until it
 * succeeds. tell is given the reason of each failure, and at the end "".
 * @param {(problem: string) => void} tell
 */
export async function signOut(tell) {
  const session = takeSession();
  for (;;) {
    const problem = await endSession(session).then(() => "", (error) => (error instanceof Refusal && error.status === 401 ? "" : messageOf(error)));
    tell(problem);
    if (!problem) return;
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
