// The frame around every view, and the choice of view.

import { render } from "preact";

import { events, get, session, signOut } from "./api.js";
import { text } from "./format.js";
import { useEvent, useLive } from "./live.js";
import { Role, html } from "./parts.js";
import { here, takeOverLinks } from "./place.js";
import { Approvals } from "./views/approvals.js";
import { RunPage } from "./views/run.js";
import { Runs } from "./views/runs.js";
import { SignIn } from "./views/sign-in.js";
import { Workers } from "./views/workers.js";
import { WorkflowPage } from "./views/workflow.js";
import { Workflows } from "./views/workflows.js";

const SECTIONS = { workflows: Workflows, runs: Runs, approvals: Approvals, workers: Workers };

function Pages() {
  useEvent(window, "popstate");
  /** @type {Me | undefined} */
  const me = useLive((signal) => get(["me"], {}, signal), [session.token], 60_000).data;
  const [section = "workflows", name] = here().path;
  const List = Object.entries(SECTIONS).find(([path]) => path === section)?.[1] ?? Workflows;
  const link = (/** @type {string} */ path) =>
    html`<a href="./${path}" aria-current=${path === section ? "page" : null}>${path}</a>`;
  return html`<header>
      <a class="brand" href="./"><img src="assets/src/icon.svg" alt="" /> Porpoise</a>
      <nav class="tabs" aria-label="Sections">${Object.keys(SECTIONS).map(link)}</nav>
      <span class="who">${me && `${text(me.name)} (${me.role})`} <button onClick=${() => signOut()}>Sign out</button></span>
    </header>
    <main tabindex="-1">
      <${Role.Provider} value=${me?.role ?? "viewer"}>
        <${name ? (section === "runs" ? RunPage : WorkflowPage) : List} key=${name} name=${name} query=${location.search} />
      <//>
    </main>`;
}

function App() {
  useEvent(events, "status");
  const outage = "The gateway cannot be reached, so what you see may be out of date. Trying again…";
  return html`<div class="outage" role="status">${session.offline && session.token && outage}</div>
    <${session.token ? Pages : SignIn} />`;
}

takeOverLinks();
render(html`<${App} />`, document.body);
