// What several views are made of.

import htm from "htm";
import { createContext, h } from "preact";
import { useContext, useEffect } from "preact/hooks";

import { Refusal, url } from "../api.js";
import { owner, short, text, time } from "../format.js";
import { here, hereWith } from "../place.js";

export const html = htm.bind(h);

export const ROLES = ["viewer", "runner", "operator", "admin"];

/** The user, and their role in the chosen project. */
export const User = createContext({ role: "viewer", me: /** @type {Me} */ ({ name: "", projects: {} }) });

/** Whether the user has at least this role in the chosen project. @param {string} role Or `install`, for an admin of all. */
export function useMay(role) {
  const user = useContext(User);
  return role === "install" ? user.me.projects["*"] === "admin" : ROLES.indexOf(user.role) >= ROLES.indexOf(role);
}

/** @param {string} title */
export function useTitle(title) {
  useEffect(() => void (document.title = `${text(title)} · Porpoise`), [title]);
}

/** So that no state is told by its colour alone. @type {Record<string, string>} */
const SIGNS = {
  succeeded: "✓",
  failed: "✕",
  upstream_failed: "↑",
  running: "▸",
  queued: "…",
  waiting: "◔",
  paused: "‖",
  pending: "·",
  skipped: "–",
  cancelled: "⊘",
};

/** @param {string} state */
export function sign(state) {
  return SIGNS[state] ?? "·";
}

/** @param {string} state */
export function badge(state, label = state.replace("_", " ")) {
  return html`<span class="badge ${state}"><span aria-hidden="true">${sign(state)}</span> ${label}</span>`;
}

/** @param {Run} run */
export function runBadges(run) {
  return [badge(run.state), run.failing && [" ", badge("failed", "failing")], run.late && [" ", badge("waiting", "late")]];
}

/** A small link that shows a state. @param {string} state @param {string} href @param {string} what */
export function square(state, href, what, remark = "") {
  const label = `${what}: ${state.replace("_", " ")}${remark && ` ${remark}`}`;
  return html`<a class="square ${state} ${remark && "remarked"}" href=${href} title=${label} aria-label=${label}>${sign(state)}</a>`;
}

/** @param {string} instant */
export function when(instant) {
  return html`<time datetime=${instant} title=${instant}>${time(instant)}</time>`;
}

/** @param {string} id */
export function runLink(id) {
  return html`<a class="code" href=${url(["runs", id])} title=${id}>${short(id)}</a>`;
}

/** @param {string} name */
export function workflowLink(name) {
  return html`<a href=${url(["workflows", owner(name)])}>${text(name)}</a>`;
}

/** @param {string} run @param {string} task */
export function taskLink(run, task) {
  return html`<a href=${url(["runs", run], { task })}>${text(task)}</a>`;
}

/** With a smaller line beneath it. @param {View} first @param {View} second */
export function lines(first, second) {
  return html`<span>${first}<small>${second}</small></span>`;
}

/** @param {{updated_at?: string, updated_by?: string}} changed */
export function updated({ updated_at, updated_by }) {
  return updated_at && lines(when(updated_at), updated_by && `by ${text(updated_by)}`);
}

/** @param {number} used @param {number} all */
export function meter(used, all) {
  return html`<span class="nowrap"><progress value=${used} max=${all || 1} aria-hidden="true"></progress> ${used} of ${all}</span>`;
}

/** @param {string} look A state. @param {View} content */
export function notice(look, content) {
  return html`<p class="notice ${look}">${content}</p>`;
}

/** Those without a value are left out. @param {[string, View][]} pairs */
export function facts(pairs, kind = "facts") {
  const known = pairs.filter(([, value]) => value || value === "");
  return html`<dl class=${kind}>${known.map(([name, value]) => html`<div><dt>${text(name)}</dt><dd tabindex=${kind === "values" && String(value).length > 200 ? 0 : null}>${value}</dd></div>`)}</dl>`;
}

/** Params or outputs. @param {Record<string, unknown>} values */
export function values(values) {
  return facts(Object.entries(values).map(([name, value]) => [name, text(value)]), "values");
}

/** @param {string | null} next */
export function pager(next) {
  const isFirst = !here().query.has("cursor");
  return html`<p class="row">
    ${!isFirst && html`<a class="button" href=${hereWith({ cursor: null })}>First page</a>`}
    ${next && html`<a class="button" href=${hereWith({ cursor: next })}>Next page</a>`}
  </p>`;
}

/** Links to values of one parameter. @param {string} name @param {string[]} choices @param {string} chosen */
export function tabs(name, choices, chosen) {
  const link = (/** @type {string} */ choice) =>
    html`<a href=${hereWith({ [name]: choice, cursor: null })} aria-current=${choice === chosen ? "page" : null}>${choice}</a>`;
  return html`<nav class="tabs" aria-label=${name}>${choices.map(link)}</nav>`;
}

/** @param {Error | undefined} error */
export function trouble(error) {
  return error && html`<p class="notice failed" role="alert">${text(error.message)}</p>`;
}

/**
 * An outage has a notice of its own, above every view.
 * @template T
 * @param {{data?: T, error?: Error}} live @param {(data: T) => View} view
 */
export function loaded({ data, error }, view) {
  const refusal = error instanceof Refusal && error.isOutage ? undefined : error;
  return [trouble(refusal), data ? view(data) : !refusal && html`<p class="empty">Loading…</p>`];
}

/** @param {Run} run */
export function starter({ trigger, started_by }) {
  return trigger === started_by ? trigger : `${trigger}, by ${text(started_by)}`;
}
