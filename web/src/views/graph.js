// A run as boxes and arrows.

import dagre from "@dagrejs/dagre";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";

import { count, text, took } from "../format.js";
import { html, sign } from "../parts.js";
import { hereWith } from "../place.js";
import { fold, mostUrgent, near } from "../shape.js";

const [WIDTH, HEIGHT] = [150, 46];
/** How far a drawing shrinks to fit, before it scrolls. */
const LEAST_SCALE = 0.7;

/** @typedef {{x: number, y: number}} Point */

/** @param {import("../shape.js").Node[]} nodes @param {number[]} shown */
function layOut(nodes, shown) {
  const drawing = new dagre.graphlib.Graph();
  drawing.setGraph({ rankdir: "TB", nodesep: 18, ranksep: 34, marginx: 12, marginy: 12 });
  for (const at of shown) drawing.setNode(String(at), { width: WIDTH, height: HEIGHT });
  for (const at of shown) {
    for (const need of nodes[at].needs.filter((it) => drawing.hasNode(String(it)))) drawing.setEdge(String(need), String(at), {});
  }
  dagre.layout(drawing);
  return {
    size: /** @type {{width: number, height: number}} */ (drawing.graph()),
    boxes: shown.map((at) => ({ at, .../** @type {Point} */ (drawing.node(String(at))) })),
    arrows: drawing.edges().map((edge) => curve(drawing.edge(edge).points)),
  };
}

/** @param {Point[]} points */
function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map(({ x, y }, at) => `Q${x},${y} ${(x + rest[at + 1].x) / 2},${(y + rest[at + 1].y) / 2}`);
  return `M${first.x},${first.y} ${bends.join(" ")} L${rest.at(-1)?.x},${rest.at(-1)?.y}`;
}

/** @param {Task[]} tasks @param {Task} lead */
function detail(tasks, lead) {
  const state = lead.state.replace("_", " ");
  if (tasks.length > 1) return `${tasks.filter((task) => task.state === lead.state).length.toLocaleString()} ${state}`;
  const isTimed = lead.started_at && lead.state !== "queued" && lead.state !== "waiting";
  return isTimed ? `${state}, ${took(lead.started_at ?? "", lead.ended_at)}` : state;
}

/** @param {{graph: Graph, tasks: Task[], chosen: string}} props */
export function GraphView({ graph, tasks, chosen }) {
  const handlers = tasks.filter((task) => task.name.startsWith("handlers[")).map(({ name }) => ({ name, needs: [] }));
  const nodes = useMemo(() => fold({ tasks: [...graph.tasks, ...handlers] }), [graph, JSON.stringify(handlers)]);
  const shown = useMemo(() => near(nodes, chosen), [nodes, chosen]);
  const { size, boxes, arrows } = useMemo(() => layOut(nodes, shown), [nodes, String(shown)]);
  const byName = useMemo(() => new Map(tasks.map((task) => [task.name, task])), [tasks]);
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => centre(frame.current), [size]);

  const box = (/** @type {Point & {at: number}} */ { at, x, y }) => {
    const { names } = nodes[at];
    const known = names.flatMap((name) => byName.get(name) ?? []);
    const lead = known.length ? mostUrgent(known) : null;
    const label = text(names.length > 1 ? count(names.length, "task") : names[0]);
    const isChosen = names.includes(chosen) || names.includes(chosen.split("[")[0]);
    return html`<foreignObject key=${at} x=${x - WIDTH / 2} y=${y - HEIGHT / 2} width=${WIDTH} height=${HEIGHT}>
      <a class="node ${lead?.state}" href=${hereWith({ task: lead?.name ?? names[0], attempt: null })} title=${label} aria-current=${isChosen}>
        <strong>${label}</strong>
        <small>${lead && [html`<span aria-hidden="true">${sign(lead.state)} </span>`, detail(known, lead)]}</small>
      </a>
    </foreignObject>`;
  };
  return html`<div class="card graph" ref=${frame}>
      <svg viewBox="0 0 ${size.width} ${size.height}" style=${{ maxWidth: `${size.width}px`, minWidth: `${size.width * LEAST_SCALE}px` }}>
        <marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0,0 8,4 0,8z" /></marker>
        ${arrows.map((path) => html`<path class="arrow" d=${path} marker-end="url(#head)" />`)} ${boxes.map(box)}
      </svg>
    </div>
    ${nodes.length < graph.tasks.length && html`<p class="dim">Tasks with the same needs and successors share a box. The timeline lists each.</p>`}
    ${shown.length < nodes.length && html`<p class="dim">This is the part of the graph around the chosen task.</p>`}`;
}

/** Scrolls the frame, and not the page, to the chosen box. @param {HTMLElement | null} frame */
function centre(frame) {
  const [outer, inner] = [frame?.getBoundingClientRect(), frame?.querySelector("[aria-current=true]")?.getBoundingClientRect()];
  if (outer && inner) frame?.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - outer.height / 2);
}
