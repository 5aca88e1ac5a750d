// Workers, queues and pools, and the runs that wait in those.

import { get, list, post, url } from "../api.js";
import { amount, size, text, took } from "../format.js";
import { useLive } from "../live.js";
import { badge, html, lines, loaded, meter, runLink, taskLink, useMay, useTitle, workflowLink } from "../parts/basics.js";
import { asking, field, typed } from "../parts/form.js";
import { table } from "../parts/table.js";
import { here } from "../place.js";

/** @param {Machine} worker */
function state(worker) {
  if (!worker.responding) return badge("failed", "not responding");
  if (worker.limited_by) return lines(badge("waiting", worker.drained ? "drained" : "held back"), text(worker.limited_by));
  return worker.running ? badge("running", "working") : badge("succeeded", "idle");
}

/** @param {Machine} worker */
function drain({ name, drained }) {
  if (drained) return asking("Resume", { title: `Resume ${name}`, body: html`<p>It gets tasks again.</p>`, submit: () => post(["workers", name, "resume"]) });
  return asking("Drain", {
    title: `Drain ${name}`,
    body: [html`<p>It gets no more tasks, and finishes those that it has.</p>`, field("Timeout", "timeout", { placeholder: "30m", hint: "Tasks that are still running then are stopped, and run elsewhere." })],
    submit: (fields) => post(["workers", name, "drain"], { timeout: typed(fields, "timeout") }),
  });
}

/** @param {boolean} mayDrain @returns {import("../parts/table.js").Layout<Machine>} */
function workerLayout(mayDrain) {
  const columns = /** @type {Record<string, (worker: Machine) => View>} */ ({
    Worker: (it) => lines(text(it.name), text(it.version)),
    State: state,
    Groups: (it) => text(it.groups.join(", ")),
    Slots: (it) => meter(it.running, it.slots),
    "Given out": (it) => it.resources && lines(amount(it.in_use, it.resources), `of ${amount(it.resources)}, ${it.enforces_resources ? "enforced" : "watched"}`),
    Load: (it) => lines(`${it.load_average.toFixed(1)} on ${it.cores} cores`, `${size(it.memory_available)} available`),
    ...(mayDrain && { Draining: drain }),
  });
  return { columns, id: (it) => it.id, ifEmpty: html`No worker is attached. Start one with <code>porpoise worker</code>.` };
}

/** @param {WaitingTask[]} waiting @returns {import("../parts/table.js").Layout<Queue>} */
function queueLayout(waiting) {
  const why = (/** @type {Queue} */ { group }) => {
    const tasks = waiting.filter((it) => it.group === group);
    const worst = tasks.find((it) => !it.workers) ?? tasks.at(0);
    return worst && lines(worst.workers || badge("failed", "none"), text(worst.reason));
  };
  return {
    columns: {
      Group: ({ group }) => html`<a href=${url(["workers"], { group })}>${text(group)}</a>`,
      Queued: (it) => it.depth.toLocaleString(),
      "Longest wait": (it) => it.oldest && took(it.oldest),
      "Workers that may take them": why,
    },
    id: (it) => it.group,
    ifEmpty: "No task is waiting for a worker.",
  };
}

/** @type {import("../parts/table.js").Layout<Pool>} */
export const POOLS = {
  columns: {
    Pool: ({ name }) => html`<a href=${url(["workers"], { pool: name })}>${text(name)}</a>`,
    "In use": (it) => (it.limit === null ? badge("failed", "not made") : meter(it.in_use, it.limit)),
    Waiting: (it) => it.waiting.toLocaleString(),
  },
  id: (it) => it.name,
  ifEmpty: "No pools.",
};

/** @type {import("../parts/table.js").Layout<WaitingTask>} */
const WAITING = {
  columns: {
    Run: (it) => runLink(it.run),
    Task: (it) => lines(taskLink(it.run, it.task), workflowLink(it.workflow)),
    Since: (it) => it.since && `${took(it.since)} ago`,
    Why: (it) => text(it.reason),
  },
  id: (it) => it.run + it.task,
  ifEmpty: "No run is in it.",
};

/** @param {{group?: string, pool?: string}} props */
function Holdup({ group, pool }) {
  /** @type {{data?: Page<WaitingTask>}} */
  const live = useLive((signal) => get(["waiting"], { group, pool }, signal), [group, pool]);
  return html`<h1>${text(pool ? `The pool ${pool}` : `The queue of ${group}`)}</h1>
    <p class="dim">Its first 100 runs, each with its first task there.</p>
    ${loaded(live, (page) => table(page.items, WAITING))}`;
}

function All() {
  const mayDrain = useMay("install");
  /** @type {{data?: [Page<Machine>, Page<Queue>, Page<Pool>, Page<WaitingTask>]}} */
  const live = useLive((signal) => Promise.all([list(["workers"], signal), list(["queues"], signal), list(["pools"], signal), get(["waiting"], { limit: 10 }, signal)]), []);
  return html`<h1>Workers</h1>
    ${loaded(live, ([workers, queues, pools, waiting]) => [
      table(workers.items, workerLayout(mayDrain)),
      html`<h2>Queues</h2>`,
      table(queues.items, queueLayout(waiting.items)),
      html`<h2>Pools</h2>`,
      table(pools.items, POOLS),
    ])}`;
}

export default function Workers() {
  useTitle("Workers");
  const { group, pool } = Object.fromEntries(here().query);
  return group || pool ? html`<${Holdup} group=${group} pool=${pool} />` : html`<${All} />`;
}
