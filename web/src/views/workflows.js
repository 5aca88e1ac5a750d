import { url } from "../api.js";
import { text, time, took } from "../format.js";
import { html, lines, runBadges, square, useMay, useTitle, workflowLink } from "../parts/basics.js";
import { paged } from "../parts/table.js";
import { go, here } from "../place.js";
import { nextFire } from "./schedules.js";

/** @type {Record<string, (item: Overview) => View>} */
const COLUMNS = {
  Workflow: ({ workflow }) => lines(workflowLink(workflow.name), text(workflow.description ?? "")),
  "Recent runs": ({ recent }) =>
    recent.length > 0 &&
    html`<span class="squares">${recent.toReversed().map((run) => square(run.state, url(["runs", run.id]), time(run.created_at)))}</span>`,
  "Last run": ({ recent: [last] }) => last && lines(runBadges(last), `${took(last.created_at)} ago`),
  "Next run": ({ schedule }) => nextFire(schedule),
};

export default function Workflows() {
  useTitle("Workflows");
  const search = here().query.get("search");
  const type = (/** @type {{currentTarget: HTMLInputElement}} */ event) => go(url(["workflows"], { search: event.currentTarget.value }), true);
  const ifEmpty = search ? "No workflow here has that in its name." : html`No workflows yet. Store one with <code>porpoise apply FILE</code>.`;
  return html`<div class="heading">
      <h1>Workflows</h1>
      <input type="search" aria-label="Find a workflow" placeholder="Find a workflow" value=${search ?? ""} onInput=${type} />
      ${useMay("operator") && html`<a class="button" href=${url(["editor"])}>New workflow</a>`}
    </div>
    ${paged(["overview"], { columns: COLUMNS, ifEmpty, id: (it) => it.workflow.name }, { search })}`;
}
