// Where the user is. All that chooses a view is in its URL.

import { url } from "./api.js";

/** How long a page that is gone back to may take to grow to where it was scrolled. */
const RESTORE_MS = 3000;

/** A stray % stands for itself. @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** The parts of the path beneath the pages' base, and the query. */
export function here() {
  const path = location.pathname.slice(new URL(document.baseURI).pathname.length);
  return { path: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(location.search) };
}

/** This place, with some of its parameters changed. @param {import("./api.js").Query} change */
export function hereWith(change) {
  const { path, query } = here();
  return url(path, { ...Object.fromEntries(query), ...change });
}

/** @param {string} href */
export function go(href, replace = false) {
  const before = location.pathname;
  history.replaceState({ scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new Event("popstate"));
  if (location.pathname !== before) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
}

/** Its data comes after the browser has given up on that. @param {PopStateEvent} event */
function restoreScroll({ state }) {
  const [top, until, href] = [state?.scrollY, performance.now() + RESTORE_MS, location.href];
  const attempt = () => {
    if (location.href !== href || performance.now() > until) return;
    if (document.documentElement.scrollHeight - innerHeight >= top - 1) scrollTo(0, top);
    else requestAnimationFrame(attempt);
  };
  if (top) requestAnimationFrame(attempt);
}

/** Follows the pages' own links without loading them again. */
export function takeOverLinks() {
  // A relative base would move with each change of the path.
  document.querySelector("base")?.setAttribute("href", document.baseURI);
  addEventListener("popstate", restoreScroll);
  document.addEventListener("click", (event) => {
    const href = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
    if (href?.startsWith("./") && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      go(href);
    }
  });
}
