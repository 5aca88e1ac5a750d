// Writing a workflow: its text, its problems and its graph, and saving it as a version.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { absent, ask, change, get, project, url } from "../api.js";
import { text as shown } from "../format.js";
import { useLive, useOnce } from "../live.js";
import { html, loaded, notice, trouble, useMay, useTitle } from "../parts/basics.js";
import { Diff } from "../parts/diff.js";
import { asking, showDialog } from "../parts/form.js";
import { go } from "../place.js";
import { completion } from "./editor/completion.js";
import { EditedGraph } from "./editor/graph.js";
import { createEditor, moveTo, placeOfError, showErrors } from "./editor/text.js";

const CHECK_AFTER_MS = 200;
/** A browser stores about five million for a tab. */
const MOST_DRAFT_CHARACTERS = 1_000_000;
const FIRST_TEXT = "name: my-workflow\ntasks:\n  hello:\n    shell: echo hello\n";

/** @typedef {{version: number, source: string, set?: string, files?: StoredFile[]}} Base The version that is edited. A new workflow has 0. */

/** The editor has only one kind of line end. @param {string} source */
function plain(source) {
  return source.replace(/\r\n?/g, "\n");
}

/** @param {string | undefined} name @returns {Promise<Base>} */
async function newestOf(name) {
  return (name && (await get(["workflows", name]).catch(absent))) || { version: 0, source: "" };
}

/** @param {Base} base */
function origin({ set, files }) {
  if (files?.some((file) => file.path === "porpoise.zip")) return "This workflow is traced from Python. The next apply of its file undoes what you save here.";
  return set && `This workflow is deployed from a folder, in the set ${shown(set)}. The next apply of that undoes what you save here.`;
}

/** The last answer of `check`, and the last graph. @param {string} text */
function useCheck(text) {
  const [state, setState] = useState(/** @type {{text?: string, checked?: Checked, graph?: Graph, error?: Error}} */ ({}));
  const [tries, setTries] = useState(0);
  useLayoutEffect(() => {
    const stop = new AbortController();
    const check = async () => {
      try {
        /** @type {Checked} */
        const checked = await ask(["check"], { body: text, signal: stop.signal });
        setState((earlier) => ({ text, checked, graph: checked.graph ?? earlier.graph }));
      } catch (error) {
        if (stop.signal.aborted) return;
        setState((earlier) => ({ ...earlier, error: /** @type {Error} */ (error) }));
        timer = setTimeout(() => setTries(tries + 1), 2000);
      }
    };
    let timer = state.checked && setTimeout(check, CHECK_AFTER_MS);
    if (!timer) check();
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [text, tries]);
  return state;
}

/** @param {{name?: string, opened: Base, schema: import("./editor/completion.js").Schema}} props */
function Editor({ name, opened, schema }) {
  // What has not been saved outlasts a reload, another page and a new sign-in, in its own tab.
  const key = `porpoise-draft ${project()}/${name ?? ""}`;
  const [{ base, text }, setDraft] = useState(() => /** @type {{base: Base, text: string}} */ (JSON.parse(sessionStorage.getItem(key) ?? "null") ?? { base: opened, text: plain(opened.source) || FIRST_TEXT }));
  const isChanged = text !== plain(base.source);
  useLayoutEffect(() => {
    sessionStorage.removeItem(key);
    const draft = JSON.stringify({ base, text });
    if (isChanged && draft.length < MOST_DRAFT_CHARACTERS) sessionStorage.setItem(key, draft);
  }, [base, text]);
  const { checked, graph, error, ...last } = useCheck(text);
  const host = useRef(/** @type {HTMLElement | null} */ (null));
  const [view, setView] = useState(/** @type {import("@codemirror/view").EditorView | null} */ (null));
  useLayoutEffect(() => {
    const made = createEditor(/** @type {HTMLElement} */ (host.current), text, completion(schema), (text) => setDraft((draft) => ({ ...draft, text })));
    setView(made);
    return () => made.destroy();
  }, []);
  const isCurrent = last.text === text;
  useEffect(() => void (view && checked && isCurrent && showErrors(view, checked.errors)), [checked, view]);
  /** @type {{data?: Overview | null}} */
  const latest = useLive(async (signal) => name && get(["workflows", name, "overview"], {}, signal).catch(absent), [name]);

  const saved = checked?.name ?? "";
  const isNew = saved !== name || latest.data === null;
  const source = /^[^\n]*\r\n/.test(base.source) ? text.replaceAll("\n", "\r\n") : text;
  const warning = !isNew && origin(base);
  const save = asking("Save", {
    title: isNew ? `Save ${saved} as a new workflow` : `Save ${saved}`,
    look: "primary",
    isWide: true,
    body: [warning && notice("waiting", warning), html`<${Diff} before=${isNew ? "" : base.source} after=${source} />`],
    async submit() {
      /** @type {Workflow} */
      const { warnings = [], version } = await change("PUT", ["workflows", saved], { body: source, query: { base: isNew ? 0 : base.version } });
      sessionStorage.removeItem(key);
      go(url(["workflows", saved], { tab: "source", version }));
      if (warnings.length) showDialog({ label: `Version ${version} is saved`, body: warnings.map((it) => notice("waiting", shown(it))) });
    },
  });
  const adopt = async (/** @type {boolean} */ keepsText) => {
    /** @type {Base} */
    const newest = await newestOf(name);
    setDraft((draft) => ({ ...draft, base: newest }));
    if (!keepsText) view?.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: plain(newest.source) || FIRST_TEXT } });
  };
  const discard = asking("Discard", { title: "Discard your changes", look: "danger", body: html`<p>The text becomes that of the latest version.</p>`, submit: () => adopt(false) });
  const other = latest.data?.workflow;
  const overrule = asking("Keep my text", { body: html`<p>Saving then replaces what they have changed. It shows that first.</p>`, submit: () => adopt(true) });
  const problem = (/** @type {Checked["errors"][number]} */ it) =>
    html`<li><button class="link" onClick=${() => view && (moveTo(view, placeOfError(view, it)), view.focus())}>Line ${it.line}</button> ${shown(it.message)} <span class="dim">${shown(it.help ?? "")}</span></li>`;
  return html`<div class="heading">
      <h1>${name ? `Edit ${shown(name)}` : "New workflow"}</h1>
      ${isChanged && discard}
      <fieldset class="bare" disabled=${!isChanged || !isCurrent || !saved}>${save}</fieldset>
    </div>
    ${origin(base) && notice("waiting", origin(base))}
    <div class="run">
      <section aria-label="Text" class="stack">
        <div class="editor" ref=${host}></div>
        ${other && other.version > base.version && notice("failed", html`${shown(other.created_by)} has saved version ${other.version} meanwhile.${" "}
          <a href=${url(["workflows", other.name], { tab: "source", version: other.version, since: base.version })}>See what has changed</a> ${overrule}`)}
        ${latest.data === null && notice("failed", "There is no such workflow any more. Saving makes it anew.")} ${trouble(error)}
        <ul class="plain problems" aria-label="Problems" aria-live="polite">${checked?.errors.map(problem)}</ul>
      </section>
      ${view && graph && html`<${EditedGraph} view=${view} graph=${graph} isCurrent=${isCurrent && Boolean(saved)} />`}
    </div>`;
}

/** @param {{name?: string}} props */
export default function EditorPage({ name }) {
  useTitle(name ? `Edit ${name}` : "New workflow");
  const schema = async () => (await fetch("workflow.schema.json")).json();
  const live = useOnce(() => Promise.all([newestOf(name), schema()]), [name]);
  if (!useMay("operator")) return html`<h1>Editor</h1>${notice("waiting", "Only an operator or an admin may change workflows.")}`;
  return loaded(live, ([opened, schema]) => html`<${Editor} name=${name} opened=${opened} schema=${schema} />`);
}
