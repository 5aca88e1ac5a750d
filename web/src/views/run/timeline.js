// A run's tasks against time. Only the rows in sight are drawn.

import { useState } from "preact/hooks";

import { duration, hasEnded, text } from "../../format.js";
import { html, sign } from "../../parts/basics.js";
import { fitted } from "../../parts/drawing.js";
import { go, here, hereWith } from "../../place.js";

const ROW = 30;
const DRAWN = 60;

/** When the latest attempt began to wait, began to run, and ended. @param {TaskOutline} task @param {number} now */
function moments(task, now) {
  const { queued_ms: queued, started_ms: started = -Infinity, ended_ms: end = now } = task;
  if (!queued || task.is_marked) return null;
  const hasRun = started >= queued && !task.is_idle;
  // A task that waits to be retried still has the times of its last attempt.
  const isDoing = hasEnded(task.state) || task.state === "running" || task.has_child_run;
  return { queued, started: hasRun && isDoing ? started : end, end };
}

/** @param {{run: Run, tasks: TaskOutline[], chosen: string}} props */
export function Timeline({ run, tasks, chosen }) {
  const [top, setTop] = useState(0);
  const find = here().query.get("find") ?? "";
  const rows = tasks.filter((task) => `${task.name} ${task.item ?? ""}`.toLowerCase().includes(find.toLowerCase()) || task.state === find);
  const [zero, now] = [Date.parse(run.created_at), run.ended_at ? Date.parse(run.ended_at) : Date.now()];
  const share = (/** @type {number} */ ms) => `${(100 * ms) / Math.max(1, now - zero)}%`;
  const bar = (/** @type {string} */ look, /** @type {number} */ from, /** @type {number} */ to) =>
    html`<span class="bar ${look}" style=${{ left: share(from - zero), width: share(to - from) }}></span>`;
  const first = Math.max(0, Math.min(Math.floor(top / ROW) - DRAWN / 4, rows.length - DRAWN));

  const row = (/** @type {TaskOutline} */ task, /** @type {number} */ at) => {
    const times = moments(task, now);
    const words = times ? `waited ${duration(times.started - times.queued)}, ran ${duration(times.end - times.started)}` : task.is_marked ? "marked" : task.state.replace("_", " ");
    return html`<a key=${task.name} class=${task.state} href=${hereWith({ task: task.name, attempt: null, at: null })} aria-current=${task.name === chosen}
      style=${{ top: `${(first + at) * ROW}px` }} title=${`${text(task.name)}: ${task.state}`}>
      <span class="name"><b aria-hidden="true">${sign(task.state)}</b>${fitted(task.name)}${task.item !== undefined && html`<span class="item">${text(task.item)}</span>`}</span>
      <span class="track">${times && [bar("wait", times.queued, times.started), times.started < times.end && bar("work", times.started, times.end)]}</span>
      <small>${words}</small>
    </a>`;
  };
  const type = (/** @type {{currentTarget: HTMLInputElement}} */ event) => go(hereWith({ find: event.currentTarget.value }), true);
  return html`<div class="card timeline">
    <div class="row">
      <input type="search" aria-label="Find tasks" placeholder="Name, item or state" value=${find} onInput=${type} />
      <span class="key"><span class="bar wait"></span> waiting <span class="bar work succeeded"></span> running</span>
      <span class="dim">${duration(now - zero)} from start to ${run.ended_at ? "end" : "now"}</span>
    </div>
    <div class="rows" onScroll=${(/** @type {{currentTarget: Element}} */ event) => setTop(event.currentTarget.scrollTop)}>
      <div style=${{ height: `${rows.length * ROW}px` }}>${rows.slice(first, first + DRAWN).map(row)}</div>
    </div>
  </div>`;
}
