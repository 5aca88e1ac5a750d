import { get, url } from "../api.js";
import { text, took } from "../format.js";
import { useLive } from "../live.js";
import { html, loaded, pager, table, useMayOperate, useTitle, workflowLink } from "../parts.js";
import { here } from "../place.js";
import { verdicts } from "./actions.js";

export function Approvals() {
  useTitle("Approvals");
  const cursor = here().query.get("cursor");
  /** @type {{data?: Page<Approval>}} */
  const live = useLive((signal) => get(["approvals"], { cursor }, signal), [cursor]);
  /** @type {Record<string, (item: Approval) => View>} */
  const columns = {
    Workflow: (it) => workflowLink(it.workflow),
    Task: (it) => html`<a href=${url(["runs", it.run], { task: it.task })}>${text(it.task)}</a>`,
    Question: (it) => text(it.reason.replace(/^waiting for approval([:;] )?/, "")),
    "Waiting for": (it) => html`<span class="nowrap">${took(it.since)}</span>`,
    ...(useMayOperate() && { Answer: (it) => html`<span class="row">${verdicts(it.run, it.task, it)}</span>` }),
  };
  return html`<h1>Approvals</h1>
    ${loaded(live, (page) => [table(page.items, columns, "Nothing waits for approval.", (it) => it.run + it.task), pager(page.next)])}`;
}
