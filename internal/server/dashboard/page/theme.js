// Light or dark: the system's choice, until the user picks the other.

import { save, saved } from "./api.js";
import { svg } from "./dom.js";

const themeItem = "weir-theme";
const moon = "M20 14.5A8 8 0 0 1 9.5 4a8 8 0 1 0 10.5 10.5z";
const sun = "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5 19 19M5 19l1.5-1.5M17.5 6.5 19 5";

/** Sends "change" once the page has its new colours. */
export const themeChanges = new EventTarget();

/** @param {HTMLElement} button */
export function startTheme(button) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (prefersDark.matches ? "dark" : "light");
  const other = () => ((saved(themeItem) || system()) === "dark" ? "light" : "dark");
  function apply() {
    document.documentElement.style.colorScheme = saved(themeItem);
    button.title = button.ariaLabel = `Use the ${other()} theme`;
    button.replaceChildren(svg("svg", { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" }, svg("path", { d: other() === "dark" ? moon : sun })));
    themeChanges.dispatchEvent(new Event("change"));
  }
  button.onclick = () => {
    save(themeItem, other() === system() ? "" : other());
    apply();
  };
  prefersDark.addEventListener("change", apply);
  apply();
}
