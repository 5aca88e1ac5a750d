// An attempt's log, as it is written.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { Refusal, send } from "../api.js";
import { text } from "../format.js";
import { pause } from "../live.js";
import { Form, html, trouble } from "../parts.js";
import { hereWith } from "../place.js";

const KEPT_CHARACTERS = 200_000;
const DRAW_EVERY_MS = 100;
const RETRY_MS = 2000;

/** @typedef {{tail: string, isCut?: boolean, isWhole?: boolean, error?: Error}} State */

/**
 * Reads the log from its start, and returns at its end.
 * @param {string[]} path @param {number} attempt @param {AbortSignal} signal @param {(state: State) => void} show
 */
async function follow(path, attempt, signal, show) {
  const response = await send(path, { query: { attempt, follow: true }, signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const state = { tail: "", isCut: false };
  let timer = 0;
  try {
    for (let piece; (piece = (await reader?.read())?.value) !== undefined; ) {
      state.isCut ||= state.tail.length + piece.length > KEPT_CHARACTERS;
      state.tail = (state.tail + piece).slice(-KEPT_CHARACTERS);
      timer ||= setTimeout(() => {
        timer = 0;
        show({ ...state });
      }, DRAW_EVERY_MS);
    }
  } finally {
    clearTimeout(timer);
  }
  show({ ...state, isWhole: true });
}

/** @param {string[]} path @param {number} attempt */
async function download(path, attempt) {
  const href = URL.createObjectURL(await (await send(path, { query: { attempt } })).blob());
  Object.assign(document.createElement("a"), { href, download: `${path.at(-2)}-${attempt}.log` }).click();
  URL.revokeObjectURL(href);
}

/** @param {{path: string[], attempt: number, latest: number}} props */
export function Log({ path, attempt, latest }) {
  const [{ tail, isCut, isWhole, error }, setState] = useState(/** @type {State} */ ({ tail: "" }));
  useEffect(() => {
    const stop = new AbortController();
    const again = async (/** @type {Error} */ error) => {
      if (stop.signal.aborted) return;
      if (error instanceof Refusal && !error.isOutage) return setState({ tail: "", error });
      await pause(RETRY_MS, stop.signal);
      read();
    };
    const read = () => void follow(path, attempt, stop.signal, setState).catch(again);
    read();
    return () => stop.abort();
  }, []);

  const [frame, isAtEnd] = [useRef(/** @type {HTMLElement | null} */ (null)), useRef(true)];
  useLayoutEffect(() => void (isAtEnd.current && frame.current?.scrollTo(0, frame.current.scrollHeight)), [tail]);
  const scrolled = (/** @type {{currentTarget: Element}} */ { currentTarget: it }) =>
    (isAtEnd.current = it.scrollTop + it.clientHeight > it.scrollHeight - 20);
  return html`<div class="heading">
      <h3>Log of attempt ${attempt}${isCut && ", its end only"}</h3>
      ${attempt !== latest && html`<a href=${hereWith({ attempt: null })}>Show the latest</a>`}
      <${Form} submit=${() => download(path, attempt)}><button>Download</button><//>
    </div>
    ${trouble(error) ??
    html`<pre class="log" role="log" aria-live="off" tabindex="0" ref=${frame} onScroll=${scrolled}>${text(tail) || html`<span class="dim">${isWhole ? "It printed nothing." : "Nothing yet…"}</span>`}</pre>`}`;
}
