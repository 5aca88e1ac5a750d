// A run as boxes and arrows.

import { useMemo } from "preact/hooks";

import { count, duration, owner, ranFor } from "../../format.js";
import { html, sign } from "../../parts/basics.js";
import { Drawing, fitted } from "../../parts/drawing.js";
import { fold, mostUrgent, near } from "../../parts/shape.js";
import { hereWith } from "../../place.js";

/** @param {TaskOutline[]} tasks @param {TaskOutline} lead */
function detail(tasks, lead) {
  const [state, ms] = [lead.state.replace("_", " "), ranFor(lead)];
  if (tasks.length > 1) return `${tasks.filter((task) => task.state === lead.state).length.toLocaleString()} ${state}`;
  return ms === null ? state : `${state}, ${duration(ms)}`;
}

/** @param {{graph: Graph, tasks: TaskOutline[], chosen: string, followed: string}} props */
export function GraphView({ graph, tasks, chosen, followed }) {
  const handlers = tasks.filter((task) => task.name.startsWith("handlers[")).map(({ name }) => ({ name, needs: [] }));
  const nodes = useMemo(() => fold({ tasks: [...graph.tasks, ...handlers] }), [graph, JSON.stringify(handlers)]);
  const shown = useMemo(() => near(nodes, followed), [nodes, followed]);
  const byName = useMemo(() => new Map(tasks.map((task) => [task.name, task])), [tasks]);
  const holds = (/** @type {number} */ at, /** @type {string} */ task) => [task, owner(task)].some((it) => nodes[at].names.includes(it));

  const box = (/** @type {number} */ at) => {
    const { names } = nodes[at];
    const known = names.flatMap((name) => byName.get(name) ?? []);
    const lead = known.length ? mostUrgent(known) : null;
    return html`<a class="node ${lead?.state}" href=${hereWith({ task: lead?.name ?? names[0], attempt: null, at: null })} aria-current=${holds(at, chosen)}>
      <strong>${fitted(names.length > 1 ? count(names.length, "task") : names[0])}</strong>
      <small>${lead && [html`<span aria-hidden="true">${sign(lead.state)} </span>`, detail(known, lead)]}</small>
    </a>`;
  };
  return html`<${Drawing} nodes=${nodes} shown=${shown} box=${box} focus=${shown.find((at) => holds(at, followed))} />
    ${nodes.length < graph.tasks.length && html`<p class="dim">Tasks with the same needs and successors share a box. The timeline lists each.</p>`}
    ${shown.length < nodes.length && html`<p class="dim">This is a part of the graph. Choose a task to see what is around it.</p>`}`;
}
