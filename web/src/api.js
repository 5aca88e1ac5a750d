// Requests to the gateway, and what the pages know of the token and the connection.

const KEY = "porpoise-token";
/** An answer that has not begun by then counts as a lost connection. */
const PATIENCE_MS = 15_000;

/** Fires `status` when `session` changes, and `stale` when what the pages show may have. */
export const events = new EventTarget();

export const session = {
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  /** The gateway has refused a token that it took before. */
  expired: false,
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
  await send(["me"], { token });
  (remember ? localStorage : sessionStorage).setItem(KEY, token);
  update({ token, expired: false });
}

export function signOut(expired = false) {
  for (const storage of [localStorage, sessionStorage]) storage.removeItem(KEY);
  update({ token: null, expired });
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** A relative URL, without the parameters that have no value. @param {string[]} path @param {Query} query */
export function url(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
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
    headers: { ...headers, authorization: `Bearer ${token}` },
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
  if (refusal.status === 401 && token === session.token) signOut(true);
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
 * @param {string[]} path @param {AbortSignal} signal @param {number} most
 * @returns {Promise<Page<T>>}
 */
export async function list(path, signal, most = 1000) {
  /** @type {Page<T>} */
  const all = { items: [], next: null };
  do {
    const page = await get(path, { limit: Math.min(most, 1000), cursor: all.next }, signal);
    all.items.push(...page.items);
    all.next = page.next;
  } while (all.next && all.items.length < most);
  return all;
}
