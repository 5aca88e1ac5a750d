// Lists whose rows stay where they are while somebody may be aiming at one.

import { useRef, useState } from "preact/hooks";

import { get } from "../api.js";
import { useLive } from "../live.js";
import { here } from "../place.js";
import { html, loaded, pager } from "./basics.js";

/**
 * @template T
 * @typedef {object} Layout
 * @property {Record<string, (item: T) => View>} columns
 * @property {View} ifEmpty
 * @property {(item: T) => string} id
 * @property {string} [ifGone] With it, rows never move, even under a finger. One that is gone says this in its last column.
 * @property {boolean} [isNewestFirst] New rows wait while the others are held, as they also are once the page is scrolled.
 */

/** @template T @param {{items: T[], layout: Layout<T>}} props */
function Table({ items, layout: { columns, ifEmpty, id, ifGone, isNewestFirst } }) {
  const [shown, [isAimedAt, setAimedAt]] = [useRef(/** @type {Map<string, T>} */ (new Map())), useState(false)];
  const [, redraw] = useState({});
  const present = new Map(items.map((item) => [id(item), item]));
  const isHeld = shown.current.size > 0 && (ifGone || isAimedAt || (isNewestFirst && scrollY > 0));
  if (!isHeld) shown.current = new Map();
  for (const [key, item] of present) if (!isHeld || !isNewestFirst || shown.current.has(key)) shown.current.set(key, item);
  if (!shown.current.size) return html`<p class="empty">${ifEmpty}</p>`;

  const [names, withheld] = [Object.keys(columns), [...present.keys()].filter((key) => !shown.current.has(key)).length];
  const row = (/** @type {[string, T]} */ [key, item]) => {
    const isGone = !present.has(key);
    const cell = (/** @type {string} */ name) => (isGone && name === names.at(-1) ? (ifGone ?? "No longer listed") : columns[name](item));
    return html`<tr key=${key} class=${isGone ? "gone" : null}>${names.map((name) => html`<td data-name=${name}>${cell(name)}</td>`)}</tr>`;
  };
  return html`<div class="table" onPointerMove=${() => setAimedAt(true)} onPointerLeave=${() => setAimedAt(false)}>
    ${withheld > 0 && html`<button class="withheld" onClick=${() => redraw((shown.current = new Map()))}>Show ${withheld} newer</button>`}
    <table class="list">
      <thead><tr>${names.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
      <tbody>${[...shown.current].map(row)}</tbody>
    </table>
  </div>`;
}

/** @template T @param {T[]} items @param {Layout<T>} layout */
export function table(items, layout) {
  return html`<${Table} items=${items} layout=${layout} />`;
}

/** @template T @param {{path: string[], query: import("../api.js").Query, layout: Layout<T>}} props */
function Paged({ path, query, layout }) {
  const all = { limit: 50, ...query, cursor: here().query.get("cursor") };
  /** @type {{data?: Page<T>}} */
  const live = useLive((signal) => get(path, all, signal), [path, all]);
  return loaded(live, (page) => [table(page.items, layout), pager(page.next)]);
}

/** One of the API's lists, a page at a time. @template T @param {string[]} path @param {Layout<T>} layout @param {import("../api.js").Query} query */
export function paged(path, layout, query = {}) {
  return html`<${Paged} key=${String(path)} path=${path} query=${query} layout=${layout} />`;
}
