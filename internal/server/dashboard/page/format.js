// Writes numbers, sizes and times for people.

export const unknown = "–";

const grouped = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

/** Every digit: 1,234,567. @param {number} n */
export const whole = (n) => grouped.format(n);

/** Three digits: 1.23M. @param {number | null} n */
export const brief = (n) => (n === null ? unknown : compact.format(n));

/** @param {number | null} n */
export const perSecond = (n) => (n === null ? unknown : brief(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)) + "/s");

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Never rounds a part to none or to all. @param {number} share from 0 to 1 */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return (share > 0.99 && share < 1 ? 99 : Math.round(share * 100)) + "%";
}

/** @param {number} n */
const short = (n) => String(n >= 100 ? Math.round(n) : Number(n.toPrecision(3)));

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = n < 1 ? 0 : Math.min(Math.floor(Math.log2(n) / 10), units.length - 1);
  return `${short(n / 1024 ** power)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${short(Math.max(0, Math.round(seconds * 1e4) / 10))} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  if (seconds < 7200) return `${short(seconds / 60)} min`;
  return seconds < 172800 ? `${short(seconds / 3600)} h` : `${short(seconds / 86400)} d`;
}

/** In whole seconds at first, so that it counts up evenly. @param {number} milliseconds */
export const ago = (milliseconds) => `${duration(Math.max(1, Math.round(milliseconds / 1000)))} ago`;

/** In the browser's zone. @param {string | number} time */
export const clock = (time) => timeOfDay.format(new Date(time));

/** With the date, unless it is today's. @param {string} time */
export function moment(time) {
  const date = day.format(new Date(time));
  return date === day.format(new Date()) ? clock(time) : `${date}, ${clock(time)}`;
}

/** Cuts text that would swamp the page, and says so. @param {string} text @param {number} most */
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most)}… (${whole(text.length - most)} more characters)` : text);
