// One task: why it is as it is, its attempts, its outputs and its log.

import { get, list } from "../api.js";
import { hasEnded, text, took } from "../format.js";
import { useLive } from "../live.js";
import { badge, facts, html, loaded, runLink, useMayOperate, values, when } from "../parts.js";
import { here, hereWith } from "../place.js";
import { taskActions } from "./actions.js";
import { Log } from "./log.js";

const ATTEMPTS = 20;
const WITHOUT_LOG = ["noop", "approval", "dependent", "workflow"];

/** @typedef {{task: Task, attempts: Attempt[]}} Loaded */

/** @param {string[]} path @param {AbortSignal} signal @param {Loaded} [earlier] @returns {Promise<Loaded>} */
async function load(path, signal, earlier) {
  /** @type {Task} */
  const task = await get(path, {}, signal);
  const isSame = earlier?.task.attempt === task.attempt && earlier.task.state === task.state;
  return { task, attempts: isSame ? earlier.attempts : /** @type {Page<Attempt>} */ (await list([...path, "attempts"], signal)).items };
}

/** @param {{run: Run, name: string, hasItems: boolean}} props */
export function TaskPanel({ run, name, hasItems }) {
  const path = ["runs", run.id, "tasks", name];
  const live = useLive((signal, /** @type {Loaded | undefined} */ earlier) => load(path, signal, earlier), path, 1000);
  const mayOperate = useMayOperate();
  return html`<section class="card task" aria-label="Task">
    ${loaded(live, ({ task, attempts }) => {
      const shown = Number(here().query.get("attempt")) || task.attempt;
      return html`<div class="heading"><h2>${text(task.name)} ${badge(task.state)}</h2>${mayOperate && taskActions(run, task)}</div>
        ${task.reason && html`<p class="reason">${text(task.reason)}</p>`} ${summary(task)}
        ${hasItems && html`<p><a href=${hereWith({ view: "timeline", find: `${name}[` })}>Its items</a></p>`}
        ${attempts.length > 0 && task.attempt > 1 && html`<h3>Attempts</h3><ul class="plain">${attempts.slice(-ATTEMPTS).map((it) => attempt(it, shown))}</ul>`}
        ${Object.keys(task.outputs).length > 0 && [html`<h3>Outputs</h3>`, values(task.outputs)]}
        ${shown > 0 && !hasItems && !WITHOUT_LOG.includes(task.type) && html`<${Log} key=${shown} path=${[...path, "logs"]} attempt=${shown} latest=${task.attempt} />`}`;
    })}
  </section>`;
}

/** @param {Task} task */
function summary(task) {
  const isTimed = hasEnded(task.state) || task.state === "running";
  return facts([
    ["Type", task.type],
    ["Worker", task.worker && text(task.worker)],
    ["Group", task.group !== "default" && text(task.group)],
    ["Pool", task.pool && text(task.pool)],
    ["Started", task.started_at && when(task.started_at)],
    ["Duration", isTimed && task.started_at && took(task.started_at, task.ended_at)],
    ["Job", task.job_id && text(task.job_id)],
    ["Child run", task.child_run && runLink(task.child_run)],
  ]);
}

/** @param {Attempt} it @param {number} shown */
function attempt(it, shown) {
  return html`<li key=${it.attempt}>
    <a href=${hereWith({ attempt: it.attempt })} aria-current=${it.attempt === shown}>Attempt ${it.attempt}</a>${" "}
    ${badge(it.outcome === "lost" ? "failed" : it.outcome, it.outcome)} ${text(it.reason)} <span class="dim">${took(it.started_at, it.ended_at)}</span>
  </li>`;
}
