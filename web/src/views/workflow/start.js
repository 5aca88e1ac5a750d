// The forms that start a run and a backfill.

import { useState } from "preact/hooks";

import { ask, idempotencyKey, post, url } from "../../api.js";
import { count } from "../../format.js";
import { html, loaded, notice } from "../../parts/basics.js";
import { Form, checkbox, field, showDialog, typed, typedList } from "../../parts/form.js";
import { PRIORITY, filledIn, paramField } from "../../parts/params.js";
import { go } from "../../place.js";
import { useVersion } from "./source.js";

const INSTANTS_SHOWN = 200;

/**
 * It keeps the params of the version that it has opened with.
 * @param {{workflow: Workflow, label: string, submit: (body: object, fields: FormData) => Promise<unknown>, children: View}} props
 */
function WithParams({ workflow: { name, version }, label, submit, children }) {
  const [opened] = useState(version);
  return loaded(useVersion(name, opened), ({ params = [] }) => {
    const send = (/** @type {FormData} */ fields) => submit({ params: filledIn(params, fields), priority: typed(fields, "priority") }, fields);
    return html`<div class="card narrow">
      <${Form} submit=${send}>
        ${params.length > 0 && html`<p class="dim">A param that is left empty takes its default.</p>`} ${params.map(paramField)} ${children}
        ${field("Priority", "priority", PRIORITY)}
        <button class="primary">${label}</button>
        ${version !== opened && notice("waiting", `Version ${version} has been applied meanwhile, and is the one that runs. These are the params of version ${opened}.`)}
      <//>
    </div>`;
  });
}

/** @param {{workflow: Workflow}} props */
export function Start({ workflow }) {
  const [key] = useState(idempotencyKey);
  const submit = async (/** @type {object} */ body, /** @type {FormData} */ fields) => {
    const time = typed(fields, "time");
    const run = await post(["workflows", workflow.name, "runs"], { ...body, time: time && new Date(time).toISOString(), skip: typedList(fields, "skip") }, key);
    go(url(["runs", run.id]));
  };
  return html`<${WithParams} workflow=${workflow} label="Start run" submit=${submit}>
    ${field("Logical time", "time", { type: "datetime-local", hint: `In ${Intl.DateTimeFormat().resolvedOptions().timeZone}. Now, if left empty.` })}
    ${field("Tasks to skip", "skip", { hint: "Between commas." })}
  <//>`;
}

/** @param {{workflow: Workflow}} props */
export function NewBackfill({ workflow }) {
  const path = ["workflows", workflow.name, "backfills"];
  const preview = async (/** @type {object} */ common, /** @type {FormData} */ fields) => {
    const [from, to, cron, which] = ["from", "to", "cron", "which"].map((name) => typed(fields, name));
    const body = { ...common, from, to, cron, which, limit: Number(fields.get("limit")), newest_first: fields.has("newest_first") };
    /** @type {{times: string[], total: number, timezone: string}} */
    const { times, total, timezone } = await ask(path, { body: { ...body, dry_run: true } });
    const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "short", timeZone: timezone });
    showDialog({
      label: "Start backfill",
      body: html`<p>${times.length.toLocaleString()} of ${count(total, "instant")} would get a run. They are in ${timezone}.</p>
        <ul class="choices" tabindex="0">
          ${times.slice(0, INSTANTS_SHOWN).map((it) => html`<li>${clock.format(new Date(it))}</li>`)}
          ${times.length > INSTANTS_SHOWN && html`<li>and ${times.length - INSTANTS_SHOWN} more</li>`}
        </ul>`,
      submit: times.length ? () => post(path, body).then(() => go(url(["backfills"]))) : undefined,
    });
  };
  return html`<${WithParams} workflow=${workflow} label="Preview" submit=${preview}>
    ${field("From", "from", { type: "date", required: true, hint: "On the workflow's clock." })}
    ${field("To", "to", { type: "date", hint: "With that day. Now, if left empty." })}
    ${field("Instants", "cron", { placeholder: "0 2 * * *", hint: "By default those of its schedule, or else each midnight." })}
    ${field("Which", "which", { choices: ["missing", "failed", "unfinished", "all"], hint: "Those without a run, those whose runs failed, both, or all." })}
    ${field("Runs at once", "limit", { type: "number", min: 1, value: 1, required: true })} ${checkbox("Newest first", "newest_first")}
  <//>`;
}
