// Fields for params, and for other values that have a type. What is sent is what was typed.

import { text } from "../format.js";
import { Typed } from "../json.js";
import { html } from "./basics.js";
import { checkbox, field } from "./form.js";

/** @param {Param} param */
function choices(param) {
  return param.enum ?? (param.type === "boolean" ? [true, false] : null);
}

/** @param {Param} param */
export function paramField(param) {
  const { name, type, required, description } = param;
  const [key, usual] = [`value of ${name}`, param.default == null ? "" : text(param.default)];
  const label = html`<span>${name} <span class="dim">${type}${required && ", required"}</span></span>`;
  const options = choices(param)?.map((choice) => html`<option value=${JSON.stringify(choice)}>${text(choice)}</option>`);
  // An input would turn a line break into a space.
  const tag = ["integer", "number"].includes(type) ? "input" : "textarea";
  const isText = !options && ["string", "any"].includes(type);
  return html`<div class="field" key=${name}>
    <label>
      ${label}
      ${options
        ? html`<select name=${key} required=${required}><option value="">${usual && `Default: ${usual}`}</option>${options}</select>`
        : html`<${tag} name=${key} rows="1" placeholder=${usual} spellcheck=${false} />`}
    </label>
    ${description && html`<small>${text(description)}</small>`}
    ${isText && html`<span class="row">${type === "any" && checkbox("It is JSON", `json ${name}`)}${checkbox("If empty, send the empty text", `empty ${name}`)}</span>`}
  </div>`;
}

/** @param {string} name @param {string} typed @param {string} [type] */
export function typedJson(name, typed, type) {
  try {
    return new Typed(typed);
  } catch (cause) {
    throw new Error(`\`${name}\` takes JSON${type ? ` of type ${type}` : ""}, and ${typed.slice(0, 100)} is not JSON`, { cause });
  }
}

/** The values of the fields that are not empty. @param {Param[]} params @param {FormData} fields */
export function filledIn(params, fields) {
  const given = params.flatMap((param) => {
    const [{ name, type }, typed] = [param, String(fields.get(`value of ${param.name}`))];
    if (typed === "") return fields.has(`empty ${name}`) ? [[name, ""]] : [];
    const isText = !choices(param) && (type === "string" || (type === "any" && !fields.has(`json ${name}`)));
    return [[name, isText ? typed : typedJson(name, typed, type)]];
  });
  return Object.fromEntries(given);
}

/** For a mapping of any names, such as outputs. @param {string} label @param {string} name @param {string} hint @param {unknown} [value] */
export function mappingField(label, name, hint, value) {
  return field(label, name, { rows: 2, hint, placeholder: '{"name": "value"}', value: value && JSON.stringify(value, null, 2) });
}

/** @param {FormData} fields @param {string} name */
export function typedMapping(fields, name) {
  return typedJson(name, String(fields.get(name)).trim() || "{}");
}

export const PRIORITY = { choices: ["", "highest", "high", "medium", "low", "lowest"], hint: "The workflow's, if left empty." };
