// The choice of project, and what someone sees who has no role in it.

import { ANY_PROJECT, DEFAULT_PROJECT, list, project, url } from "../api.js";
import { text } from "../format.js";
import { useLive } from "../live.js";
import { ROLES, html, useTitle } from "../parts/basics.js";
import { go } from "../place.js";

const MOST_PROJECTS = 10_000;

/** The highest that they have in the chosen project, if any. @param {Me} me */
export function roleOf({ projects }) {
  return ROLES.findLast((role) => role === projects[project()] || role === projects["*"]);
}

/** Absent for someone who has only `default`. @param {{me: Me, section: string}} props */
export function ProjectChoice({ me, section }) {
  /** @type {{data?: Page<{name: string}>}} */
  const live = useLive((signal) => list(["projects"], signal, MOST_PROJECTS, ANY_PROJECT), [me.projects], 60_000);
  const names = new Set([...(live.data?.items.map((it) => it.name) ?? []), project()]);
  if (names.size === 1 && names.has(DEFAULT_PROJECT)) return null;
  const choose = (/** @type {{currentTarget: HTMLSelectElement}} */ event) => go(url([section], { project: event.currentTarget.value }));
  return html`<select aria-label="Project" onChange=${choose}>
    ${[...names].map((name) => html`<option key=${name} value=${name} selected=${name === project()}>${text(name)}</option>`)}
  </select>`;
}

/** @param {string} word */
function quoted(word) {
  return /^[\w@.:/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {{me: Me}} props */
export function NoRole({ me: { name, projects, person, groups = [] } }) {
  useTitle("No role");
  const hasOthers = Object.keys(projects).length > 0;
  const command = `porpoise grant viewer --user ${quoted(name)} --project ${hasOthers ? quoted(project()) : "PROJECT"}`;
  return html`<div class="card narrow" role="alert">
    <h1>You have no role ${hasOthers ? `in ${text(project())}` : "yet"}</h1>
    ${person &&
    html`<p>Ask an admin of the project to grant one to you, or to a group of yours:</p>
      <p><code>${text(command)}</code></p>
      <p class="dim">Your groups: ${text(groups.join(", ") || "none")}</p>`}
  </div>`;
}
