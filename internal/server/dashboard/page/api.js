// Calls the API with this browser's session.

const sessionItem = "weir-session";
const patience = 30_000;

/** Sends "refused" when the session does not count. */
export const sessionEvents = new EventTarget();

/** An answer other than success. Its status is 0 if there was no answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} path @param {RequestInit} request @param {string} [session] @returns {Promise<string>} */
async function call(path, request, session = saved(sessionItem)) {
  let response, text;
  try {
    response = await fetch("api/" + path, {
      ...request,
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${session}` },
    });
    text = await response.text();
  } catch (error) {
    if (error instanceof DOMException && error.name === "AbortError") throw error;
    throw new Refusal(0, "The server does not answer.");
  }
  if (response.ok) return text;
  if (response.status === 401 && path !== "session" && session === saved(sessionItem)) sessionEvents.dispatchEvent(new Event("refused"));
  const isProblem = response.headers.get("Content-Type")?.includes("json");
  throw new Refusal(response.status, (isProblem && JSON.parse(text).detail) || `The server answered with status ${response.status}.`);
}

/** Gets an answer's text, however long it takes. @param {string} path @param {AbortSignal} signal */
export const getText = (path, signal) => call(path, { signal });

/** Gets a status, which a working server gives at once. @param {string} path @param {AbortSignal} signal @returns {Promise<any>} */
export const get = async (path, signal) => JSON.parse(await getText(path, AbortSignal.any([signal, AbortSignal.timeout(patience)])));

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
export const post = async (path, body) => JSON.parse(await call(path, { method: "POST", body: body && JSON.stringify(body) }));

/** @param {string} name */
export const jobPath = (name) => "jobs/" + encodeURIComponent(name);

/** Trades a secret for a session. Only the session is kept. @param {{code: string} | {token: string}} proof */
export async function signIn(proof) {
  save(sessionItem, (await post("session", proof)).session);
}

/** Returns the session, which this browser then no longer has. */
export function takeSession() {
  const session = saved(sessionItem);
  save(sessionItem, "");
  return session;
}

/** The request outlives the page, which may be closed right after. @param {string} session */
export const endSession = (session) => call("session", { method: "DELETE", keepalive: true, signal: AbortSignal.timeout(patience) }, session);

export const isSignedIn = () => saved(sessionItem) !== "";

/** Stands in where the browser refuses storage. @type {Map<string, string>} */
const unstored = new Map();

/** @param {string} name */
export function saved(name) {
  try {
    return unstored.get(name) ?? localStorage.getItem(name) ?? "";
  } catch {
    return "";
  }
}

/** @param {string} name @param {string} value */
export function save(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    unstored.set(name, value);
  }
}
