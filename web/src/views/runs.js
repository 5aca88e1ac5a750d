// Finding runs, and retrying or cancelling many.

import { useState } from "preact/hooks";

import { get, list, post } from "../api.js";
import { count, duration, hasEnded, lasted, pairs, short, text } from "../format.js";
import { useLive, useOnce } from "../live.js";
import { html, lines, loaded, pager, runBadges, runLink, starter, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { filterBar, showDialog } from "../parts/form.js";
import { table } from "../parts/table.js";
import { here } from "../place.js";

const MOST_AT_ONCE = 1000;
const FILTERS = {
  name: { label: "Workflow", placeholder: "Part of a name" },
  state: { label: "State", choices: ["", "failed", "running", "waiting", "paused", "succeeded", "cancelled", "skipped"] },
  trigger: { label: "Trigger", choices: ["", "manual", "schedule", "webhook", "asset", "backfill", "workflow", "group"] },
  since: { label: "Started since", placeholder: "12h" },
  time: { label: "Logical time", placeholder: "2027-03-01" },
  tag: { label: "Tag" },
  param: { label: "Param", placeholder: "NAME=VALUE" },
};

/** @typedef {Run & {waits?: string}} Listed */

/** @type {import("../parts/table.js").Layout<Listed>} */
const LAYOUT = {
  columns: {
    Run: (run) => runLink(run.id),
    Workflow: (run) => lines(workflowLink(run.workflow), html`<span class="clamp">${pairs(run.params)}</span>`),
    State: (run) => html`<span>${runBadges(run)}</span>`,
    Started: (run) => lines(when(run.created_at), starter(run)),
    Duration: (run) => html`<span class="nowrap">${run.generation > 1 ? "retried" : duration(lasted(run) ?? 0)}</span>`,
    Reason: ({ reason, waits }) => (reason ?? waits) && html`<span class="clamp">${text(reason ?? waits)}</span>`,
  },
  id: (run) => run.id,
  ifEmpty: "No runs match.",
  isNewestFirst: true,
};

/** @param {import("../api.js").Query} query @param {AbortSignal} signal @returns {Promise<Page<Listed>>} */
async function load(query, signal) {
  /** @type {[Page<Run>, Page<WaitingTask>]} */
  const [{ items, next }, waiting] = await Promise.all([get(["runs"], { limit: 50, ...query }, signal), get(["waiting"], {}, signal)]);
  const reasons = new Map(waiting.items.map((it) => [it.run, `${it.task}: ${it.reason}`]));
  return { items: items.map((run) => ({ ...run, waits: reasons.get(run.id) })), next };
}

/** The runs that a change is for, each with a box to leave it out. @param {{verb: string, filter: import("../api.js").Query}} props */
function Choice({ verb, filter }) {
  const states = filter.state ? [{}] : verb === "retry" ? [{ state: "failed" }, { failing: true }] : ["running", "waiting", "paused"].map((state) => ({ state }));
  /** @type {{data?: Page<Run>[]}} */
  const live = useOnce((signal) => Promise.all(states.map((state) => list(["runs"], signal, MOST_AT_ONCE, { ...filter, ...state }))), []);
  // A parent's retry starts a new child.
  const fits = (/** @type {Run} */ run) => (verb === "retry" ? (["failed", "cancelled"].includes(run.state) || run.failing) && (!run.parent || filter.trigger) : !hasEnded(run.state));
  return loaded(live, (pages) => {
    const runs = pages.flatMap((page) => page.items).filter(fits).sort((a, b) => a.id.localeCompare(b.id));
    const box = (/** @type {Run} */ run) =>
      html`<label class="check"><input type="checkbox" name="run" value=${run.id} defaultChecked /> <span>${text(run.workflow)} <code>${short(run.id)}</code> ${runBadges(run)} ${when(run.time)} <small class="clamp">${pairs(run.params)}</small></span></label>`;
    return html`<p>${count(runs.length, "run")}${pages.some((page) => page.next) && ", of more that match"}, oldest first:</p>
      <div class="choices">${runs.map(box)}</div>`;
  });
}

/** One that is refused does not stop the others, but closing the dialog does. @param {string} verb @param {FormData} fields @param {() => boolean} isOpen @param {(words: string) => void} tell */
async function changeAll(verb, fields, isOpen, tell) {
  const [ids, refused] = [fields.getAll("run").map(String), /** @type {View[]} */ ([])];
  let done = 0;
  for (; done < ids.length && isOpen(); done++) {
    const id = ids[done];
    tell(`${done} of ${ids.length}…`);
    await post(["runs", id, verb]).catch((/** @type {Error} */ error) => refused.push(html`<li>${runLink(id)}: ${text(error.message)}</li>`));
  }
  tell("");
  const title = `${count(done - refused.length, "run")} ${verb === "retry" ? "retried" : "cancelled"}${done < ids.length ? `, and ${ids.length - done} left alone` : ""}`;
  showDialog({ label: title, body: refused.length > 0 && html`<p>These were refused:</p><ul>${refused}</ul>` });
}

export default function Runs() {
  useTitle("Runs");
  const [query, [progress, setProgress]] = [Object.fromEntries(here().query), useState("")];
  const filter = Object.fromEntries(["workflow", ...Object.keys(FILTERS)].map((name) => [name, query[name]]));
  const live = useLive((signal) => load({ ...filter, cursor: query.cursor }, signal), [filter, query.cursor]);
  const many = (/** @type {string} */ label, /** @type {string} */ verb, /** @type {string} */ look) => {
    const body = html`<${Choice} verb=${verb} filter=${filter} />`;
    const submit = (/** @type {FormData} */ fields, /** @type {() => boolean} */ isOpen) => changeAll(verb, fields, isOpen, setProgress);
    return html`<button onClick=${() => showDialog({ label, look, body, submit })}>${label}…</button>`;
  };
  return html`<div class="heading">
      <h1>Runs${query.workflow && [" of ", workflowLink(query.workflow)]}</h1>
      <span role="status">${progress}</span>
      ${useMay("runner") && [many(query.state === "cancelled" ? "Retry those that were cancelled" : "Retry those that failed", "retry", "primary"), many("Cancel those under way", "cancel", "danger")]}
    </div>
    ${filterBar(FILTERS)} ${loaded(live, (page) => [table(page.items, LAYOUT), pager(page.next)])}`;
}
