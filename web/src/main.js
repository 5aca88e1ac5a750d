// The frame around every view, and the choice of view.

import { render } from "preact";
import { useEffect } from "preact/hooks";

import { ANY_PROJECT, events, get, project, session, url } from "./api.js";
import { text } from "./format.js";
import { useEvent, useLive, useModule } from "./live.js";
import { signOut } from "./login.js";
import { User, html, loaded } from "./parts/basics.js";
import { Dialog } from "./parts/form.js";
import { go, here, hereWith, takeOverLinks } from "./place.js";
import Approvals from "./views/approvals.js";
import Assets from "./views/assets.js";
import Audit from "./views/audit.js";
import Backfills from "./views/backfills.js";
import Home from "./views/home.js";
import { NoRole, ProjectChoice, roleOf } from "./views/projects.js";
import Run from "./views/run.js";
import Runs from "./views/runs.js";
import Schedules from "./views/schedules.js";
import Settings from "./views/settings.js";
import { Callback, SignIn } from "./views/sign-in.js";
import Workers from "./views/workers.js";
import Workflow from "./views/workflow.js";
import Workflows from "./views/workflows.js";

const SECTIONS = new Map(
  Object.entries({ Home, Workflows, Runs, Approvals, Schedules, Backfills, Assets, Workers, Settings, Audit }).map(([name, view]) => [name.toLowerCase(), view]),
);

/** It is most of the pages' size, so only its own page loads it. @param {{name?: string}} props */
function Editor(props) {
  return loaded(useModule(() => import("./views/editor.js")), ({ default: View }) => html`<${View} ...${props} />`);
}

/** @param {string} section @param {string} [name] */
function viewOf(section, name) {
  return section === "editor" ? Editor : (name && { workflows: Workflow, runs: Run }[section]) || (SECTIONS.get(section) ?? Home);
}

function Pages() {
  useEvent(window, "popstate");
  /** @type {{data?: Me, error?: Error}} */
  const live = useLive((signal) => get(["me"], ANY_PROJECT, signal), [session.token], 5000);
  const [me, { path, query }] = [live.data, here()];
  const [section = "home", name] = path;
  const [role, [first]] = [me && roleOf(me), Object.keys(me?.projects ?? {})];
  // Someone without `default` begins in a project of theirs.
  const start = !role && !query.has("project") && first;
  useEffect(() => void (start && go(hereWith({ project: start }), true)), [start]);
  // Drawing a frame now would only hold up the view's own requests.
  if (!me && !live.error) return null;
  const link = (/** @type {string} */ path) =>
    html`<a href=${url(path === "home" ? [] : [path])} aria-current=${path === section ? "page" : null}>${path}</a>`;
  const view = () =>
    role ? html`<${viewOf(section, name)} key=${`${project()}/${name}`} name=${name} query=${location.search} />` : !start && html`<${NoRole} me=${me} />`;
  return html`<${User.Provider} value=${{ role, me }}>
    <header>
      <a class="brand" href=${url([])}><img src="static/icon.svg" alt="" /> Porpoise</a>
      ${first && html`<${ProjectChoice} me=${me} section=${section === "home" ? "" : section} query=${location.search} />`}
      <nav class="tabs" aria-label="Sections">${first && [...SECTIONS.keys()].filter((it) => it !== "audit" || role === "admin").map(link)}</nav>
      <span class="who">${me && text(role ? `${me.name} (${role})` : me.name)} <button onClick=${signOut}>Sign out</button></span>
    </header>
    <main tabindex="-1">${loaded(live, view)}</main>
    <${Dialog} place=${location.href} />
  <//>`;
}

function App() {
  useEvent(events, "status");
  useEvent(window, "popstate");
  const outage = "The gateway cannot be reached, so what you see may be out of date. Trying again…";
  return html`<div class="outage" role="status">${session.offline && session.token && outage}</div>
    <${here().path[0] === "auth" ? Callback : session.token ? Pages : SignIn} />`;
}

takeOverLinks();
render(html`<${App} />`, document.body);
