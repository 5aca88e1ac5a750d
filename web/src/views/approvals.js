import { pairs, text, took } from "../format.js";
import { useLive } from "../live.js";
import { html, lines, loaded, pager, runLink, taskLink, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { table } from "../parts/table.js";
import { here } from "../place.js";
import { question, verdicts, waitingApprovals } from "./run/approval.js";

export default function Approvals() {
  useTitle("Approvals");
  const [cursor, mayRun] = [here().query.get("cursor"), useMay("runner")];
  const live = useLive((signal) => waitingApprovals({ cursor, limit: 50 }, signal), [cursor]);
  /** @type {import("../parts/table.js").Layout<Approval & {about: Run}>} */
  const layout = {
    columns: {
      Task: (it) => lines(taskLink(it.run, it.task), workflowLink(it.workflow)),
      Run: ({ about }) => lines([runLink(about.id), " for ", when(about.time)], html`<span class="clamp">${pairs(about.params)}</span>`),
      Question: (it) => text(question(it)),
      "Waiting for": (it) => html`<span class="nowrap">${took(it.since)}</span>`,
      Answer: (it) => mayRun && html`<span class="row">${verdicts(it.about, it.task, question(it), it)}</span>`,
    },
    id: (it) => it.run + it.task,
    ifEmpty: "Nothing waits for approval.",
    ifGone: "No longer waiting",
  };
  return html`<h1>Approvals</h1>
    ${loaded(live, (page) => [table(page.items, layout), pager(page.next)])}`;
}
