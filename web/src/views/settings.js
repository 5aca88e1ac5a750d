// What a project keeps besides its workflows. Each kind is a list with a form.

import { change, url } from "../api.js";
import { html, useMay, useTitle } from "../parts/basics.js";
import { asking, field } from "../parts/form.js";
import { paged } from "../parts/table.js";
import { grants, projects, tokens } from "./settings/access.js";
import { alerts, channels } from "./settings/alerts.js";
import { calendars, pools, secrets, vars } from "./settings/values.js";

/** @type {Record<string, Kind<any>>} */
const KINDS = { secrets, vars, pools, calendars, alerts, channels, tokens, grants, projects };

/** @template {{name: string}} T @param {{path: string, kind: Kind<T>}} props */
function Managed({ path, kind: { noun, role, layout, fields, body, create, remove, consequence } }) {
  const mayChange = useMay(role);
  const save = (/** @type {string} */ name, /** @type {FormData} */ given) => change("PUT", [path, name], { body: body?.(given) });
  const add = asking(`Add ${noun}`, {
    look: "primary",
    body: [!remove && field("Name", "name", { required: true, hint: body && "One that has this name is replaced." }), fields()],
    submit: create ?? ((given) => save(String(given.get("name")), given)),
  });
  const actions = (/** @type {T} */ item) => {
    const [name, verb] = [layout.id(item), create ? "Revoke" : "Delete"];
    return html`<span class="row">
      ${mayChange && body && asking("Change", { title: `Change ${name}`, body: fields(item), submit: (given) => save(name, given) })}
      ${mayChange && asking(verb, { title: `${verb} ${name}`, look: "danger", body: html`<p>${consequence}</p>`, submit: () => remove?.(item) ?? change("DELETE", [path, name]) })}
    </span>`;
  };
  return [mayChange && html`<p>${add}</p>`, paged([path], { ...layout, columns: { ...layout.columns, ...(mayChange && { Actions: actions }) } })];
}

/** @param {{name?: string}} props */
export default function Settings({ name = "secrets" }) {
  useTitle("Settings");
  const isAdmin = useMay("admin");
  const names = Object.keys(KINDS).filter((it) => isAdmin || !KINDS[it].create);
  const chosen = names.includes(name) ? name : names[0];
  return html`<h1>Settings</h1>
    <nav class="tabs" aria-label="Settings">${names.map((it) => html`<a href=${url(["settings", it])} aria-current=${it === chosen ? "page" : null}>${it}</a>`)}</nav>
    <${Managed} key=${chosen} path=${chosen} kind=${KINDS[chosen]} query=${location.search} />`;
}
