// Which boxes and arrows stand for a graph. A large one is folded, and then cut to what is near the chosen task.

import { owner } from "../format.js";

const MOST_NODES = 120;
const MOST_EDGES = 400;

/** States, by how much they call for a look. */
export const URGENCY = ["failed", "running", "waiting", "queued", "cancelled", "upstream_failed", "pending", "succeeded", "skipped"];

/** A failure that is allowed comes after all that is not done, and an item before its task. @param {TaskOutline} task */
function rank({ name, state, allow_failure }) {
  const place = state === "failed" && allow_failure ? URGENCY.indexOf("pending") + 0.5 : URGENCY.indexOf(state);
  return place - (name.endsWith("]") && ["failed", "running"].includes(state) && !name.startsWith("handlers[") ? 0.1 : 0);
}

/** @param {TaskOutline[]} tasks At least one. */
export function mostUrgent(tasks) {
  return tasks.reduce((best, task) => (rank(task) < rank(best) ? task : best));
}

/** The chain of tasks that the run's end has waited for, from its start. @param {Graph} graph @param {TaskOutline[]} tasks */
export function criticalPath(graph, tasks) {
  const byName = new Map(tasks.map((task) => [task.name, task]));
  const all = graph.tasks.map(({ name }) => byName.get(name));
  const end = (/** @type {number} */ at) => {
    const { ended_ms, queued_ms } = all[at] ?? {};
    return ended_ms ?? (queued_ms ? Infinity : -Infinity);
  };
  const path = [];
  for (let among = [...all.keys()].filter((at) => all[at]?.queued_ms); among.length; ) {
    const last = among.reduce((best, at) => (end(at) >= end(best) ? at : best));
    path.push(all[last] ?? []);
    among = graph.tasks[last].needs;
  }
  return path.flat().reverse();
}

/** @typedef {{names: string[], needs: number[], next: number[]}} Node One task, or several alike. */

/** @param {{names: string[], needs: number[]}[]} nodes @returns {Node[]} */
export function withSuccessors(nodes) {
  const linked = nodes.map((node) => ({ ...node, next: /** @type {number[]} */ ([]) }));
  linked.forEach((node, at) => node.needs.forEach((need) => linked[need].next.push(at)));
  return linked;
}

/** @param {Node[]} nodes */
function fits(nodes) {
  return nodes.length <= MOST_NODES && nodes.reduce((edges, node) => edges + node.needs.length, 0) <= MOST_EDGES;
}

/** If there are too many, tasks with the same needs and the same successors become one node. @param {Graph} graph */
export function fold(graph) {
  const nodes = withSuccessors(graph.tasks.map(({ name, needs }) => ({ names: [name], needs })));
  return fits(nodes) ? nodes : merged(nodes, likeness);
}

/** @param {Node} node */
export function likeness({ needs, next }) {
  return `${needs}/${next}`;
}

/** One node for each key. Those with the same key have the same needs. @param {Node[]} nodes @param {(node: Node, at: number) => unknown} keyOf */
export function merged(nodes, keyOf) {
  /** @type {Map<unknown, {names: string[], needs: number[], at: number}>} */
  const alike = new Map();
  const places = nodes.map((node, at) => {
    const [{ names, needs }, key] = [node, keyOf(node, at)];
    const group = alike.get(key) ?? { names: [], needs, at: alike.size };
    alike.set(key, group);
    group.names.push(...names);
    return group.at;
  });
  return withSuccessors([...alike.values()].map(({ names, needs }) => ({ names, needs: [...new Set(needs.map((it) => places[it]))] })));
}

/** The places of the nodes to draw, ascending. @param {Node[]} nodes @param {string} chosen */
export function near(nodes, chosen) {
  if (fits(nodes)) return [...nodes.keys()];
  const reached = new Set([Math.max(0, nodes.findIndex((node) => node.names.includes(owner(chosen))))]);
  let edges = 0;
  // A set's iterator goes on through what is added, so this is breadth first.
  for (const at of reached) {
    for (const other of [...nodes[at].needs, ...nodes[at].next]) {
      if (reached.size < MOST_NODES / 2 && edges < MOST_EDGES && !reached.has(other)) {
        edges += [...nodes[other].needs, ...nodes[other].next].filter((it) => reached.has(it)).length;
        reached.add(other);
      }
    }
  }
  return [...reached].sort((a, b) => a - b);
}
