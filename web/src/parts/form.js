// Forms, their fields, and the dialog that asks before a change.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { project } from "../api.js";
import { text } from "../format.js";
import { useEvent } from "../live.js";
import { go, here, hereWith } from "../place.js";
import { html, trouble } from "./basics.js";

/** Marks the field that a refusal names, and brings both into sight. @param {HTMLFormElement} form @param {Error | undefined} error */
function pointOut(form, error) {
  const fields = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]);
  const isNamed = (/** @type {string} */ name) => [`"${name}"`, `\`${name}\``, `${name}:`].some((it) => error?.message.includes(it));
  const blamed = fields.find((field) => isNamed(field.name.replace(/^value of /, "")));
  for (const field of fields) field.ariaInvalid = field === blamed ? "true" : null;
  blamed?.focus({ preventScroll: true });
  form.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
}

/** A form that shows its own failure. @param {{submit: (fields: FormData) => Promise<unknown>, children: View}} props */
export function Form({ submit, children }) {
  const [state, setState] = useState(/** @type {{isBusy?: boolean, error?: Error}} */ ({}));
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  useLayoutEffect(() => void (form.current && pointOut(form.current, state.error)), [state.error]);
  /** @param {SubmitEvent} event */
  const send = async (event) => {
    event.preventDefault();
    if (state.isBusy || !form.current) return;
    setState({ isBusy: true });
    try {
      await submit(new FormData(form.current));
      setState({});
    } catch (error) {
      setState({ error: /** @type {Error} */ (error) });
    }
  };
  // A key that is still down from opening the form does not send it.
  const guard = (/** @type {KeyboardEvent} */ event) => event.repeat && event.key === "Enter" && event.preventDefault();
  return html`<form class="stack" ref=${form} onSubmit=${send} onKeyDown=${guard} aria-busy=${state.isBusy}>${children}${trouble(state.error)}</form>`;
}

/**
 * Once it is shown, only its user changes what it holds.
 * @param {string} label @param {string} name
 * @param {{value?: unknown, hint?: string, choices?: string[], rows?: number} & Record<string, unknown>} options The others are attributes.
 */
export function field(label, name, { value, hint, choices, ...attributes } = {}) {
  const usual = value == null ? "" : String(value);
  const options = choices?.map((choice) => html`<option value=${choice} selected=${choice === usual}>${text(choice)}</option>`);
  const control = options
    ? html`<select name=${name} ...${attributes}>${options}</select>`
    : html`<${attributes.rows ? "textarea" : "input"} name=${name} defaultValue=${usual} autocomplete="off" spellcheck=${false} ...${attributes} />`;
  return html`<div class="field"><label><span>${label}</span>${control}</label>${hint && html`<small>${hint}</small>`}</div>`;
}

/** @param {View} label @param {string} name @param {{value?: string, isOn?: boolean}} options */
export function checkbox(label, name, { value, isOn } = {}) {
  return html`<label class="check"><input type="checkbox" name=${name} value=${value ?? "on"} defaultChecked=${isOn} /> ${label}</label>`;
}

/** What has been typed, if anything. @param {FormData} fields @param {string} name */
export function typed(fields, name) {
  return String(fields.get(name) ?? "") || undefined;
}

/** The same as a list, between commas or on lines. @param {FormData} fields @param {string} name */
export function typedList(fields, name) {
  return (typed(fields, name) ?? "").split(/[,\n]/).map((it) => it.trim()).filter(Boolean);
}

/** Fields that are kept in the page's address. @param {Record<string, {label: string, choices?: string[], placeholder?: string}>} filters */
export function filterBar(filters) {
  const apply = (/** @type {Event} */ event) => {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    const href = hereWith({ ...Object.fromEntries([...fields].map(([name, value]) => [name, String(value).trim()])), cursor: null });
    if (href !== hereWith({})) go(href);
  };
  const each = Object.entries(filters).map(([name, { label, ...options }]) => field(label, name, { value: here().query.get(name), ...options }));
  return html`<${Filters} apply=${apply}>${each}<button>Find</button><//>`;
}

/** @param {{apply: (event: Event) => void, children: View}} props */
function Filters({ apply, children }) {
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  // Back and Forward change the address under it.
  useLayoutEffect(() => {
    const fields = /** @type {NodeListOf<HTMLInputElement>} */ (form.current?.querySelectorAll("[name]"));
    for (const field of fields) field.value = here().query.get(field.name) ?? "";
  }, [location.search]);
  const chosen = (/** @type {Event} */ event) => event.target instanceof HTMLSelectElement && apply(event);
  return html`<form class="filters" role="search" ref=${form} onSubmit=${apply} onChange=${chosen}>${children}</form>`;
}

/**
 * @typedef {object} Question
 * @property {string} label Of the button that confirms. @property {string} [title] @property {string} [look]
 * @property {View} body @property {boolean} [isWide]
 * @property {(fields: FormData, isOpen: () => boolean) => Promise<unknown>} [submit] Without it, the dialog only tells.
 */

const dialogs = Object.assign(new EventTarget(), { open: /** @type {Question | null} */ (null), count: 0, place: "" });

/** What was asked on one page is not sent from another. */
function place() {
  return `${location.pathname} ${project()}`;
}

/** The dialog belongs to no view, so it stays as it is whatever arrives behind it. @param {Question | null} question */
export function showDialog(question) {
  Object.assign(dialogs, { open: question, count: dialogs.count + 1, place: place() }).dispatchEvent(new Event("change"));
}

/** @param {string} label @param {Omit<Question, "label">} question */
export function asking(label, question) {
  return html`<button type="button" key=${label} class=${question.look} onClick=${() => showDialog({ label, ...question })}>${label}</button>`;
}

/** There is one, around all views. */
export function Dialog() {
  useEvent(dialogs, "change");
  const [{ open, count }, dialog] = [dialogs, useRef(/** @type {HTMLDialogElement | null} */ (null))];
  useLayoutEffect(() => dialog.current?.showModal(), [count]);
  useEffect(() => void (dialogs.open && dialogs.place !== place() && showDialog(null)), [place()]);
  useEffect(() => () => showDialog(null), []);
  if (!open) return null;
  const { label, title = label, look = "primary", body, isWide, submit } = open;
  const close = () => dialogs.count === count && dialog.current?.close();
  return html`<dialog key=${count} ref=${dialog} class=${isWide ? "wide" : null} aria-label=${text(title)} onClose=${() => dialogs.count === count && showDialog(null)}>
    <${Form} submit=${async (/** @type {FormData} */ fields) => submit?.(fields, () => dialogs.count === count && dialogs.place === place()).then(close)}>
      <h2>${text(title)}</h2>
      ${body}
      <p class="row">${submit && html`<button class=${look}>${label}</button>`}<button type="button" onClick=${close}>${submit ? "Back" : "Close"}</button></p>
    <//>
  </dialog>`;
}
