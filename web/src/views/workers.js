// Workers, queues and pools.

import { list } from "../api.js";
import { text, took } from "../format.js";
import { useLive } from "../live.js";
import { badge, html, loaded, table, useTitle } from "../parts.js";

/** @param {number} used @param {number} all */
function meter(used, all) {
  return html`<span class="nowrap"><progress value=${used} max=${all || 1} aria-hidden="true"></progress> ${used} of ${all}</span>`;
}

/** @param {Machine} worker */
function state(worker) {
  if (!worker.responding) return badge("failed", "not responding");
  if (worker.limited_by) return html`<span>${badge("waiting", "held back")}<small>${text(worker.limited_by)}</small></span>`;
  return worker.running ? badge("running", "working") : badge("succeeded", "idle");
}

/** @type {Record<string, (worker: Machine) => View>} */
const WORKERS = {
  Worker: (it) => html`<span>${text(it.name)}<small>${text(it.version)}</small></span>`,
  State: state,
  Groups: (it) => text(it.groups.join(", ")),
  Slots: (it) => meter(it.running, it.slots),
  Load: (it) => `${it.load_average.toFixed(1)} on ${it.cores} cores`,
  "Memory available": (it) => `${(it.memory_available / 2 ** 30).toFixed(1)} GiB`,
};

/** @type {Record<string, (pool: Pool) => View>} */
const POOLS = {
  Pool: (it) => text(it.name),
  "In use": (it) => (it.limit === null ? badge("failed", "not made") : meter(it.in_use, it.limit)),
  Waiting: (it) => it.waiting.toLocaleString(),
};

/** @param {Machine[]} workers @returns {Record<string, (queue: Queue) => View>} */
function queueColumns(workers) {
  return {
    Group: (it) => text(it.group),
    Queued: (it) => it.depth.toLocaleString(),
    "Longest wait": (it) => it.oldest && took(it.oldest),
    Workers: (it) => workers.filter((worker) => worker.groups.includes(it.group)).length || badge("failed", "none"),
  };
}

export function Workers() {
  useTitle("Workers");
  /** @type {{data?: [Page<Machine>, Page<Queue>, Page<Pool>]}} */
  const live = useLive((signal) => Promise.all([list(["workers"], signal), list(["queues"], signal), list(["pools"], signal)]), []);
  return html`<h1>Workers</h1>
    ${loaded(live, ([workers, queues, pools]) => [
      table(workers.items, WORKERS, html`No worker is attached. Start one with <code>porpoise worker</code>.`),
      html`<h2>Queues</h2>`,
      table(queues.items, queueColumns(workers.items), "No task is waiting for a worker."),
      html`<h2>Pools</h2>`,
      table(pools.items, POOLS, html`No pools. Make one with <code>porpoise pool set NAME LIMIT</code>.`),
    ])}`;
}
