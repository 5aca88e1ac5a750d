// The form that starts a run.

import { useMemo } from "preact/hooks";

import { parse, post, url } from "../api.js";
import { text } from "../format.js";
import { Form, html, loaded } from "../parts.js";
import { go } from "../place.js";
import { useVersion } from "./workflow.js";

const PRIORITIES = ["highest", "high", "medium", "low", "lowest"];

/** @param {Param} param */
function choices(param) {
  return param.enum ?? (param.type === "boolean" ? [true, false] : null);
}

/** @param {Param} param */
export function field(param) {
  const [name, usual] = [`param ${param.name}`, param.default == null ? "" : text(param.default)];
  const options = choices(param)?.map((choice) => html`<option value=${JSON.stringify(choice)}>${text(choice)}</option>`);
  return html`<label>
    <span>${param.name} <span class="dim">${param.type}${param.required && ", required"}</span></span>
    ${options
      ? html`<select name=${name} required=${param.required}><option value="">${usual && `Default: ${usual}`}</option>${options}</select>`
      : html`<input name=${name} placeholder=${usual} required=${param.required} />`}
    ${param.description && html`<small>${text(param.description)}</small>`}
  </label>`;
}

/** As on the command line: text for a string, and otherwise JSON. @param {Param} param @param {string} typed */
function value(param, typed) {
  if (param.type === "string" && !choices(param)) return typed;
  try {
    return parse(typed);
  } catch (cause) {
    if (param.type === "any") return typed;
    throw new Error(`${param.name} is of type ${param.type}, and ${typed} is not JSON of that type`, { cause });
  }
}

/** The values of the fields that are not empty. @param {Param[]} params @param {FormData} fields */
export function filledIn(params, fields) {
  const typed = (/** @type {Param} */ param) => String(fields.get(`param ${param.name}`));
  return Object.fromEntries(params.filter((param) => typed(param) !== "").map((param) => [param.name, value(param, typed(param))]));
}

/** @param {{workflow: Workflow}} props */
export function Start({ workflow: { name, version } }) {
  // A second press after a lost answer gets the first run.
  const key = useMemo(() => crypto.getRandomValues(new Uint32Array(4)).join("-"), []);
  return loaded(useVersion(name, version), ({ params = [] }) => {
    const submit = async (/** @type {FormData} */ fields) => {
      const read = (/** @type {string} */ name) => String(fields.get(name));
      const body = {
        params: filledIn(params, fields),
        priority: read("priority") || undefined,
        time: read("time") ? new Date(read("time")).toISOString() : undefined,
      };
      go(url(["runs", (await post(["workflows", name, "runs"], body, { "idempotency-key": key })).id]));
    };
    return html`<div class="card narrow">
      <${Form} submit=${submit}>
        ${params.length > 0 && html`<p class="dim">A param that is left empty takes its default.</p>`} ${params.map(field)}
        <label>
          Priority
          <select name="priority"><option value="">The workflow's</option>${PRIORITIES.map((it) => html`<option>${it}</option>`)}</select>
        </label>
        <label>Logical time <input name="time" type="datetime-local" /><small>On this browser's clock. Now, if left empty.</small></label>
        <button class="primary">Start run</button>
      <//>
    </div>`;
  });
}
