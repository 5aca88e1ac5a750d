// An attempt's log. The page holds one part of it, and follows its end until the user looks elsewhere.

import { h } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { download, send } from "../../api.js";
import { concatenated } from "../../bytes.js";
import { size, text } from "../../format.js";
import { useLive } from "../../live.js";
import { html, loaded, trouble } from "../../parts/basics.js";
import { Form } from "../../parts/form.js";
import { LogSearch } from "./search.js";
import { cut, fromWholeLine, joined, rows, whileShown } from "./terminal.js";

/** One step reads so much, and the page holds two. */
const [STEP_BYTES, STEP_LINES] = [128 << 10, 1000];
/** How much comes before a line that is looked up. */
const CONTEXT_BYTES = 400;

/** @typedef {import("./terminal.js").Part} Part */

/** @param {import("./terminal.js").Row["spans"][number]} span */
function styled({ content, fg, bg, decorations }) {
  if (!fg && !bg && !decorations.length) return text(content);
  const classes = [...decorations, fg && "ink", bg && "paper"].filter(Boolean).map((it) => `ansi-${it}`);
  return html`<span class=${classes.join(" ")} style=${{ "--fg": `rgb(${fg})`, "--bg": `rgb(${bg})` }}>${text(content)}</span>`;
}

/** @param {Part} part */
function end({ offset, bytes }) {
  return offset + bytes.length;
}

/**
 * @param {{run: string, task: string, attempt: number, isOver: boolean, at: number | null, stay: () => void}} props
 *   `at` is a place to show. `stay` is called when the user begins to read, so that a later attempt does not take its place.
 */
export function Log({ run, task, attempt, isOver, at, stay }) {
  const path = ["runs", run, "tasks", task, "logs"];
  /** @returns {Promise<Part>} */
  const read = async (/** @type {number | null} */ offset, length = STEP_BYTES) => {
    const answer = await send(path, { query: { attempt, offset, length } });
    const [start, size] = ["offset", "size"].map((name) => Number(answer.headers.get(`porpoise-log-${name}`)));
    return { offset: start, size, bytes: concatenated(answer.pieces) };
  };
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  // `turn` counts the user's moves, so that an answer from before one is dropped. `place` is where to scroll after it.
  const view = useRef({ part: /** @type {Part | null} */ (null), isFollowing: at === null, turn: 0, place: /** @type {(() => void) | null} */ (null) }).current;
  const [[, redraw], [found, setFound], [error, setError]] = [useState({}), useState(at), useState(/** @type {Error | undefined} */ (undefined))];
  const tail = async () => cut(fromWholeLine(await read(null)), "end", STEP_LINES, STEP_BYTES);
  const from = async (/** @type {number} */ offset) => cut(fromWholeLine(await read(Math.max(0, offset)), CONTEXT_BYTES), "start", STEP_LINES, STEP_BYTES);
  const around = async (/** @type {number} */ offset) => whileShown(await from(offset - CONTEXT_BYTES), offset);
  const rowAt = (/** @type {number} */ offset) => /** @type {HTMLElement[]} */ ([...(frame.current?.children ?? [])]).findLast((row) => Number(row.dataset.at) <= offset);
  const reveal = (/** @type {number} */ offset) => () => frame.current?.scrollTo(0, (rowAt(offset)?.offsetTop ?? 0) - 60);

  const grown = async (/** @type {Part} */ part) => {
    const more = await read(end(part), view.isFollowing || end(part) === part.size ? STEP_BYTES : 0);
    if (!more.bytes.length) return more.size === part.size ? part : { ...part, size: more.size };
    if (!view.isFollowing) return cut(joined(part, more), "start", 2 * STEP_LINES, 2 * STEP_BYTES);
    return end(more) < more.size ? tail() : cut(joined(part, more), "end", 2 * STEP_LINES, 2 * STEP_BYTES);
  };
  const live = useLive(async () => {
    const { turn, part, isFollowing } = view;
    const next = part ? await grown(part) : await (at === null ? tail() : around(at));
    if (!part && at !== null) view.place = reveal(at);
    if (turn === view.turn && isFollowing === view.isFollowing) view.part = next;
  }, [isOver], isOver ? 60_000 : 400);

  /** @param {Promise<Part>} next @param {boolean} isFollowing @param {(() => void) | null} place */
  async function move(next, isFollowing, place) {
    const turn = ++view.turn;
    const part = await next.catch(setError);
    if (!part || turn !== view.turn) return;
    Object.assign(view, { part, isFollowing, place, turn: turn + 1 });
    setError(undefined);
    redraw({});
  }
  const find = (/** @type {number} */ offset) => {
    setFound(offset);
    move(around(offset), false, reveal(offset));
  };
  const earlier = async (/** @type {Part} */ part) => {
    const start = Math.max(0, part.offset - STEP_BYTES);
    const before = cut(fromWholeLine(await read(start, part.offset - start)), "end", STEP_LINES, STEP_BYTES);
    return cut(joined(before, part), "start", 2 * STEP_LINES, 2 * STEP_BYTES);
  };
  const later = async (/** @type {Part} */ part) =>
    cut(joined(part, cut(await read(end(part)), "start", STEP_LINES, STEP_BYTES)), "end", 2 * STEP_LINES, 2 * STEP_BYTES);

  const { part } = view;
  const drawn = useMemo(() => {
    const all = part ? rows(part) : [];
    const marked = found !== null && part && found < end(part) && all.findLast((row) => row.at <= found);
    return all.map((row) => h("div", { "data-at": row.at, class: row === marked ? "found" : null }, ...row.spans.map(styled)));
  }, [part?.bytes, found]);
  useLayoutEffect(() => {
    if (view.isFollowing) frame.current?.scrollTo(0, frame.current.scrollHeight);
    else view.place?.();
    view.place = null;
  }, [drawn]);
  const scrolled = (/** @type {{currentTarget: Element}} */ { currentTarget: it }) => {
    view.isFollowing = it.scrollTop + it.clientHeight > it.scrollHeight - 20 && part !== null && end(part) === part.size;
    if (!view.isFollowing) stay();
  };

  const steps = (/** @type {Part} */ part) =>
    html`<div class="row steps">
      <button disabled=${!part.offset} onClick=${() => move(from(0), false, reveal(0))}>Start</button>
      <button disabled=${!part.offset} onClick=${() => move(earlier(part), false, reveal(part.offset))}>Earlier</button>
      <input type="range" aria-label="Place in the log" key=${view.turn} max=${part.size} defaultValue=${view.isFollowing ? part.size : part.offset}
        onChange=${(/** @type {{currentTarget: HTMLInputElement}} */ { currentTarget: it }) => move(from(Math.min(it.valueAsNumber, part.size - CONTEXT_BYTES)), false, reveal(0))} />
      <button disabled=${end(part) === part.size} onClick=${() => move(later(part), false, reveal(end(part)))}>Later</button>
      <button onClick=${() => move(tail(), true, null)}>End</button>
    </div>`;
  return html`<div class="heading">
      <h3>Log of attempt ${attempt} <span class="dim">${part && `· ${size(part.size)}`}</span></h3>
      <${Form} submit=${() => download(path, { attempt }, `${task}-${attempt}.log`)}><button>Download</button><//>
    </div>
    ${loaded({ data: part ?? undefined, error: live.error }, (part) => [
      html`<div class="log" role="log" aria-live="off" aria-label="Log" tabindex="0" ref=${frame} onScroll=${scrolled}>
        ${drawn.length ? drawn : html`<span class="dim">${isOver ? "It printed nothing." : "Nothing yet…"}</span>`}
      </div>`,
      part.bytes.length < part.size && steps(part),
      trouble(error),
      part.size > 0 && html`<${LogSearch} onInput=${stay} run=${run} query=${{ task, attempt }} label="Find in this log" show=${(/** @type {LogMatch} */ it) => html`<button class="link" onClick=${() => find(it.offset)}>Line ${it.line}</button>`} />`,
    ])}`;
}
