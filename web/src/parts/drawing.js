// Boxes and arrows.

import dagre from "@dagrejs/dagre";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";

import { text } from "../format.js";
import { html } from "./basics.js";

const [WIDTH, HEIGHT] = [164, 46];
/** How far a drawing shrinks to fit, before it scrolls. */
const LEAST_SCALE = 0.7;
/** How many characters at a name's end are never cut. */
const KEPT = 9;

/** @typedef {{x: number, y: number}} Point */

/** @param {{needs: number[]}[]} nodes @param {number[]} shown @param {string} rankdir */
function layOut(nodes, shown, rankdir) {
  const drawing = new dagre.graphlib.Graph();
  drawing.setGraph({ rankdir, nodesep: 18, ranksep: 34, marginx: 12, marginy: 12 });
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

/** A name that is cut in its middle if it must be, since names often differ only at their ends. @param {string} name */
export function fitted(name) {
  const characters = [...text(name)];
  return html`<span class="fitted" title=${text(name)}><span>${characters.slice(0, -KEPT).join("")}</span><span>${characters.slice(-KEPT).join("")}</span></span>`;
}

/**
 * It keeps the box `focus` in sight, until the user scrolls it.
 * @param {{nodes: {needs: number[]}[], shown: number[], box: (at: number) => View, focus?: number, direction?: string}} props
 */
export function Drawing({ nodes, shown, box, focus, direction = "TB" }) {
  const shape = JSON.stringify(shown.map((at) => [at, nodes[at].needs]));
  const { size, boxes, arrows } = useMemo(() => layOut(nodes, shown, direction), [shape]);
  const [frame, isSteered] = [useRef(/** @type {HTMLElement | null} */ (null)), useRef(false)];
  const centre = () => {
    const [outer, inner] = [frame.current, frame.current?.querySelector(`[data-at="${focus}"]`)].map((it) => it?.getBoundingClientRect());
    if (isSteered.current || !outer || !inner) return;
    frame.current?.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - outer.height / 2);
  };
  // Measuring at once would lay out the page before the rest of it has asked for its data.
  useLayoutEffect(() => void requestAnimationFrame(centre), [size, focus]);
  const steer = () => (isSteered.current = true);
  return html`<div class="card graph" ref=${frame} onWheel=${steer} onPointerDown=${steer} onKeyDown=${steer}>
    <svg viewBox="0 0 ${size.width} ${size.height}" style=${{ maxWidth: `${size.width}px`, minWidth: `${size.width * LEAST_SCALE}px` }}>
      <marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0,0 8,4 0,8z" /></marker>
      ${arrows.map((path) => html`<path class="arrow" d=${path} marker-end="url(#head)" />`)}
      ${boxes.map(({ at, x, y }) => html`<foreignObject key=${at} data-at=${at} x=${x - WIDTH / 2} y=${y - HEIGHT / 2} width=${WIDTH} height=${HEIGHT}>${box(at)}</foreignObject>`)}
    </svg>
  </div>`;
}
