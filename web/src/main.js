// The frame around every view, and the choice of view.

import { render } from "preact";
import { useEffect } from "preact/hooks";

import { ANY_PROJECT, events, get, project, session, url } from "./api.js";
import { text } from "./format.js";
import { useEvent, useLive, useOnce } from "./live.js";
import { signOut } from "./login.js";
import { User, html, loaded } from "./parts/basics.js";
import { Dialog } from "./parts/form.js";
import { go, here, hereWith, takeOverLinks } from "./place.js";
import { NoRole, ProjectChoice, roleOf } from "./views/projects.js";
import { Callback, SignIn } from "./views/sign-in.js";

const SECTIONS = ["home", "workflows", "runs", "approvals", "schedules", "backfills", "assets", "workers", "settings", "audit"];

/** Each is a file of `views`, which is loaded when it is first shown. The gateway preloads the first. @param {string} section @param {string} [name] */
function viewOf(section, name) {
  return (name && { workflows: "workflow", runs: "run" }[section]) ?? ([...SECTIONS, "editor"].includes(section) ? section : "home");
}

function Pages() {
  useEvent(window, "popstate");
  /** @type {{data?: Me}} */
  const live = useLive((signal) => get(["me"], ANY_PROJECT, signal), [session.token], 5000);
  const [me, { path, query }] = [live.data, here()];
  const [section = "home", name] = path;
  const file = viewOf(section, name);
  // A browser does not ask again for a module that has failed to load.
  const unloaded = () => Promise.reject(new Error("This page could not be loaded. Reload it once the gateway can be reached."));
  const module = useOnce(() => import(`./views/${file}.js`).catch(unloaded), [file]);
  const [role, [first]] = [me && roleOf(me), Object.keys(me?.projects ?? {})];
  // Someone without `default` begins in a project of theirs.
  const start = !role && !query.has("project") && first;
  useEffect(() => void (start && go(hereWith({ project: start }), true)), [start]);
  const link = (/** @type {string} */ path) =>
    html`<a href=${url(path === "home" ? [] : [path])} aria-current=${path === section ? "page" : null}>${path}</a>`;
  const view = () =>
    role
      ? loaded(module, ({ default: View }) => html`<${View} key=${`${project()}/${name}`} name=${name} query=${location.search} />`)
      : !start && html`<${NoRole} me=${me} />`;
  return html`<${User.Provider} value=${{ role, me }}>
    <header>
      <a class="brand" href=${url([])}><img src="static/src/icon.svg" alt="" /> Porpoise</a>
      ${first && html`<${ProjectChoice} me=${me} section=${section === "home" ? "" : section} query=${location.search} />`}
      <nav class="tabs" aria-label="Sections">${first && SECTIONS.filter((it) => it !== "audit" || role === "admin").map(link)}</nav>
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
