// A workflow's tasks by its runs.

import { get, url } from "../../api.js";
import { count, duration, hasEnded, lasted, lazyFormat, text, time } from "../../format.js";
import { useLive } from "../../live.js";
import { html, loaded, pager, square } from "../../parts/basics.js";
import { here } from "../../place.js";

const RUNS = 24;
/** The gateway outlines so many of a run. */
const TASKS = 200;
const day = lazyFormat({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @typedef {{run: Run, tasks: Map<string, TaskOutline>, isCut: boolean}} Column */

/** Only those that may have changed are read again. @param {Run[]} runs @param {Column[]} earlier @param {AbortSignal} signal @returns {Promise<Column[]>} */
async function columns(runs, earlier, signal) {
  const known = (/** @type {Run} */ run) => earlier.find((it) => it.run.id === run.id && hasEnded(run.state) && it.run.ended_at === run.ended_at);
  const stale = runs.filter((run) => !known(run)).map((run) => run.id);
  /** @type {Outline[]} */
  const outlines = stale.length ? (await get(["outlines"], { runs: String(stale) }, signal)).items : [];
  return runs.map((run) => {
    const { tasks = [], is_cut = false } = outlines.find((it) => it.run === run.id) ?? {};
    return known(run) ?? { run, tasks: new Map(tasks.map((task) => [task.name, task])), isCut: is_cut };
  });
}

/** A page of a workflow's runs with their tasks, oldest first. @param {string} workflow */
export function useColumns(workflow) {
  const cursor = here().query.get("cursor");
  return useLive(
    async (signal, /** @type {Page<Column> | undefined} */ earlier) => {
      /** @type {Page<Run>} */
      const { items, next } = await get(["runs"], { workflow, limit: RUNS, cursor }, signal);
      return { items: await columns(items.reverse(), earlier?.items ?? [], signal), next };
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
      <span class="upright">${day().format(new Date(run.time))} · v${run.version}</span>
      ${square(run.state, url(["runs", run.id]), `Run for ${time(run.time)}`, run.generation > 1 ? "after a retry" : "")}
    </th>`;
  const cell = (/** @type {string} */ name, /** @type {Column} */ { run, tasks }) => {
    const task = tasks.get(name);
    const remark = task?.is_marked ? "by a mark" : task && task.attempt > 1 ? `after ${count(task.attempt, "attempt")}` : "";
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
      A dot stands for a retry or a mark. Times are in ${day().resolvedOptions().timeZone}.
      ${columns.some((it) => it.isCut) && ` These are the first ${TASKS} tasks. Open a run to see the rest.`}
    </p>`;
}
