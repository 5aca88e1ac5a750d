// One workflow: its grid, source, deliveries and start form.

import { get, url } from "../api.js";
import { count, text } from "../format.js";
import { useLive } from "../live.js";
import { badge, facts, html, loaded, pager, runLink, table, tabs, useMayOperate, useTitle, when } from "../parts.js";
import { here, hereWith } from "../place.js";
import { Grid } from "./grid.js";
import { Start } from "./start.js";
import { nextFire } from "./workflows.js";

/** @param {{name: string}} props */
export function WorkflowPage({ name }) {
  useTitle(name);
  const views = { grid: Grid, source: Source, deliveries: Deliveries, ...(useMayOperate() && { start: Start }) };
  const [tab, Chosen] = Object.entries(views).find(([tab]) => tab === here().query.get("tab")) ?? ["grid", Grid];
  /** @type {{data?: Overview}} */
  const live = useLive((signal) => get(["workflows", name, "overview"], {}, signal), [name], 5000);
  return html`<div class="heading">
      <h1>${text(name)}</h1>
      <a class="button" href=${url(["runs"], { workflow: name })}>All its runs</a>
    </div>
    ${loaded(live, ({ workflow, schedule }) => [
      workflow.description && html`<p>${text(workflow.description)}</p>`,
      facts([
        ["Version", `${workflow.version}, with ${count(workflow.task_count, "task")}`],
        ["Applied", [when(workflow.created_at), ` by ${text(workflow.created_by)}`]],
        ["Next run", nextFire(schedule)],
      ]),
      tabs("tab", Object.keys(views), tab),
      html`<${Chosen} workflow=${workflow} query=${location.search} />`,
    ])}`;
}

/** A version never changes, so it is read once. @param {string} name @param {number} version @returns {{data?: Workflow}} */
export function useVersion(name, version) {
  return useLive(async (signal, known) => known ?? get(["workflows", name], { version }, signal), [name, version]);
}

/** @param {{workflow: Workflow}} props */
function Source({ workflow }) {
  const version = Number(here().query.get("version")) || workflow.version;
  const step = (/** @type {number} */ to, /** @type {string} */ label) =>
    to >= 1 && to <= workflow.version && html`<a class="button" href=${hereWith({ version: to })}>${label}</a>`;
  return html`<p class="row">
      <strong>Version ${version} of ${workflow.version}</strong> ${step(version - 1, "Older")} ${step(version + 1, "Newer")}
    </p>
    ${loaded(useVersion(workflow.name, version), ({ source, created_at, created_by }) => [
      html`<pre class="source" tabindex="0">${text(source)}</pre>`,
      html`<p class="dim">Applied ${when(created_at)} by ${text(created_by)}</p>`,
    ])}`;
}

/** @type {Record<string, string>} */
const LOOKS = { started: "succeeded", refused: "failed", failed: "failed" };

/** @param {{workflow: Workflow}} props */
function Deliveries({ workflow: { name } }) {
  const cursor = here().query.get("cursor");
  /** @type {{data?: Page<Delivery>}} */
  const live = useLive((signal) => get(["workflows", name, "deliveries"], { cursor }, signal), [name, cursor]);
  /** @type {Record<string, (item: Delivery) => View>} */
  const columns = {
    Time: (it) => when(it.at),
    Outcome: (it) => badge(LOOKS[it.outcome] ?? "skipped", it.outcome),
    Event: (it) => html`<span>${text(it.event ?? "")}<small>${text(it.id ?? "")}</small></span>`,
    Run: (it) => it.run && runLink(it.run),
    Reason: (it) => text(it.reason ?? ""),
  };
  return loaded(live, (page) => [table(page.items, columns, "No webhook has been delivered to it."), pager(page.next)]);
}
