import { get, url } from "../api.js";
import { text, time, took } from "../format.js";
import { useLive } from "../live.js";
import { html, loaded, pager, runBadges, square, table, useTitle, when, workflowLink } from "../parts.js";
import { go, here } from "../place.js";

/** @param {Schedule | null} schedule */
export function nextFire(schedule) {
  if (!schedule) return null;
  const { cron, timezone, enabled, next, error } = schedule;
  const state = error ? `Failing: ${text(error)}` : next.length ? when(next[0]) : enabled ? "Ended" : "Off";
  return html`<span>${state}<small><code>${text(cron)}</code> in ${timezone}</small></span>`;
}

/** @type {Record<string, (item: Overview) => View>} */
const COLUMNS = {
  Workflow: ({ workflow }) => html`<span>${workflowLink(workflow.name)}<small>${text(workflow.description ?? "")}</small></span>`,
  "Recent runs": ({ recent }) =>
    recent.length > 0 &&
    html`<span class="squares">${recent.toReversed().map((run) => square(run.state, url(["runs", run.id]), time(run.created_at)))}</span>`,
  "Last run": ({ recent: [last] }) => last && html`<span>${runBadges(last)}<small>${took(last.created_at)} ago</small></span>`,
  "Next run": ({ schedule }) => nextFire(schedule),
};

export function Workflows() {
  useTitle("Workflows");
  const { search, cursor } = Object.fromEntries(here().query);
  /** @type {{data?: Page<Overview>}} */
  const live = useLive((signal) => get(["overview"], { search, cursor }, signal), [search, cursor], 3000);
  const type = (/** @type {{currentTarget: HTMLInputElement}} */ event) =>
    go(url(["workflows"], { search: event.currentTarget.value }), true);
  const none = search ? "No workflow here has that in its name." : html`No workflows yet. Store one with <code>porpoise apply FILE</code>.`;
  return html`<div class="heading">
      <h1>Workflows</h1>
      <input type="search" aria-label="Find a workflow" placeholder="Find a workflow" value=${search ?? ""} onInput=${type} />
    </div>
    ${loaded(live, (page) => [table(page.items, COLUMNS, none, (it) => it.workflow.name), pager(page.next)])}`;
}
