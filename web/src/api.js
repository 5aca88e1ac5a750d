// Requests to the gateway, and what the pages know of the token and the connection.

const KEY = "porpoise-token";
/** An answer that has not begun by then counts as a lost connection. */
const PATIENCE_MS = 15_000;

/** Fires `status` when `session` changes, and `stale` when what the pages show may have. */
export const events = new EventTarget();

export const session = {
  /** A token, or the secret of a person's sign-in, which is sent in the same way. */
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  /** What the sign-in page says about how the last session ended. */
  notice: "",
  offline: false,
};

/** @param {Partial<typeof session>} change */
function update(change) {
  const before = JSON.stringify(session);
  if (JSON.stringify(Object.assign(session, change)) !== before) events.dispatchEvent(new Event("status"));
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

/** Only this browser forgets the token. */
export function forget(notice = "") {
  for (const storage of [localStorage, sessionStorage]) storage.removeItem(KEY);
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
 * @param {string[]} path Beneath /v1.
 * @param {{query?: Query, body?: object, headers?: Record<string, string>, signal?: AbortSignal, token?: string | null}} options
 *   With a body it is a POST.
 */
export async function send(path, { query, body, headers, signal, token = session.token } = {}) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), PATIENCE_MS);
  const response = await fetch(url(["v1", ...path], query), {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
    signal: AbortSignal.any(signal ? [signal, late.signal] : [late.signal]),
    cache: "no-store",
  }).catch(() => null);
  clearTimeout(timer);
  signal?.throwIfAborted();
  if (response?.ok) {
    update({ offline: false });
    return response;
  }
  const problem = await response?.json().catch(() => null);
  const refusal = new Refusal(response?.status ?? 0, problem?.detail ?? "the gateway cannot be reached");
  update({ offline: refusal.isOutage });
  if (refusal.status === 401 && token && token === session.token) {
    forget(`Your token or sign-in is no longer accepted. Sign in again to go on from where you were. (${refusal.message})`);
  }
  throw refusal;
}

/** Keeps the digits of a whole number that a double would round. @param {string} text */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? (JSON.rawJSON?.(context.source) ?? value) : value;
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

/** @param {string[]} path @param {Query} [query] @param {AbortSignal} [signal] */
export async function get(path, query, signal) {
  return parse(await (await send(path, { query, signal })).text());
}

/** @param {string[]} path @param {object} [body] @param {Record<string, string>} [headers] */
export async function post(path, body = {}, headers) {
  const answer = parse(await (await send(path, { body, headers })).text());
  if (!("dry_run" in body)) events.dispatchEvent(new Event("stale"));
  return answer;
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
