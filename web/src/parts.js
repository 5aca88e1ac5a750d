// What several views are made of.

import htm from "htm";
import { createContext, h } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";

import { Refusal, url } from "./api.js";
import { short, text, time } from "./format.js";
import { here, hereWith } from "./place.js";

export const html = htm.bind(h);

export const Role = createContext("viewer");

/** Whether the user may start, control and approve runs in the chosen project. */
export function useMayOperate() {
  return ["runner", "operator", "admin"].includes(useContext(Role));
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
  return [badge(run.state), run.late && [" ", badge("waiting", "late")]];
}

/** A small link that shows a state. @param {string} state @param {string} href @param {string} what */
export function square(state, href, what) {
  const label = `${what}: ${state.replace("_", " ")}`;
  return html`<a class="square ${state}" href=${href} title=${label} aria-label=${label}>${sign(state)}</a>`;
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
  return html`<a href=${url(["workflows", name])}>${text(name)}</a>`;
}

/** Those without a value are left out. @param {[string, View][]} pairs */
export function facts(pairs, kind = "facts") {
  const known = pairs.filter(([, value]) => value || value === "");
  return html`<dl class=${kind}>${known.map(([name, value]) => html`<div><dt>${text(name)}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** Params or outputs. @param {Record<string, unknown>} values */
export function values(values) {
  return facts(Object.entries(values).map(([name, value]) => [name, text(value)]), "values");
}

/**
 * @template T
 * @param {T[]} items @param {Record<string, (item: T) => View>} columns
 * @param {View} ifEmpty @param {(item: T) => string} [key] Keeps the focus on its row as rows come and go.
 */
export function table(items, columns, ifEmpty, key) {
  if (!items.length) return html`<p class="empty">${ifEmpty}</p>`;
  const cells = (/** @type {T} */ item) => Object.entries(columns).map(([name, cell]) => html`<td data-name=${name}>${cell(item)}</td>`);
  return html`<table class="list">
    <thead><tr>${Object.keys(columns).map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
    <tbody>${items.map((item) => html`<tr key=${key?.(item)}>${cells(item)}</tr>`)}</tbody>
  </table>`;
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
  return html`<nav class="tabs" aria-label="Views">${choices.map(link)}</nav>`;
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

/** A form that shows its own failure. @param {{submit: (fields: FormData) => Promise<unknown>, children: View}} props */
export function Form({ submit, children }) {
  const [state, setState] = useState(/** @type {{isBusy?: boolean, error?: Error}} */ ({}));
  /** @param {SubmitEvent} event */
  const send = async (event) => {
    event.preventDefault();
    if (state.isBusy) return;
    setState({ isBusy: true });
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    await submit(fields).then(() => setState({}), (error) => setState({ error }));
  };
  return html`<form class="stack" onSubmit=${send} aria-busy=${state.isBusy}>${children}${trouble(state.error)}</form>`;
}
