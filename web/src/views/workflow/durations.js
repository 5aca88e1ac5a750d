// How long a task, or the whole run, has taken in a workflow's last runs.

import { useLayoutEffect, useRef } from "preact/hooks";

import { url } from "../../api.js";
import { count, duration, lasted, ranFor, short, text, time } from "../../format.js";
import { useModule } from "../../live.js";
import { facts, html, loaded, pager } from "../../parts/basics.js";
import { go, here, hereWith } from "../../place.js";
import { taskNames, useColumns } from "./grid.js";

const HEIGHT = 280;

/** @typedef {{run: Run, ms: number, hasFailed: boolean}} Point */

/** @param {{Plot: typeof import("uplot"), points: Point[], task: string, label: string}} props */
function Chart({ Plot, points, task, label }) {
  const frame = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (frame.current);
    // A canvas knows no custom property.
    const colour = (/** @type {string} */ name) => () => {
      element.style.color = `var(--${name})`;
      const { color } = getComputedStyle(element);
      element.style.color = "";
      return color;
    };
    const axis = { stroke: colour("dim"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
    const bars = (/** @type {string} */ label, /** @type {string} */ name) =>
      /** @type {import("uplot").Series} */ ({ label, fill: colour(name), stroke: colour(name), paths: Plot.paths.bars?.({ size: [0.7, 36] }), points: { show: false }, value: (_, ms) => (ms == null ? "" : duration(ms)) });
    const day = (/** @type {number} */ at) => (points[at] ? new Date(points[at].run.time).toLocaleDateString(undefined, { month: "short", day: "numeric" }) : "");
    /** @type {import("uplot").Options} */
    const options = {
      width: element.clientWidth,
      height: HEIGHT,
      cursor: { drag: { x: false }, y: false },
      scales: { x: { time: false, range: [-0.6, points.length - 0.4] }, y: { range: (_, __, most) => [0, most * 1.1 || 1] } },
      axes: [{ ...axis, incrs: [1, 2, 5, 10], grid: { show: false }, values: (_, all) => all.map(day) }, { ...axis, size: 80, values: (_, all) => all.map(duration) }],
      series: [{ label: "Run", value: (_, at) => (points[at] ? `${short(points[at].run.id)}, for ${time(points[at].run.time)}` : "") }, bars("Succeeded", "green"), bars("Failed", "red")],
    };
    const series = [false, true].map((hasFailed) => points.map((it) => (it.hasFailed === hasFailed ? it.ms : null)));
    const plot = new Plot(options, [[...points.keys()], ...series], element);
    plot.over.addEventListener("click", () => plot.cursor.idx != null && go(url(["runs", points[plot.cursor.idx].run.id], { task })));
    const sizes = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    const [scheme, redraw] = [matchMedia("(prefers-color-scheme: dark)"), () => plot.redraw()];
    scheme.addEventListener("change", redraw);
    return () => {
      scheme.removeEventListener("change", redraw);
      sizes.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify(points.map((it) => [it.run.id, it.ms]))]);
  return html`<div class="chart" role="img" aria-label=${label} ref=${frame}></div>`;
}

/** @param {{name: string}} props */
export function Durations({ name }) {
  const [task, library] = [here().query.get("task") ?? "", useModule(() => import("uplot"))];
  const choose = (/** @type {{currentTarget: HTMLSelectElement}} */ event) => go(hereWith({ task: event.currentTarget.value }), true);
  return loaded(useColumns(name), ({ items, next }) => {
    const points = items.flatMap(({ run, tasks }) => {
      const own = tasks.get(task);
      const [state, ms] = task ? [own?.state, own && ranFor(own)] : [run.state, lasted(run)];
      return ms != null && (state === "succeeded" || state === "failed") ? [{ run, ms, hasFailed: state === "failed" }] : [];
    });
    const sorted = points.map((it) => it.ms).sort((a, b) => a - b);
    const label = `Durations in ${count(points.length, "run")}, oldest first: ${points.map((it) => duration(it.ms)).join(", ")}`;
    return html`<div class="card stack">
        <select aria-label="Task" onChange=${choose}>
          <option value="">The whole run</option>
          ${taskNames(items).map((it) => html`<option key=${it} value=${it} selected=${it === task}>${text(it)}</option>`)}
        </select>
        ${points.length
          ? [
              facts([["Last", duration(points[points.length - 1].ms)], ["Median", duration(sorted[sorted.length >> 1])], ["Longest", duration(sorted[sorted.length - 1])]]),
              loaded(library, (uplot) => html`<${Chart} Plot=${uplot.default} points=${points} task=${task} label=${label} />`),
            ]
          : html`<p class="dim">It has not run to its end in these runs.</p>`}
      </div>
      ${pager(next)}`;
  });
}
