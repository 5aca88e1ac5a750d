// Answering an approval.

import { post } from "../../api.js";
import { count, short, text } from "../../format.js";
import { facts, html, values, when } from "../../parts/basics.js";
import { asking, field, typed } from "../../parts/form.js";
import { filledIn, paramField } from "../../parts/params.js";

/** @typedef {Pick<Run, "id" | "workflow" | "time" | "started_by" | "params">} Subject The run that is asked about. */

/** @param {Approval} approval */
export function answers(approval) {
  return html`<span class="row">${verdicts({ ...approval, id: approval.run }, approval.task, question(approval), approval)}</span>`;
}

/** @param {{reason: string | null}} task */
export function question({ reason }) {
  return (reason ?? "").replace(/^waiting for approval[:;] /, "");
}

/** @param {Me} me @param {Quorum} quorum */
export function mayAnswer({ name, groups = [] }, { approvers = [], excluded = [], approved_by = [] }) {
  const isNamed = !approvers.length || [name, ...groups.map((group) => `group:${group}`)].some((it) => approvers.includes(it));
  return isNamed && !excluded.includes(name) && !approved_by.includes(name);
}

/** A dialog keeps the values that it has opened with, so what is sent is what was read. @param {Subject} run @param {string} task @param {string} message @param {Quorum} [quorum] */
export function verdicts(run, task, message, quorum) {
  const { inputs = [], approved_by = [], missing = 1, values: standing = {} } = quorum ?? {};
  const isAgreed = Object.keys(standing).length > 0;
  const subject = [
    html`<p class="reason"><strong>${text(message)}</strong></p>`,
    facts([["Workflow", text(run.workflow)], ["Run", html`<code>${short(run.id)}</code>`], ["For", when(run.time)], ["Started by", text(run.started_by)]]),
    Object.keys(run.params).length > 0 && values(run.params),
  ];
  const answer = (/** @type {string} */ verb, /** @type {FormData} */ fields, /** @type {object} */ more) =>
    post(["runs", run.id, "tasks", task, verb], { comment: typed(fields, "comment"), ...more });
  const comment = field("Comment", "comment", { maxlength: 1000 });
  return [
    asking("Approve", {
      title: `Approve ${task}`,
      look: "primary",
      body: [
        subject,
        isAgreed ? [html`<p>You approve the same values as ${text(approved_by.join(", "))}:</p>`, values(standing)] : inputs.map(paramField),
        missing > 1 && html`<p>It then waits for ${count(missing - 1, "more approval")}.</p>`,
        comment,
      ],
      submit: (fields) => answer("approve", fields, { inputs: isAgreed ? standing : filledIn(inputs, fields) }),
    }),
    asking("Reject", { title: `Reject ${task}`, look: "danger", body: [subject, comment], submit: (fields) => answer("reject", fields, {}) }),
  ];
}
