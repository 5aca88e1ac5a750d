// One workflow: its facts, and a tab for each thing that can be seen or done.

import { absent, change, get, url } from "../api.js";
import { count, text } from "../format.js";
import { useLive } from "../live.js";
import { badge, facts, html, lines, loaded, notice, runLink, tabs, updated, useMay, useTitle, values, when } from "../parts/basics.js";
import { asking } from "../parts/form.js";
import { mappingField, typedMapping } from "../parts/params.js";
import { paged, table } from "../parts/table.js";
import { here } from "../place.js";
import { nextFire, scheduleSwitch } from "./schedules.js";
import { Durations } from "./workflow/durations.js";
import { Grid } from "./workflow/grid.js";
import { Source } from "./workflow/source.js";
import { NewBackfill, Start } from "./workflow/start.js";

/** @typedef {{overview: Overview | null, trigger: {reason: string} | null}} Loaded */

/** @param {string} name @param {AbortSignal} signal @param {Loaded} [earlier] @returns {Promise<Loaded>} */
async function load(name, signal, earlier) {
  const read = (/** @type {string} */ part) => get(["workflows", name, part], {}, signal).catch(absent);
  const [overview, first] = await Promise.all([read("overview"), !earlier && read("trigger")]);
  if (!earlier) return { overview, trigger: first };
  const hasNone = !earlier.trigger && earlier.overview?.workflow.version === overview?.workflow.version;
  return { overview, trigger: hasNone ? null : await read("trigger") };
}

/** @param {{name: string}} props */
export default function WorkflowPage({ name }) {
  useTitle(name);
  const live = useLive((signal, /** @type {Loaded | undefined} */ earlier) => load(name, signal, earlier), [name]);
  const [{ workflow, schedule } = {}, mayRun, mayOperate] = [live.data?.overview ?? undefined, useMay("runner"), useMay("operator")];
  const views = {
    ...{ grid: Grid, durations: Durations, source: Source },
    ...(schedule && { schedule: Instants }),
    ...(workflow && { state: State, deliveries: Deliveries }),
    ...(workflow && mayRun && { start: Start, backfill: NewBackfill }),
  };
  const wanted = here().query.get("tab") ?? "grid";
  const [tab, Chosen] = Object.entries(views).find(([tab]) => tab === wanted) ?? ["grid", Grid];
  // These need nothing of the workflow, so they load beside it.
  const isMounted = live.data || ["grid", "durations"].includes(wanted);
  const remove = asking("Delete", {
    title: `Delete ${name}`,
    look: "danger",
    body: html`<p>No run can start any more, and its state is lost. Runs that have started go on, and a rollback brings the workflow back.</p>`,
    submit: () => change("DELETE", ["workflows", name]),
  });
  return html`<div class="heading">
      <h1>${text(name)}</h1>
      <a class="button" href=${url(["runs"], { workflow: name })}>All its runs</a>
      ${mayOperate && workflow && [schedule && scheduleSwitch(schedule), html`<a class="button" href=${url(["editor", name])}>Edit</a>`, remove]}
    </div>
    ${loaded(live, ({ trigger }) => [
      workflow ? summary(workflow, schedule ?? null, trigger?.reason) : notice("waiting", "There is no such workflow. If it has been deleted, these are its runs and versions."),
      tabs("tab", Object.keys(views), tab),
    ])}
    <div hidden=${!live.data}>${isMounted && html`<${Chosen} key=${tab} name=${name} workflow=${workflow} query=${location.search} />`}</div>`;
}

/** @param {Workflow} workflow @param {Schedule | null} schedule @param {string} [trigger] */
function summary(workflow, schedule, trigger) {
  return html`<div>
    ${workflow.description && html`<p>${text(workflow.description)}</p>`}
    ${facts([
      ["Version", `${workflow.version}, with ${count(workflow.task_count, "task")}`],
      ["Applied", [when(workflow.created_at), ` by ${text(workflow.created_by)}`]],
      ["Tags", workflow.tags.length > 0 && text(workflow.tags.join(", "))],
      ["Next run", nextFire(schedule)],
      ["Assets", trigger && html`<a href=${url(["assets"])}>${text(trigger)}</a>`],
    ])}
  </div>`;
}

/** @param {{name: string}} props */
function Instants({ name }) {
  /** @type {{data?: Schedule}} */
  const live = useLive((signal) => get(["workflows", name, "schedule"], { count: 10 }, signal), [name]);
  /** @type {import("../parts/table.js").Layout<Schedule["skipped"][number]>} */
  const layout = { columns: { From: (it) => when(it.first), To: (it) => when(it.last), Reason: (it) => text(it.reason) }, id: (it) => it.first, ifEmpty: "None." };
  return loaded(live, ({ next, skipped }) => html`<h2>Next instants</h2>
    ${next.length ? html`<ul class="plain">${next.map((it) => html`<li>${when(it)}</li>`)}</ul>` : html`<p class="empty">None.</p>`}
    <h2>Instants that got no run</h2>
    ${table(skipped, layout)}`);
}

/** @param {{name: string}} props */
function State({ name }) {
  const [path, mayOperate] = [["workflows", name, "state"], useMay("operator")];
  /** @type {{data?: {values: Record<string, unknown>, run?: string, updated_at?: string, updated_by?: string}}} */
  const live = useLive((signal) => get(path, {}, signal), path);
  const set = asking("Set", {
    title: `Set the state of ${name}`,
    body: mappingField("Values", "values", "As JSON. A null removes a key, and those that are not named stay."),
    submit: (fields) => change("PATCH", path, { body: { values: typedMapping(fields, "values") } }),
  });
  return loaded(live, (state) => html`<div class="card stack">
    ${Object.keys(state.values).length ? [values(state.values), facts([["Saved", updated(state)], ["Run", state.run && runLink(state.run)]])] : html`<p class="dim">It keeps nothing between its runs.</p>`}
    ${mayOperate && set}
  </div>`);
}

/** @type {Record<string, string>} */
const LOOKS = { started: "succeeded", refused: "failed", failed: "failed" };

/** @type {import("../parts/table.js").Layout<Delivery>} */
const DELIVERIES = {
  columns: {
    Time: (it) => when(it.at),
    Outcome: (it) => badge(LOOKS[it.outcome] ?? "skipped", it.outcome),
    Event: (it) => lines(text(it.event ?? ""), text(it.id ?? "")),
    Run: (it) => it.run && runLink(it.run),
    Reason: (it) => text(it.reason ?? ""),
  },
  id: (it) => JSON.stringify(it),
  ifEmpty: "No webhook has been delivered to it.",
  isNewestFirst: true,
};

/** @param {{name: string}} props */
function Deliveries({ name }) {
  return paged(["workflows", name, "deliveries"], DELIVERIES);
}
