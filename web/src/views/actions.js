// The buttons that change a run. Each asks first.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { parse, post } from "../api.js";
import { count, hasEnded, text } from "../format.js";
import { useLive } from "../live.js";
import { Form, html, loaded, values } from "../parts.js";
import { field, filledIn } from "./start.js";

const NAMED = 30;

/** @param {{label: string, look?: string, submit: (fields: FormData) => Promise<unknown>, children: View}} props */
function Ask({ label, look, submit, children }) {
  const [isOpen, setOpen] = useState(false);
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), [isOpen]);
  const close = () => dialog.current?.close();
  return html`<button class=${look} onClick=${() => setOpen(true)}>${label}</button>
    ${isOpen &&
    html`<dialog ref=${dialog} aria-label=${label} onClose=${() => setOpen(false)}>
      <${Form} submit=${(/** @type {FormData} */ fields) => submit(fields).then(close)}>
        <h2>${label}</h2>
        ${children}
        <p class="row"><button class=${look ?? "primary"}>${label}</button><button type="button" onClick=${close}>Back</button></p>
      <//>
    </dialog>`}`;
}

/** What a retry or a mark would run again. @param {{path: string[], body: object}} props */
function Preview({ path, body }) {
  /** @type {{data?: {again: string[]}}} */
  const live = useLive(async (_, known) => known ?? post(path, { ...body, dry_run: true }), [path, body], 60_000);
  return loaded(live, ({ again }) => {
    const more = again.length > NAMED ? `, and ${again.length - NAMED} more` : "";
    return again.length > 0 && html`<p>${count(again.length, "task")} will be decided again: ${text(again.slice(0, NAMED).join(", "))}${more}.</p>`;
  });
}

/** @param {{run: Run, from: string[]}} props */
function Retry({ run, from }) {
  const [latest, setLatest] = useState(false);
  const [path, body] = [["runs", run.id, "retry"], { from, latest }];
  return html`<${Ask} label=${from.length ? "Retry from here" : "Retry"} look=${from.length ? undefined : "primary"} submit=${() => post(path, body)}>
    <${Preview} path=${path} body=${body} />
    <label class="check">
      <input type="checkbox" checked=${latest} onChange=${() => setLatest(!latest)} />
      Use the workflow's latest version, in place of version ${run.version}
    </label>
  <//>`;
}

/**
 * @param {string} label @param {string | undefined} look @param {string[]} path @param {View} explanation
 * @param {(fields: FormData) => object} [more] The rest of the request.
 */
function withComment(label, look, path, explanation, more) {
  const submit = async (/** @type {FormData} */ fields) => post(path, { comment: fields.get("comment"), ...more?.(fields) });
  return html`<${Ask} key=${label} label=${label} look=${look} submit=${submit}>
    ${explanation}<label>Comment <input name="comment" maxlength="1000" /></label>
  <//>`;
}

/** It keeps the values that it opened with, so that what is sent is what was read. @param {{quorum: Quorum}} props */
function Inputs({ quorum }) {
  const [{ inputs, approved_by, values: standing }] = useState(quorum);
  if (!Object.keys(standing).length) return inputs.map(field);
  return html`<p>You approve the same values as ${text(approved_by.join(", "))}:</p>
    ${values(standing)}<input type="hidden" name="standing" value=${JSON.stringify(standing)} />`;
}

/** @param {string} run @param {string} task @param {Quorum} [quorum] */
export function verdicts(run, task, quorum) {
  const path = ["runs", run, "tasks", task];
  const others = (quorum?.missing ?? 1) - 1;
  const effect = others > 0 ? `then waits for ${count(others, "more approval")}` : "succeeds, and the run goes on";
  const explanation = html`<p>${text(task)} ${effect}.</p>${quorum && html`<${Inputs} quorum=${quorum} />`}`;
  const inputs = (/** @type {FormData} */ fields) => ({
    inputs: fields.has("standing") ? parse(String(fields.get("standing"))) : filledIn(quorum?.inputs ?? [], fields),
  });
  return [
    withComment("Approve", "primary", [...path, "approve"], explanation, inputs),
    withComment("Reject", "danger", [...path, "reject"], html`<p>${text(task)} fails.</p>`),
  ];
}

/** @param {Run} run */
export function runActions(run) {
  if (hasEnded(run.state)) return run.state !== "succeeded" && html`<${Retry} run=${run} from=${[]} />`;
  const ask = (/** @type {string} */ label, /** @type {string} */ verb, /** @type {string} */ effect) =>
    html`<${Ask} key=${verb} label=${label} look=${verb === "cancel" ? "danger" : undefined} submit=${() => post(["runs", run.id, verb])}><p>${effect}</p><//>`;
  return [
    run.state === "paused"
      ? ask("Resume", "resume", "Its tasks start again.")
      : ask("Pause", "pause", "Tasks that are running go on, and no other starts until it is resumed."),
    ask("Cancel run", "cancel", "Tasks that are running are killed, and no other starts."),
  ];
}

/** @param {Run} run @param {Task} task */
export function taskActions(run, task) {
  const path = ["runs", run.id, "tasks", task.name, "mark"];
  const mark = withComment("Mark as succeeded", undefined, path, html`<p>${text(task.name)} counts as a success without running.</p><${Preview} path=${path} body=${{}} />`);
  if (!hasEnded(run.state)) {
    if (task.type === "approval" && task.state === "waiting") return verdicts(run.id, task.name, task.approval);
    return ["waiting", "queued"].includes(task.state) && !task.child_run && mark;
  }
  return [
    !task.name.includes("[") && html`<${Retry} run=${run} from=${[task.name]} />`,
    ["failed", "cancelled"].includes(task.state) && !task.name.startsWith("handlers[") && !task.approval && mark,
  ];
}
