// Tokens, grants and projects.

import { change, post, project } from "../../api.js";
import { text } from "../../format.js";
import { ROLES, html, lines, when } from "../../parts/basics.js";
import { field, showDialog, typed, typedList } from "../../parts/form.js";
import { named } from "./values.js";

/** @type {Kind<Token>} */
export const tokens = {
  noun: "a token",
  role: "admin",
  layout: {
    columns: {
      Name: (it) => text(it.name),
      Role: (it) => lines(it.role, `in ${text(it.projects?.join(", ") || (it.role === "admin" ? "*" : "default")).replace("*", "all projects")}`),
      "Last used": (it) => it.last_used_at && when(it.last_used_at),
      Expires: (it) => (it.expires_at ? when(it.expires_at) : "Never"),
    },
    id: (it) => it.name,
    ifEmpty: "No tokens.",
  },
  consequence: "Whoever has it is refused from now on.",
  fields: () => [
    field("Role", "role", { choices: [...ROLES, "worker"] }),
    field("Projects", "projects", { value: project(), required: true, hint: "Between commas, or * for all." }),
    field("Worker groups", "groups", { hint: "Only for a worker." }),
    field("Expires in", "expires_in", { placeholder: "90d", hint: "Never, if left empty." }),
  ],
  async create(fields) {
    const [name, role, expires_in] = ["name", "role", "expires_in"].map((name) => typed(fields, name));
    const { token } = await post(["tokens"], { name, role, expires_in, projects: typedList(fields, "projects"), groups: typedList(fields, "groups") });
    showDialog({ label: `The token ${name}`, body: html`<p>Copy it now. It is never shown again.</p><p class="card code secret">${token}</p>` });
  },
};

/** @type {Kind<Grant>} */
export const grants = {
  noun: "a grant",
  role: "admin",
  layout: {
    columns: { To: (it) => lines(text(it.user ?? it.group), it.user ? "person" : "group"), Role: (it) => it.role, Granted: (it) => lines(when(it.created_at), `by ${text(it.created_by)}`) },
    id: (it) => it.user ?? `the group ${it.group}`,
    ifEmpty: "Nobody has been granted a role in this project.",
  },
  consequence: "They lose that role in this project.",
  fields: () => [field("To a", "kind", { choices: ["user", "group"] }), field("Name", "name", { required: true }), field("Role", "role", { choices: ROLES })],
  create: (fields) => change("PUT", ["grants"], { body: { role: fields.get("role"), [String(fields.get("kind"))]: fields.get("name") } }),
  remove: ({ user, group }) => change("DELETE", ["grants"], { query: { user, group } }),
};

/** @type {Kind<Project>} */
export const projects = {
  noun: "a project",
  role: "install",
  layout: named("projects", {
    Tasks: (it) => lines(`${it.running} running, ${it.queued} queued`, it.limit != null && `at most ${it.limit} at once`),
    Weight: (it) => it.weight,
    "Claimed groups": (it) => text(it.groups.join(", ")),
  }),
  consequence: "It must be empty.",
  fields: (item) => [
    field("Weight", "weight", { type: "number", min: 1, required: true, value: item?.weight ?? 1 }),
    field("Tasks at once", "limit", { type: "number", min: 0, value: item?.limit, hint: "No limit, if left empty." }),
    field("Claimed groups", "groups", { value: item?.groups.join(", "), hint: "Between commas." }),
  ],
  body: (fields) => ({ weight: Number(fields.get("weight")), limit: typed(fields, "limit") && Number(fields.get("limit")), groups: typedList(fields, "groups") }),
};
