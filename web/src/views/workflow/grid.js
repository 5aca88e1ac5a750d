// A workflow's tasks by its runs.

import { get, url } from "../../api.js";
import { count, duration, hasEnded, isMarked, lasted, text, time } from "../../format.js";
import { useLive } from "../../live.js";
import { html, loaded, pager, square } from "../../parts/basics.js";
import { here } from "../../place.js";

const RUNS = 24;
const TASKS = 200;
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @typedef {{run: Run, tasks: Map<string, Task>, isCut: boolean}} Column */

/** @param {Run} run @param {Column[]} earlier @param {AbortSignal} signal @returns {Promise<Column>} */
async function column(run, earlier, signal) {
  const known = earlier.find((it) => it.run.id === run.id && hasEnded(run.state) && it.run.ended_at === run.ended_at);
  if (known) return known;
  /** @type {Page<Task>} */
  const page = await get(["runs", run.id, "tasks"], { limit: TASKS, items: false }, signal);
  return { run, tasks: new Map(page.items.map((task) => [task.name, task])), isCut: page.next !== null };
}

/** A page of a workflow's runs with their tasks, oldest first. @param {string} workflow */
export function useColumns(workflow) {
  const cursor = here().query.get("cursor");
  return useLive(
    async (signal, /** @type {Page<Column> | undefined} */ earlier) => {
      /** @type {Page<Run>} */
      const { items, next } = await get(["runs"], { workflow, limit: RUNS, cursor }, signal);
      return { items: await Promise.all(items.reverse().map((run) => column(run, earlier?.items ?? [], signal))), next };
    },
    [workflow, cursor],
  );
}

/** Those of the newest run come first. @param {Column[]} columns */
export function taskNames(columns) {
  return [...new Set(columns.toReversed().flatMap(({ tasks }) => [...tasks.keys()]))].slice(0, 2 * TASKS);
}

/** @param {{name: string}} props */
export function Grid({ name }) {
  return loaded(useColumns(name), ({ items, next }) => (items.length ? [grid(items), pager(next)] : html`<p class="empty">It has no runs.</p>`));
}

/** @param {Column[]} columns */
function grid(columns) {
  const longest = Math.max(1, ...columns.map(({ run }) => lasted(run) ?? 0));
  const head = (/** @type {Column} */ { run }) =>
    html`<th key=${run.id} scope="col">
      ${run.generation === 1 && html`<span class="height ${run.state}" style=${{ height: `${4 + (44 * (lasted(run) ?? 0)) / longest}px` }} title=${duration(lasted(run) ?? 0)}></span>`}
      <span class="upright">${DAY.format(new Date(run.time))} · v${run.version}</span>
      ${square(run.state, url(["runs", run.id]), `Run for ${time(run.time)}`, run.generation > 1 ? "after a retry" : "")}
    </th>`;
  const cell = (/** @type {string} */ name, /** @type {Column} */ { run, tasks }) => {
    const task = tasks.get(name);
    const remark = task && isMarked(task) ? "by a mark" : task && task.attempt > 1 ? `after ${count(task.attempt, "attempt")}` : "";
    return html`<td key=${run.id}>${task && square(task.state, url(["runs", run.id], { task: name }), `${text(name)} for ${time(run.time)}`, remark)}</td>`;
  };
  const row = (/** @type {string} */ name) => html`<tr key=${name}><th scope="row" title=${text(name)}>${text(name)}</th>${columns.map((it) => cell(name, it))}</tr>`;
  return html`<div class="card scroll from-end">
      <table class="grid">
        <thead><tr><th scope="col">Runs, newest last<small>The tallest took ${duration(longest)}</small></th>${columns.map(head)}</tr></thead>
        <tbody>${taskNames(columns).map(row)}</tbody>
      </table>
    </div>
    <p class="dim">
      A dot stands for a retry or a mark. Times are in ${DAY.resolvedOptions().timeZone}.
      ${columns.some((it) => it.isCut) && ` These are the first ${TASKS} tasks. Open a run to see the rest.`}
    </p>`;
}
