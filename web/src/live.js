// Keeping what a view shows fresh. No request is held open, so any number of tabs fit into a browser's few connections.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";

import { Refusal, events } from "./api.js";

/** The pause after a look, in multiples of what it cost, so that watching never crowds out working. */
const PAUSE_PER_COST = 4;
const LONGEST_PAUSE_MS = 10_000;
const RETRY_MS = 1000;

/**
 * Returns after `ms`, or sooner if the data has gone stale or `signal` is aborted. A hidden page sleeps on.
 * @param {number} ms @param {AbortSignal} signal
 */
export async function pause(ms, signal) {
  const over = new AbortController();
  await new Promise((resume) => {
    const options = { signal: over.signal };
    const timer = setTimeout(() => document.hidden || resume(null), ms);
    over.signal.addEventListener("abort", () => clearTimeout(timer));
    events.addEventListener("stale", resume, options);
    document.addEventListener("visibilitychange", resume, options);
    signal.addEventListener("abort", resume, options);
  });
  over.abort();
}

/**
 * Loads now, and again every so often. Data that was loaded stays through an error, until `keys` change.
 * @template T
 * @param {(signal: AbortSignal, earlier: T | undefined) => Promise<T>} load
 * @param {unknown[]} keys
 * @returns {{data?: T, error?: Error}}
 */
export function useLive(load, keys, everyMs = 1000) {
  const key = JSON.stringify(keys);
  const [state, setState] = useState(/** @type {{key?: string, data?: T, error?: Error}} */ ({}));
  // It does not wait for the page to be painted.
  useLayoutEffect(() => {
    const stop = new AbortController();
    let isStale = false;
    events.addEventListener("stale", () => (isStale = true), { signal: stop.signal });
    (async () => {
      /** @type {T | undefined} */
      let data;
      while (!stop.signal.aborted) {
        const began = performance.now();
        isStale = false;
        const error = await load(stop.signal, data).then(
          (loaded) => void (data = loaded),
          (/** @type {Error} */ error) => error,
        );
        if (stop.signal.aborted) return;
        setState({ key, data, error });
        const cost = Math.min(PAUSE_PER_COST * (performance.now() - began), LONGEST_PAUSE_MS);
        if (!isStale) await pause(error instanceof Refusal && (error.isOutage || error.status >= 429) ? RETRY_MS : Math.max(everyMs, cost), stop.signal);
      }
    })();
    return () => stop.abort();
  }, [key]);
  return state.key === key ? state : {};
}

/** For what does not change. @template T @param {(signal: AbortSignal) => Promise<T>} load @param {unknown[]} keys */
export function useOnce(load, keys) {
  return useLive(async (signal, /** @type {T | undefined} */ known) => known ?? load(signal), keys, 3_600_000);
}

/** A script that only one view needs. @template T @param {() => Promise<T>} load */
export function useModule(load) {
  // A browser does not ask again for a module that has failed to load.
  return useOnce(() => load().catch(() => Promise.reject(new Error("This page could not be loaded. Reload it once the gateway can be reached."))), []);
}

/** Renders again at each such event. @param {EventTarget} target @param {string} type */
export function useEvent(target, type) {
  const [, setCount] = useState(0);
  useEffect(() => {
    const count = () => setCount((count) => count + 1);
    target.addEventListener(type, count);
    // One may have come between the first render and now.
    count();
    return () => target.removeEventListener(type, count);
  }, []);
}
