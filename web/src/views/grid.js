// A workflow's tasks by its runs.

import { get, url } from "../api.js";
import { duration, hasEnded, text, time } from "../format.js";
import { useLive } from "../live.js";
import { html, loaded, pager, square } from "../parts.js";
import { here } from "../place.js";

const RUNS = 24;
const TASKS = 200;

/** @typedef {{run: Run, states: Map<string, string>, isCut: boolean}} Column */

/** @param {Run} run @param {Column[]} earlier @param {AbortSignal} signal @returns {Promise<Column>} */
async function column(run, earlier, signal) {
  const known = earlier.find((it) => it.run.id === run.id && hasEnded(run.state) && it.run.ended_at === run.ended_at);
  if (known) return known;
  /** @type {Page<Task>} */
  const page = await get(["runs", run.id, "tasks"], { limit: TASKS }, signal);
  return { run, states: new Map(page.items.map((task) => [task.name, task.state])), isCut: page.next !== null };
}

/** @param {{workflow: Workflow}} props */
export function Grid({ workflow: { name } }) {
  const cursor = here().query.get("cursor");
  const live = useLive(
    async (signal, /** @type {Page<Column> | undefined} */ earlier) => {
      /** @type {Page<Run>} */
      const { items, next } = await get(["runs"], { workflow: name, limit: RUNS, cursor }, signal);
      return { items: await Promise.all(items.map((run) => column(run, earlier?.items ?? [], signal))), next };
    },
    [name, cursor],
  );
  return loaded(live, ({ items, next }) => (items.length ? [grid(items), pager(next)] : html`<p class="empty">It has no runs.</p>`));
}

/** @param {Column[]} columns */
function grid(columns) {
  const lasted = (/** @type {Run} */ run) => (run.ended_at ? Date.parse(run.ended_at) : Date.now()) - Date.parse(run.created_at);
  const longest = Math.max(1, ...columns.map(({ run }) => lasted(run)));
  const head = (/** @type {Column} */ { run }) =>
    html`<th key=${run.id} scope="col">
      <span class="height ${run.state}" style=${{ height: `${4 + (44 * lasted(run)) / longest}px` }} title=${duration(lasted(run))}></span>
      ${square(run.state, url(["runs", run.id]), `Run for ${time(run.time)}`)}
    </th>`;
  const cell = (/** @type {string} */ task, /** @type {Column} */ { run, states }) => {
    const state = states.get(task);
    return html`<td key=${run.id}>${state && square(state, url(["runs", run.id], { task }), `${text(task)} for ${time(run.time)}`)}</td>`;
  };
  const tasks = [...new Set(columns.flatMap(({ states }) => [...states.keys()]))].slice(0, 2 * TASKS);
  return html`<div class="card scroll">
      <table class="grid">
        <thead><tr><th scope="col">Runs, newest first<small>The tallest took ${duration(longest)}</small></th>${columns.map(head)}</tr></thead>
        <tbody>${tasks.map((task) => html`<tr key=${task}><th scope="row">${text(task)}</th>${columns.map((it) => cell(task, it))}</tr>`)}</tbody>
      </table>
    </div>
    ${columns.some((it) => it.isCut) && html`<p class="dim">These are the first ${TASKS} tasks. Open a run to see the rest.</p>`}`;
}
