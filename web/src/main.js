// The frame around every view, and the choice of view.

import { render } from "preact";
import { useEffect } from "preact/hooks";

import { ANY_PROJECT, events, get, project, session, url } from "./api.js";
import { text } from "./format.js";
import { useEvent, useLive } from "./live.js";
import { signOut } from "./login.js";
import { Role, html, loaded } from "./parts.js";
import { go, here, hereWith, takeOverLinks } from "./place.js";
import { Approvals } from "./views/approvals.js";
import { NoRole, ProjectChoice, roleOf } from "./views/projects.js";
import { RunPage } from "./views/run.js";
import { Runs } from "./views/runs.js";
import { Callback, SignIn } from "./views/sign-in.js";
import { Workers } from "./views/workers.js";
import { WorkflowPage } from "./views/workflow.js";
import { Workflows } from "./views/workflows.js";

const SECTIONS = { workflows: Workflows, runs: Runs, approvals: Approvals, workers: Workers };

function Pages() {
  useEvent(window, "popstate");
  /** @type {{data?: Me}} */
  const live = useLive((signal) => get(["me"], ANY_PROJECT, signal), [session.token], 5000);
  const [me, { path, query }] = [live.data, here()];
  const [section = "workflows", name] = path;
  const [role, [first]] = [me && roleOf(me), Object.keys(me?.projects ?? {})];
  // Someone without `default` begins in a project of theirs.
  const start = !role && !query.has("project") && first;
  useEffect(() => void (start && go(hereWith({ project: start }), true)), [start]);
  const List = Object.entries(SECTIONS).find(([path]) => path === section)?.[1] ?? Workflows;
  const Chosen = name ? (section === "runs" ? RunPage : WorkflowPage) : List;
  const link = (/** @type {string} */ path) =>
    html`<a href=${url([path])} aria-current=${path === section ? "page" : null}>${path}</a>`;
  const view = () =>
    role
      ? html`<${Role.Provider} value=${role}><${Chosen} key=${`${project()}/${name}`} name=${name} query=${location.search} /><//>`
      : !start && html`<${NoRole} me=${me} />`;
  return html`<header>
      <a class="brand" href=${url([])}><img src="assets/src/icon.svg" alt="" /> Porpoise</a>
      ${first && html`<${ProjectChoice} me=${me} section=${section} query=${location.search} />`}
      <nav class="tabs" aria-label="Sections">${first && Object.keys(SECTIONS).map(link)}</nav>
      <span class="who">${me && text(role ? `${me.name} (${role})` : me.name)} <button onClick=${() => signOut(me)}>Sign out</button></span>
    </header>
    <main tabindex="-1">${loaded(live, view)}</main>`;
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
