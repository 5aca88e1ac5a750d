// JSON that loses no digit on its way.

/** JSON as somebody has typed it. It is sent as it is. */
export class Typed {
  /** Throws unless it is JSON. @param {string} text */
  constructor(text) {
    JSON.parse(text);
    this.text = text;
  }
}

/** The gateway's own fractions, which the pages calculate with. */
const MEASURED = ["load_average", "cpu_percent"];

/** Keeps as it is written a whole number that a double would round, and one such as 1.0 that it would make an integer. @param {string} text */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (key, value, context) =>
    typeof value === "number" && context && context.source !== String(value) && !MEASURED.includes(key) ? (JSON.rawJSON?.(context.source) ?? value) : value;
  return JSON.parse(text, /\b\d{16}|\.0[,}\]]/.test(text) ? exact : undefined);
}

/** @param {unknown} value Any of its fields, at any depth, may be `Typed`. @returns {string} */
export function encode(value) {
  if (value instanceof Typed) return value.text;
  if (!value || Object.getPrototypeOf(value) !== Object.prototype) return JSON.stringify(value);
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([name, field]) => `${JSON.stringify(name)}:${encode(field)}`)}}`;
}
