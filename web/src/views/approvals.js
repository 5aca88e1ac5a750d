import { pairs, text, took } from "../format.js";
import { html, lines, runLink, taskLink, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { paged } from "../parts/table.js";
import { answers, question } from "./run/approval.js";

export default function Approvals() {
  useTitle("Approvals");
  const mayRun = useMay("runner");
  /** @type {import("../parts/table.js").Layout<Approval>} */
  const layout = {
    columns: {
      Task: (it) => lines(taskLink(it.run, it.task), workflowLink(it.workflow)),
      Run: (it) => lines([runLink(it.run), " for ", when(it.time)], html`<span class="clamp">${pairs(it.params)}</span>`),
      Question: (it) => text(question(it)),
      "Waiting for": (it) => html`<span class="nowrap">${took(it.since)}</span>`,
      Answer: (it) => mayRun && answers(it),
    },
    id: (it) => it.run + it.task,
    ifEmpty: "Nothing waits for approval.",
    ifGone: "No longer waiting",
  };
  return [html`<h1>Approvals</h1>`, paged(["approvals"], layout)];
}
