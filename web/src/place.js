// Where the user is. All that chooses a view is in its URL.

import { url } from "./api.js";

/** The parts of the path beneath the pages' base, and the query. */
export function here() {
  const path = location.pathname.slice(new URL(document.baseURI).pathname.length);
  return { path: path.split("/").filter(Boolean).map(decodeURIComponent), query: new URLSearchParams(location.search) };
}

/** This place, with some of its parameters changed. @param {import("./api.js").Query} change */
export function hereWith(change) {
  const { path, query } = here();
  return url(path, { ...Object.fromEntries(query), ...change });
}

/** @param {string} href */
export function go(href, replace = false) {
  const before = location.pathname;
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new Event("popstate"));
  if (location.pathname !== before) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
}

/** Follows the pages' own links without loading them again. */
export function takeOverLinks() {
  // A relative base would move with each change of the path.
  document.querySelector("base")?.setAttribute("href", document.baseURI);
  document.addEventListener("click", (event) => {
    const href = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
    if (href?.startsWith("./") && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      go(href);
    }
  });
}
