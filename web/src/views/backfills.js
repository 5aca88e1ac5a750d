import { post, url } from "../api.js";
import { text } from "../format.js";
import { badge, html, lines, meter, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { asking } from "../parts/form.js";
import { paged } from "../parts/table.js";

/** @param {Backfill} it */
function counts({ running, succeeded, failed, cancelled, passed_over }) {
  const all = Object.entries({ running, succeeded, failed, cancelled, "passed over": passed_over });
  return all.filter(([, number]) => number).map(([name, number]) => `${number} ${name}`).join(", ");
}

/** @param {Backfill} it */
function cancel({ id, workflow }) {
  const body = html`<p>It starts no more runs, and those that are under way are cancelled.</p>`;
  return asking("Cancel", { title: `Cancel the backfill of ${workflow}`, look: "danger", body, submit: () => post(["backfills", id, "cancel"]) });
}

export default function Backfills() {
  useTitle("Backfills");
  const mayRun = useMay("runner");
  /** @type {import("../parts/table.js").Layout<Backfill>} */
  const layout = {
    columns: {
      Workflow: (it) => lines(workflowLink(it.workflow), [when(it.created_at), ` by ${text(it.created_by)}`]),
      Instants: (it) => lines(when(it.first), ["to ", when(it.last)]),
      State: (it) => lines(badge(it.state), text(it.reason ?? "")),
      Progress: (it) => lines(meter(it.total - it.remaining - it.running, it.total), counts(it)),
      Runs: (it) =>
        html`<span class="row">
          <a href=${url(["runs"], { workflow: it.workflow, trigger: "backfill", since: it.created_at })}>Its runs</a>${mayRun && it.state === "running" && cancel(it)}
        </span>`,
    },
    id: (it) => it.id,
    ifEmpty: "There are none. A workflow's page starts one.",
    isNewestFirst: true,
  };
  return [html`<h1>Backfills</h1>`, paged(["backfills"], layout)];
}
