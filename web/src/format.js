// Values in words.

/** What a terminal would act on, or what would reorder the text around it. */
const ACTING = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Any value as text, with its control characters written out. @param {unknown} value */
export function text(value) {
  const plain = typeof value === "string" ? value : JSON.stringify(value);
  return plain.replaceAll("\r\n", "\n").replace(ACTING, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/** @param {string} state Of a run or a task. */
export function hasEnded(state) {
  return !["pending", "waiting", "queued", "running", "paused"].includes(state);
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return `${Math.floor(seconds / 86_400)} d ${Math.floor(seconds / 3600) % 24} h`;
}

/** How long something took, or has taken so far. @param {string} start @param {string | null} [end] */
export function took(start, end) {
  return duration((end ? Date.parse(end) : Date.now()) - Date.parse(start));
}

/** The first format takes long to make, so no request waits for it. @param {Intl.DateTimeFormatOptions} options */
export function lazyFormat(options) {
  /** @type {Intl.DateTimeFormat | undefined} */
  let made;
  return () => (made ??= new Intl.DateTimeFormat(undefined, options));
}

const clock = lazyFormat({
  ...{ year: "numeric", month: "short", day: "numeric" },
  ...{ hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short" },
});

/** On the browser's clock, whose zone it names. @param {string} instant */
export function time(instant) {
  return clock().format(new Date(instant));
}

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

/** The end of an id is what differs between runs of one moment. @param {string} id */
export function short(id) {
  return id.slice(-8);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB` : count(bytes, "byte");
}

/** Those of its parts of which `all` has any. @param {Resources} resources @param {Resources} all */
export function amount({ millicores, memory, gpus }, all = { millicores, memory, gpus }) {
  return [all.millicores && count(millicores / 1000, "core"), all.memory && size(memory), all.gpus && count(gpus, "GPU")].filter(Boolean).join(", ");
}

/** Params or outputs on one line. @param {Record<string, unknown>} values */
export function pairs(values) {
  return Object.entries(values).map(([name, value]) => `${text(name)}=${text(value)}`).join(" ");
}

/** How long a task's latest attempt has run, if it has. A mark ends a task that did not run until then. @param {TaskOutline} task */
export function ranFor({ state, is_marked, started_ms, ended_ms = Date.now() }) {
  return started_ms && !is_marked && (hasEnded(state) || state === "running") ? ended_ms - started_ms : null;
}

/** The same for a run. One that has been retried was at rest for some of its time, and has none. @param {Run} run */
export function lasted(run) {
  return run.generation > 1 ? null : (run.ended_at ? Date.parse(run.ended_at) : Date.now()) - Date.parse(run.created_at);
}

/** The task of an item such as `load[3]`, or the workflow of a group's run such as `nightly[load]`. @param {string} name */
export function owner(name) {
  return name.split("[")[0];
}
