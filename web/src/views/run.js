// One run: its facts, its tasks as a graph or a timeline, and the task that is chosen.

import { ANY_PROJECT, get, list, project, url } from "../api.js";
import { count, hasEnded, short, text, took } from "../format.js";
import { useLive } from "../live.js";
import { badge, facts, html, loaded, runBadges, runLink, tabs, useMayOperate, useTitle, values, when, workflowLink } from "../parts.js";
import { go, here, hereWith } from "../place.js";
import { URGENCY, mostUrgent } from "../shape.js";
import { runActions } from "./actions.js";
import { GraphView } from "./graph.js";
import { starter } from "./runs.js";
import { TaskPanel } from "./task.js";
import { Timeline } from "./timeline.js";

const MOST_TASKS = 20_000;

/** @typedef {{run: Run, graph: Graph, tasks: Page<Task>, actions: Page<Action>}} Loaded */

/** @param {string} id @param {AbortSignal} signal @param {Loaded} [earlier] @returns {Promise<Loaded>} */
async function load(id, signal, earlier) {
  /** @type {Run} */
  const run = await get(["runs", id], earlier ? {} : ANY_PROJECT, signal);
  // A link to a run need not say whose it is.
  if (run.project !== project()) go(hereWith({ project: run.project }), true);
  if (earlier && hasEnded(run.state) && run.ended_at === earlier.run.ended_at) return earlier;
  const [graph, tasks, actions] = await Promise.all([
    earlier?.run.version === run.version ? earlier.graph : get(["runs", id, "graph"], {}, signal),
    list(["runs", id, "tasks"], signal, MOST_TASKS),
    list(["runs", id, "actions"], signal),
  ]);
  return { run, graph, tasks, actions };
}

/** @param {{name: string}} props */
export function RunPage({ name: id }) {
  const live = useLive((signal, /** @type {Loaded | undefined} */ earlier) => load(id, signal, earlier), [id], 1000);
  useTitle(live.data ? `${live.data.run.workflow} ${live.data.run.state}` : "Run");
  const mayOperate = useMayOperate();
  return loaded(live, ({ run, graph, tasks, actions }) => {
    const { query } = here();
    const view = query.get("view") === "timeline" ? "timeline" : "graph";
    // Whoever opens a failed run sees the failure first.
    const chosen = query.get("task") ?? mostUrgent(tasks.items).name;
    const hasItems = tasks.items.some((task) => task.name.startsWith(`${chosen}[`));
    return html`<div class="heading">
        <h1>${workflowLink(run.workflow)} <span class="dim code" title=${run.id}>${short(run.id)}</span> ${runBadges(run)}</h1>
        ${mayOperate && runActions(run)}
      </div>
      ${run.reason && html`<p class="notice ${run.state === "failed" ? "failed" : "waiting"}">${text(run.reason)}</p>`} ${summary(run)}
      <div class="run">
        <section aria-label="Tasks">
          <div class="heading">${tabs("view", ["graph", "timeline"], view)} ${tally(tasks)}</div>
          <${view === "graph" ? GraphView : Timeline} run=${run} graph=${graph} tasks=${tasks.items} chosen=${chosen} />
          ${Object.keys(run.params).length > 0 && [html`<h3>Params</h3>`, values(run.params)]}
          ${actions.items.length > 0 && html`<h3>History</h3><ul class="plain">${actions.items.map(done)}</ul>`}
        </section>
        <${TaskPanel} key=${chosen} run=${run} name=${chosen} hasItems=${hasItems} query=${location.search} />
      </div>`;
  });
}

/** @param {Run} run */
function summary(run) {
  return facts([
    ["Started", [when(run.created_at), html`<small>${starter(run)}</small>`]],
    ["Duration", took(run.created_at, run.ended_at)],
    ["Logical time", run.time !== run.created_at && when(run.time)],
    ["Deadline", run.deadline && when(run.deadline)],
    ["Version", html`<a href=${url(["workflows", run.workflow], { tab: "source", version: run.version })}>${run.version}</a>`],
    ["Priority", run.priority],
    ["Retried", run.generation > 1 && count(run.generation - 1, "time")],
    ["Parent", run.parent && runLink(run.parent)],
    ["Trace", run.trace_id && html`<code>${run.trace_id}</code>`],
  ]);
}

/** @param {Page<Task>} tasks */
function tally({ items, next }) {
  const counts = URGENCY.map((state) => ({ state, number: items.filter((task) => task.state === state).length }));
  return html`<span class="row tally">
    ${counts.filter((it) => it.number).map((it) => badge(it.state, `${it.number.toLocaleString()} ${it.state.replace("_", " ")}`))}
    ${next && html`<span class="dim">of the first ${items.length.toLocaleString()}</span>`}
  </span>`;
}

/** @param {Action} action */
function done({ at, by, action, task, detail }) {
  return html`<li><span class="dim">${when(at)}</span> ${text(`${by}: ${action}${task ? ` ${task}` : ""}${detail ? ` (${detail})` : ""}`)}</li>`;
}
