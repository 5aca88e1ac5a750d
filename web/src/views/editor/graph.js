// The graph of the text, on which tasks are added and joined.

import { useMemo, useRef, useState } from "preact/hooks";

import { count, text } from "../../format.js";
import { html, trouble } from "../../parts/basics.js";
import { Drawing, fitted } from "../../parts/drawing.js";
import { asking, checkbox, field } from "../../parts/form.js";
import { fold, near } from "../../parts/shape.js";
import { addTask, placeOf, toggleNeed } from "./edits.js";
import { moveTo } from "./text.js";

/** @param {{view: import("@codemirror/view").EditorView, graph: Graph, isCurrent: boolean}} props `isCurrent` says whether it is of the text as it is. */
export function EditedGraph({ view, graph, isCurrent }) {
  const [[picked, setPicked], [error, setError]] = [useState(""), useState(/** @type {Error | undefined} */ (undefined))];
  const [nodes, dragged] = [useMemo(() => fold(graph), [graph]), useRef("")];
  const names = graph.tasks.map((task) => task.name);
  const chosen = names.includes(picked) ? picked : "";
  const needsOf = (/** @type {string} */ name) => graph.tasks[names.indexOf(name)].needs.map((at) => names[at]);
  const edit = (/** @type {(source: string) => import("./edits.js").Edit} */ make) => view.dispatch({ changes: make(view.state.doc.toString()), scrollIntoView: true });

  const add = asking("Add a task", {
    body: [field("Name", "name", { required: true }), field("Shell script", "script", { rows: 2, required: true }), chosen && checkbox(`It needs ${text(chosen)}, in place of any default needs`, "needs", { value: chosen, isOn: true })],
    async submit(fields) {
      const name = String(fields.get("name"));
      if (names.includes(name)) throw new Error("name: there is such a task already");
      edit((source) => addTask(source, name, fields.getAll("needs").map(String), String(fields.get("script"))));
      setPicked(name);
    },
  });
  const needs = () =>
    asking("Set its needs", {
      title: `What ${chosen} needs`,
      body: html`<div class="choices">${names.filter((it) => it !== chosen).map((it) => checkbox(text(it), "needs", { value: it, isOn: needsOf(chosen).includes(it) }))}</div>`,
      async submit(fields) {
        let present = needsOf(chosen);
        for (const need of names.filter((it) => present.includes(it) !== fields.getAll("needs").includes(it))) {
          edit((source) => toggleNeed(source, chosen, present, need));
          present = present.includes(need) ? present.filter((it) => it !== need) : [...present, need];
        }
      },
    });
  const drop = (/** @type {string} */ task) => {
    const need = dragged.current;
    dragged.current = "";
    if (!isCurrent || !names.includes(need) || need === task || needsOf(task).includes(need)) return;
    try {
      edit((source) => toggleNeed(source, task, needsOf(task), need));
      setError(undefined);
    } catch (error) {
      setError(/** @type {Error} */ (error));
    }
  };
  const pick = (/** @type {string} */ name) => {
    setPicked(name);
    moveTo(view, placeOf(view.state.doc.toString(), name) ?? view.state.selection.main.head);
  };
  const box = (/** @type {number} */ at) => {
    const [name, ...others] = nodes[at].names;
    if (others.length) return html`<span class="node"><strong>${count(others.length + 1, "task")}</strong></span>`;
    return html`<button class="node running" aria-current=${name === chosen} onClick=${() => pick(name)} onPointerDown=${() => (dragged.current = name)} onPointerUp=${() => drop(name)}>
      <strong>${fitted(name)}</strong>
    </button>`;
  };
  const shown = near(nodes, chosen);
  return html`<section aria-label="Graph" class="stack" onPointerLeave=${() => (dragged.current = "")}>
    <fieldset class="row bare" disabled=${!isCurrent}>${add} ${chosen && needs()} <span class="dim">Drag from a task to one that should need it.</span></fieldset>
    ${trouble(error)}
    <${Drawing} nodes=${nodes} shown=${shown} box=${box} focus=${shown.find((at) => nodes[at].names.includes(chosen))} />
  </section>`;
}
