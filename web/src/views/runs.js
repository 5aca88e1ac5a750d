import { get, url } from "../api.js";
import { text, took } from "../format.js";
import { useLive } from "../live.js";
import { html, loaded, pager, runBadges, runLink, table, useTitle, when, workflowLink } from "../parts.js";
import { go, here } from "../place.js";

const STATES = ["failed", "running", "waiting", "paused", "succeeded", "cancelled", "skipped"];

/** @type {Record<string, (run: Run) => View>} */
const COLUMNS = {
  Run: (run) => runLink(run.id),
  Workflow: (run) => workflowLink(run.workflow),
  State: runBadges,
  Started: (run) => html`<span>${when(run.created_at)}<small>${starter(run)}</small></span>`,
  Duration: (run) => html`<span class="nowrap">${took(run.created_at, run.ended_at)}</span>`,
  Reason: (run) => run.reason && html`<span class="clamp">${text(run.reason)}</span>`,
};

/** @param {Run} run */
export function starter({ trigger, started_by }) {
  return trigger === started_by ? trigger : `${trigger}, by ${text(started_by)}`;
}

export function Runs() {
  useTitle("Runs");
  const { workflow, state, cursor } = Object.fromEntries(here().query);
  /** @type {{data?: Page<Run>}} */
  const live = useLive((signal) => get(["runs"], { workflow, state, cursor, limit: 50 }, signal), [workflow, state, cursor]);
  const filter = (/** @type {{currentTarget: HTMLInputElement}} */ { currentTarget: { name, value } }) =>
    go(url(["runs"], { workflow, state, [name]: value }));
  return html`<div class="heading">
      <h1>Runs</h1>
      <input key=${workflow} name="workflow" aria-label="Workflow" placeholder="A workflow's name" defaultValue=${workflow} onChange=${filter} />
      <select name="state" aria-label="State" value=${state ?? ""} onChange=${filter}>
        <option value="">Any state</option>
        ${STATES.map((it) => html`<option>${it}</option>`)}
      </select>
    </div>
    ${loaded(live, (page) => [table(page.items, COLUMNS, "No runs match.", (run) => run.id), pager(page.next)])}`;
}
