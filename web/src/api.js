// Requests to the gateway, and what the pages know of the token and the connection.

import { concatenated } from "./bytes.js";
import { encode, parse } from "./json.js";

const KEY = "porpoise-token";
/** An answer that has stood still for so long counts as a lost connection. */
const PATIENCE_MS = 10_000;

/** Fires `status` when `session` changes, and `stale` when what the pages show may have. */
export const events = new EventTarget();

export const session = {
  /** A token, or the secret of a person's sign-in, which is sent in the same way. */
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  /** What the sign-in page says about how the last session ended. */
  notice: "",
  offline: false,
};

/** @param {Partial<typeof session>} fields */
function update(fields) {
  const before = JSON.stringify(session);
  if (JSON.stringify(Object.assign(session, fields)) !== before) events.dispatchEvent(new Event("status"));
}

export class Refusal extends Error {
  /** @param {number} status 0 if no answer came. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get isOutage() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

/** @param {string} token @param {boolean} remember */
export async function signIn(token, remember) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal(400, "a token has no spaces or accents: copy it again");
  await send(["me"], { token, query: ANY_PROJECT });
  (remember ? localStorage : sessionStorage).setItem(KEY, token);
  update({ token, notice: "" });
}

/** Only this browser forgets the token. One that another tab has stored since stays. */
export function forget(notice = "") {
  for (const storage of [localStorage, sessionStorage]) if (storage.getItem(KEY) === session.token) storage.removeItem(KEY);
  update({ token: null, notice });
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export const DEFAULT_PROJECT = "default";
/** The query of a request that is not about the chosen project. */
export const ANY_PROJECT = { project: null };

/** The one that the page's address names. */
export function project() {
  return new URLSearchParams(location.search).get("project") || DEFAULT_PROJECT;
}

/**
 * A relative URL in the chosen project, unless `query` names another, and without the parameters that have no value.
 * @param {string[]} path @param {Query} query
 */
export function url(path, query = {}) {
  const all = Object.entries({ project: project(), ...query });
  const given = all.filter(([name, value]) => value != null && value !== "" && !(name === "project" && value === DEFAULT_PROJECT));
  const search = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return `./${path.map(encodeURIComponent).join("/")}${search && "?"}${search}`;
}

/**
 * @typedef {object} Options
 * @property {string} [method] By default GET, or with a body POST.
 * @property {Query} [query] @property {object | string} [body] @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal] @property {string | null} [token] @property {number} [patience] In milliseconds.
 */

/** Gives an answer once all of it has come, or null. @param {string} href @param {number} patience @param {RequestInit} request */
async function fetchWhole(href, patience, request) {
  const late = new AbortController();
  let timer = 0;
  const waitOn = () => {
    clearTimeout(timer);
    timer = setTimeout(() => late.abort(), patience);
  };
  try {
    waitOn();
    const response = await fetch(href, { ...request, signal: AbortSignal.any(request.signal ? [request.signal, late.signal] : [late.signal]) });
    const [reader, pieces] = [response.body?.getReader(), /** @type {Uint8Array<ArrayBuffer>[]} */ ([])];
    for (let piece; (piece = (await reader?.read())?.value); waitOn()) pieces.push(piece);
    return { ok: response.ok, status: response.status, headers: response.headers, pieces };
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
  }
}

/** An answer's JSON. @param {{pieces: Uint8Array[]}} answer */
async function parsed({ pieces }) {
  return parse(new TextDecoder().decode(concatenated(pieces)) || "null");
}

/** @param {string[]} path Beneath /v1. @param {Options} options */
export async function send(path, { query, body, method = body === undefined ? "GET" : "POST", headers, signal, patience = PATIENCE_MS, token = session.token } = {}) {
  const response = await fetchWhole(url(["v1", ...path], query), patience, {
    method,
    body: typeof body === "object" ? encode(body) : body,
    headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
    signal,
    cache: "no-store",
  });
  signal?.throwIfAborted();
  if (response?.ok) {
    update({ offline: false });
    return response;
  }
  // A proxy's refusal may be no JSON.
  const problem = response && (await parsed(response).catch(() => null));
  const refusal = new Refusal(response?.status ?? 0, problem?.detail ?? "the gateway cannot be reached");
  update({ offline: refusal.isOutage });
  if (refusal.status === 401 && token && token === session.token) {
    forget(`Your token or sign-in is no longer accepted. Sign in again to go on from where you were. (${refusal.message})`);
  }
  throw refusal;
}

/** A request that changes nothing. @param {string[]} path @param {Options} options */
export async function ask(path, options) {
  return parsed(await send(path, options));
}

/** @param {string[]} path @param {Query} [query] @param {AbortSignal} [signal] */
export function get(path, query, signal) {
  return ask(path, { query, signal });
}

/** Turns a 404 into null. @param {Error} error */
export function absent(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}

/** Has the views load again, whatever comes of it. @param {string} method @param {string[]} path @param {Options} [options] */
export function change(method, path, options) {
  return ask(path, { method, ...options }).finally(() => events.dispatchEvent(new Event("stale")));
}

/** @param {string[]} path @param {object} [body] @param {Record<string, string>} [headers] */
export function post(path, body = {}, headers) {
  return change("POST", path, { body, headers });
}

/** Saves an answer as a file. @param {string[]} path @param {Query} query @param {string} name */
export async function download(path, query, name) {
  const href = URL.createObjectURL(new Blob((await send(path, { query })).pieces, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** With it, a second press after a lost answer does nothing more. */
export function idempotencyKey() {
  return { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

/**
 * Pages of a list, until it ends or has `most` items.
 * @template T
 * @param {string[]} path @param {AbortSignal} signal @param {number} most @param {Query} [query]
 * @returns {Promise<Page<T>>}
 */
export async function list(path, signal, most = 1000, query = {}) {
  /** @type {Page<T>} */
  const all = { items: [], next: null };
  do {
    const page = await get(path, { ...query, limit: Math.min(most, 1000), cursor: all.next }, signal);
    all.items.push(...page.items);
    all.next = page.next;
  } while (all.next && all.items.length < most);
  return all;
}
