// One run: its facts, its tasks as a graph or a timeline, and the task that is chosen.

import { useRef } from "preact/hooks";

import { ANY_PROJECT, get, list, project, url } from "../api.js";
import { count, hasEnded, owner, short, text, took } from "../format.js";
import { useLive } from "../live.js";
import { badge, facts, html, loaded, notice, runBadges, runLink, starter, tabs, useMay, useTitle, values, when, workflowLink } from "../parts/basics.js";
import { URGENCY, criticalPath, mostUrgent } from "../parts/shape.js";
import { go, here, hereWith } from "../place.js";
import { runActions } from "./run/actions.js";
import { GraphView } from "./run/graph.js";
import { LogSearch } from "./run/search.js";
import { TaskPanel } from "./run/task.js";
import { Timeline } from "./run/timeline.js";

const VIEWS = ["graph", "timeline", "critical path", "search"];

/** @typedef {{run: Run, graph: Graph, tasks: TaskOutline[], isCut: boolean, actions: Page<Action>, isSettled: boolean}} Loaded */

/** @param {string} id @param {AbortSignal} signal @param {Loaded} [earlier] @returns {Promise<Loaded>} */
async function load(id, signal, earlier) {
  // A link to a run need not say whose it is.
  const [path, query] = [["runs", id], earlier ? {} : ANY_PROJECT];
  /** @type {Promise<Run>} */
  const asked = get(path, query, signal);
  const now = earlier && (await asked);
  if (now && earlier.isSettled && hasEnded(now.state) && now.ended_at === earlier.run.ended_at && now.generation === earlier.run.generation) return earlier;
  const drawn = now && now.version === earlier.run.version ? earlier.graph : get([...path, "graph"], query, signal);
  const [run, graph, outline, actions] = await Promise.all([asked, drawn, get([...path, "outline"], query, signal), list([...path, "actions"], signal, undefined, query)]);
  if (run.project !== project()) go(hereWith({ project: run.project }), true);
  // Tasks that were read beside the run may be older than its end, so they are read once more.
  return { run, graph, tasks: outline.tasks, isCut: outline.is_cut, actions, isSettled: Boolean(now) };
}

/** @param {{name: string}} props */
export default function RunPage({ name: id }) {
  const live = useLive((signal, /** @type {Loaded | undefined} */ earlier) => load(id, signal, earlier), [id], 500);
  useTitle(live.data ? `${live.data.run.workflow} ${live.data.run.state}` : "Run");
  const [mayRun, first] = [useMay("runner"), useRef("")];
  return loaded(live, (shown) => {
    const [{ run, graph, tasks, actions }, { query }] = [shown, here()];
    const view = VIEWS.find((it) => it === query.get("view")) ?? "graph";
    // Whoever opens a failed run sees the failure first. From then on, only they change the panel.
    const urgent = tasks.length ? mostUrgent(tasks) : undefined;
    first.current ||= urgent?.name ?? "";
    const chosen = query.get("task") ?? first.current;
    const found = (/** @type {LogMatch} */ { task, attempt, offset, line }) => html`<a href=${hereWith({ task, attempt, at: offset })}>${text(task)}, line ${line}</a>`;
    const views = {
      graph: () => html`<${GraphView} graph=${graph} tasks=${tasks} chosen=${chosen} followed=${query.get("task") ?? urgent?.name ?? ""} />`,
      search: () => html`<div class="card"><${LogSearch} run=${run.id} query=${{}} label="Find in the logs of this run" show=${found} /></div>`,
      timeline: () => html`<${Timeline} run=${run} tasks=${view === "timeline" ? tasks : criticalPath(graph, tasks)} chosen=${chosen} />`,
    };
    return html`<div class="heading">
        <h1>${workflowLink(run.workflow)} <span class="dim code" title=${run.id}>${short(run.id)}</span> ${runBadges(run)}</h1>
        ${mayRun && runActions(shown)}
      </div>
      ${run.reason && notice(run.state === "failed" ? "failed" : "waiting", text(run.reason))} ${summary(run, actions.items)}
      <div class="run">
        <section aria-label="Tasks">
          <div class="heading">${tabs("view", VIEWS, view)} ${tally(shown, urgent)}</div>
          ${view === "critical path" && html`<p class="dim">Each of these was the last that the next one waited for.</p>`}
          ${urgent && views[view === "graph" || view === "search" ? view : "timeline"]()}
          ${Object.entries({ Params: run.params, Outputs: run.outputs ?? {} }).map(([title, all]) => Object.keys(all).length > 0 && [html`<h2>${title}</h2>`, values(all)])}
          ${actions.items.length > 0 && html`<h2>History</h2><ul class="plain">${actions.items.map(done)}</ul>`}
        </section>
        ${chosen && html`<${TaskPanel} key=${chosen} shown=${shown} name=${chosen} query=${location.search} />`}
      </div>`;
  });
}

/** @param {Run} run @param {Action[]} actions */
function summary(run, actions) {
  const reopened = run.generation > 1 && actions.findLast((it) => ["retry", "mark"].includes(it.action));
  const updates = Object.entries(run.assets ?? {}).filter(([, it]) => it.count);
  return facts([
    ["Started", [when(run.created_at), html`<small>${starter(run)}</small>`]],
    [reopened ? `Since the last ${reopened.action}` : "Duration", took(reopened ? reopened.at : run.created_at, run.ended_at)],
    ["Updates", updates.length > 0 && updates.map(([name, it]) => html`<div>${it.count} of <a href=${url(["assets", name])}>${text(name)}</a></div>`)],
    ["Logical time", run.time !== run.created_at && when(run.time)],
    ["Deadline", run.deadline && when(run.deadline)],
    ["Version", html`<a href=${url(["workflows", owner(run.workflow)], { tab: "source", version: run.version })}>${run.version}</a>`],
    ["Priority", run.priority],
    ["Retried", run.generation > 1 && count(run.generation - 1, "time")],
    ["Parent", run.parent && runLink(run.parent)],
    ["Trace", run.trace_id && html`<code>${run.trace_id}</code>`],
  ]);
}

/** It leads to the task that most calls for a look. @param {Loaded} shown @param {TaskOutline} [urgent] */
function tally({ tasks, isCut }, urgent) {
  const counts = URGENCY.map((state) => ({ state, number: tasks.filter((task) => task.state === state).length }));
  return html`<a class="row tally" href=${hereWith({ task: urgent?.name, attempt: null, at: null })}>
    ${counts.filter((it) => it.number).map((it) => badge(it.state, `${it.number.toLocaleString()} ${it.state.replace("_", " ")}`))}
    ${isCut && html`<span class="dim">of the first ${tasks.length.toLocaleString()}</span>`}
  </a>`;
}

/** @param {Action} action */
function done({ at, by, action, task, detail }) {
  return html`<li><span class="dim">${when(at)}</span> ${text(`${by}: ${action}${task ? ` ${task}` : ""}${detail ? ` (${detail})` : ""}`)}</li>`;
}
