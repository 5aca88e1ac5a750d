// The buttons that change a run. Each asks first.

import { useState } from "preact/hooks";

import { ask, post } from "../../api.js";
import { count, hasEnded, text } from "../../format.js";
import { useOnce } from "../../live.js";
import { html, loaded } from "../../parts/basics.js";
import { asking, field, typed } from "../../parts/form.js";
import { mappingField, typedMapping } from "../../parts/params.js";
import { question, verdicts } from "./approval.js";

const NAMED = 30;

/** @typedef {{run: Run, graph: Graph, tasks: TaskOutline[]}} Shown The run, as the page shows it. */

/** @param {string[]} names */
function some(names) {
  return names.slice(0, NAMED).join(", ") + (names.length > NAMED ? `, and ${names.length - NAMED} more` : "");
}

/** A task that is decided again, in words. Its items that succeeded stand unless it starts afresh. @param {Shown} shown @param {string[]} again @param {string[]} from */
function described({ run, graph, tasks }, again, from) {
  return again.slice(0, NAMED).map((name) => {
    const [task, items] = [tasks.find((it) => it.name === name), tasks.filter((it) => it.name.startsWith(`${name}[`))];
    const follows = graph.tasks.find((it) => it.name === name)?.needs.some((need) => again.includes(graph.tasks[need].name));
    if (!items.length || !hasEnded(run.state)) return task?.state === "succeeded" ? `${name}, which has succeeded` : name;
    if (from.includes(name) || follows || task?.state === "succeeded") return `${name}, with all its items`;
    return `${name}, with only ${some(items.filter((it) => it.state !== "succeeded").map((it) => it.name))}`;
  });
}

/** What a retry or a mark would run again. @param {{shown: Shown, path: string[], body: {from?: string[]}}} props */
function Preview({ shown, path, body }) {
  /** @type {{data?: {again: string[]}}} */
  const live = useOnce((signal) => ask(path, { body: { ...body, dry_run: true }, signal }), [path, body]);
  return loaded(live, ({ again }) =>
    again.length > 0 &&
    html`<p>${count(again.length, "task")} will be decided again:</p>
      <ul>
        ${described(shown, again, body.from ?? []).map((it) => html`<li>${text(it)}</li>`)}
        ${again.length > NAMED && html`<li>and ${again.length - NAMED} more</li>`}
      </ul>`,
  );
}

/** @param {{shown: Shown, path: string[], body: object}} props */
function Retrying({ shown, path, body }) {
  const [latest, setLatest] = useState(false);
  return html`<${Preview} shown=${shown} path=${path} body=${{ ...body, latest }} />
    ${hasEnded(shown.run.state) &&
    html`<label class="check">
      <input type="checkbox" name="latest" checked=${latest} onChange=${() => setLatest(!latest)} />
      Use the workflow's latest version, in place of version ${shown.run.version}
    </label>`}`;
}

/** @param {string} label @param {Shown} shown @param {object} body @param {string} [look] */
function retry(label, shown, body, look) {
  const path = ["runs", shown.run.id, "retry"];
  const submit = (/** @type {FormData} */ fields) => post(path, { ...body, latest: fields.has("latest") });
  return asking(label, { look, body: html`<${Retrying} shown=${shown} path=${path} body=${body} />`, submit });
}

/** @param {Shown} shown */
export function runActions(shown) {
  const { id, state, failing } = shown.run;
  if (hasEnded(state)) return state !== "succeeded" && retry("Retry", shown, {}, "primary");
  const simple = (/** @type {string} */ label, /** @type {string} */ verb, /** @type {string} */ effect) =>
    asking(label, { look: verb === "cancel" ? "danger" : undefined, body: html`<p>${effect}</p>`, submit: () => post(["runs", id, verb]) });
  return [
    failing && retry("Retry", shown, {}, "primary"),
    state === "paused"
      ? simple("Resume", "resume", "Its tasks start again.")
      : simple("Pause", "pause", "Tasks that are running go on, and no other starts until it is resumed."),
    simple("Cancel run", "cancel", "Tasks that are running are killed, and no other starts."),
  ];
}

/** @param {Shown} shown @param {Task} task */
export function taskActions(shown, task) {
  const [{ run }, { name, state }] = [shown, task];
  if (task.type === "approval" && state === "waiting") return verdicts(run, name, question(task), task.approval);
  if (name.startsWith("handlers[") && hasEnded(state)) return null;
  const path = ["runs", run.id, "tasks", name, "mark"];
  const mark = asking("Mark as succeeded", {
    body: [
      html`<p>${text(name)} counts as a success without running.</p><${Preview} shown=${shown} path=${path} body=${{}} />`,
      mappingField("Outputs", "outputs", "As JSON. Those of a script are texts."),
      field("Comment", "comment", { maxlength: 1000 }),
    ],
    submit: (fields) => post(path, { comment: typed(fields, "comment"), outputs: typedMapping(fields, "outputs") }),
  });
  const hasFailed = state === "failed" || (state === "cancelled" && hasEnded(run.state));
  return [
    hasFailed && retry("Retry task", shown, { tasks: [name] }),
    hasEnded(run.state) && !name.includes("[") && retry("Run again from here", shown, { from: [name] }),
    ((hasFailed && !task.approval) || (["waiting", "queued"].includes(state) && !task.child_run)) && mark,
  ];
}
