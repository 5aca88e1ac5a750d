// One task: why it is as it is, its attempts, its outputs and its log.

import { get, list, url } from "../../api.js";
import { amount, duration, ranFor, size, text, took } from "../../format.js";
import { useLive } from "../../live.js";
import { badge, facts, html, loaded, notice, runLink, useMay, values, when } from "../../parts/basics.js";
import { Artifacts } from "../../parts/files.js";
import { go, here, hereWith } from "../../place.js";
import { taskActions } from "./actions.js";
import { Log } from "./log.js";

const MOST_ATTEMPTS = 10_000;
const WITHOUT_LOG = ["noop", "approval", "dependent", "workflow"];

/** @typedef {{task: Task, attempts: Attempt[]}} Loaded */

/** @param {string[]} path @param {AbortSignal} signal @param {Loaded} [earlier] @returns {Promise<Loaded>} */
async function load(path, signal, earlier) {
  /** @type {Task} */
  const task = await get(path, {}, signal);
  if (task.attempt <= 1) return { task, attempts: [] };
  const isSame = earlier?.task.attempt === task.attempt && earlier.task.state === task.state;
  return { task, attempts: isSame ? earlier.attempts : /** @type {Page<Attempt>} */ (await list([...path, "attempts"], signal, MOST_ATTEMPTS)).items };
}

/** @param {{shown: import("./actions.js").Shown, name: string}} props */
export function TaskPanel({ shown, name }) {
  const [{ run, tasks }, { query }, mayRun] = [shown, here(), useMay("runner")];
  const [path, hasItems] = [["runs", run.id, "tasks", name], tasks.some((task) => task.name.startsWith(`${name}[`))];
  const live = useLive((signal, /** @type {Loaded | undefined} */ earlier) => load(path, signal, earlier), path, 500);
  return html`<section class="card task" aria-label="Task">
    ${loaded(live, ({ task, attempts }) => {
      const [number, at] = [Number(query.get("attempt")) || task.attempt, query.get("at")];
      const past = number === task.attempt ? undefined : attempts.find((it) => it.attempt === number);
      const hasLog = number > 0 && !hasItems && !task.child_run && !WITHOUT_LOG.includes(task.type);
      const stay = () => here().query.has("attempt") || go(hereWith({ task: name, attempt: number }), true);
      return html`<div class="heading"><h2>${text(name)} ${past ? outcome(past) : badge(task.state)}</h2>${mayRun && !past && taskActions(shown, task)}</div>
        ${past ? pastAttempt(past, task) : present(task, path)}
        ${hasItems && html`<p><a href=${hereWith({ task: name, view: "timeline", find: `${name}[` })}>Its items</a></p>`}
        ${attempts.length > 0 && html`<h3>Attempts</h3><ul class="plain attempts">${attempts.map((it) => attempt(it, name, number))}</ul>`}
        ${hasLog && html`<${Log} key=${`${number} ${at}`} run=${run.id} task=${name} attempt=${number} stay=${stay} isOver=${Boolean(past) || task.state !== "running"} at=${at === null ? null : Number(at)} />`}`;
    })}
  </section>`;
}

/** @param {Task} task @param {string[]} path */
function present(task, path) {
  const [started_ms, ended_ms] = [task.started_at, task.ended_at].map((at) => (at ? Date.parse(at) : undefined));
  const ms = ranFor({ ...task, started_ms, ended_ms });
  return [
    task.reason && html`<p class="reason">${text(task.reason)}</p>`,
    task.is_part && task.child_run && html`<p><a class="button" href=${url(["runs", task.child_run])}>Its tasks</a></p>`,
    facts([
      ["Type", task.type],
      ["Item", task.item !== undefined && text(task.item)],
      ["Worker", task.worker && text(task.worker)],
      ["Group", task.group !== "default" && html`<a href=${url(["workers"], { group: task.group })}>${text(task.group)}</a>`],
      ["Pool", task.pool && html`<a href=${url(["workers"], { pool: task.pool })}>${text(task.pool)}</a>`],
      ["Started", task.started_at && when(task.started_at)],
      ["Duration", ms !== null && duration(ms)],
      ["Asks for", task.resources && amount(task.resources)],
      ...used(task),
      ["Failure", task.allow_failure && "allowed"],
      ["Job", task.job_id && text(task.job_id)],
      ["Child run", task.child_run && !task.is_part && runLink(task.child_run)],
    ]),
    Object.keys(task.outputs).length > 0 && [html`<h3>Outputs</h3>`, values(task.outputs)],
    task.state === "succeeded" && html`<${Artifacts} path=${path} since=${task.ended_at} />`,
  ];
}

/** @param {Task | Attempt} it @returns {[string, View][]} */
function used({ usage }) {
  return usage ? [["CPU time", duration(usage.cpu_us / 1000)], ["Peak memory", size(usage.peak_memory)]] : [];
}

/** @param {Attempt} it @param {Task} task */
function pastAttempt(it, task) {
  return [
    notice("waiting", html`This is attempt ${it.attempt} of ${task.attempt}. <a href=${hereWith({ attempt: null, at: null })}>Show the latest</a>`),
    html`<p class="reason">${text(it.reason)}</p>`,
    facts([["Worker", text(it.worker)], ["Started", when(it.started_at)], ["Duration", took(it.started_at, it.ended_at)], ...used(it)]),
  ];
}

/** @param {Attempt} it */
function outcome(it) {
  return badge(it.outcome === "lost" ? "failed" : it.outcome, it.outcome);
}

/** @param {Attempt} it @param {string} task @param {number} shown */
function attempt(it, task, shown) {
  return html`<li key=${it.attempt}>
    <a href=${hereWith({ task, attempt: it.attempt, at: null })} aria-current=${it.attempt === shown}>Attempt ${it.attempt}</a>${" "}
    ${outcome(it)} ${text(it.reason)} <span class="dim">${took(it.started_at, it.ended_at)}</span>
  </li>`;
}
