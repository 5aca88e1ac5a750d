// A part of a log, as a terminal would have left it on its screen.

import Anser from "anser";

import { concatenated } from "../../bytes.js";

const [NEWLINE, RETURN] = [10, 13];
const ESCAPE = "\u001b";
/** What moves the cursor, or erases in its row. */
const CONTROLS = new RegExp(`([\r\b]|${ESCAPE}\\[\\d*[ABEFGK])`);
/** Titles, links and character sets. */
const IGNORED = new RegExp(`${ESCAPE}\\][^\u0007${ESCAPE}]*(\u0007|${ESCAPE}\\\\)|${ESCAPE}[()][0-9A-B]`, "g");
/** Anser carries its colours over only to a text that begins with a code, and this one does nothing. */
const CARRY_ON = `${ESCAPE}[999m`;

/** @typedef {{offset: number, bytes: Uint8Array, size: number}} Part `size` is that of the whole log. */
/** @typedef {{at: number, spans: {content: string, fg?: string, bg?: string, decorations: string[]}[]}} Row `at` is where its line starts in the log. */

/** Where each line starts among the bytes. @param {Uint8Array} bytes */
function lineStarts(bytes) {
  const starts = [];
  for (let at = 0; at < bytes.length; at = bytes.indexOf(NEWLINE, at) + 1 || bytes.length) starts.push(at);
  return starts;
}

/** Without the rest of a line that has begun before it, if that ends `within` so many bytes, or else of a character. @param {Part} part @returns {Part} */
export function fromWholeLine(part, within = part.bytes.length - 1) {
  const line = part.bytes.subarray(0, within).indexOf(NEWLINE) + 1;
  const skipped = part.offset > 0 ? line || Math.max(0, part.bytes.findIndex((byte) => byte >> 6 !== 2)) : 0;
  return { ...part, offset: part.offset + skipped, bytes: part.bytes.subarray(skipped) };
}

/** Ends it before what is at `offset` is written over. @param {Part} part @param {number} offset @returns {Part} */
export function whileShown(part, offset) {
  const end = part.bytes.findIndex((byte, at) => at >= offset - part.offset && (byte === NEWLINE || byte === RETURN));
  return part.bytes[end] === RETURN && part.bytes[end + 1] !== NEWLINE ? { ...part, bytes: part.bytes.subarray(0, end) } : part;
}

/** @param {Part} first @param {Part} second It starts where the first ends. @returns {Part} */
export function joined(first, second) {
  return { offset: first.offset, bytes: concatenated([first.bytes, second.bytes]), size: Math.max(first.size, second.size) };
}

/** Its first or its last lines. @param {Part} part @param {"start" | "end"} side @param {number} lines @param {number} most Bytes. @returns {Part} */
export function cut(part, side, lines, most) {
  const [{ offset, bytes }, starts] = [part, lineStarts(part.bytes)];
  if (side === "start") return { ...part, bytes: bytes.subarray(0, Math.min(most, starts[lines] ?? bytes.length)) };
  const least = Math.max(0, bytes.length - most, starts.at(-lines) ?? 0);
  const from = starts.find((at) => at >= least) ?? least;
  return fromWholeLine({ ...part, offset: offset + from, bytes: bytes.subarray(from) }, 0);
}

/** What is between two columns. @param {Row["spans"]} spans @param {number} from */
function between(spans, from, to = Infinity) {
  let end = 0;
  const parts = spans.map((span) => {
    const start = (end += span.content.length) - span.content.length;
    return { ...span, content: span.content.slice(Math.max(0, from - start), Math.max(0, to - start)) };
  });
  return parts.filter((span) => span.content);
}

/** @param {Part} part */
export function rows({ offset, bytes }) {
  const [anser, decoder, starts] = [new Anser(), new TextDecoder(), lineStarts(bytes)];
  const hasCodes = bytes.includes(ESCAPE.charCodeAt(0));
  const spansOf = (/** @type {string} */ content) => (hasCodes ? anser.ansiToJson(CARRY_ON + content, { remove_empty: true }) : content ? [{ content, decorations: [] }] : []);
  /** @type {Row[]} */
  const all = [];
  let cursor = 0;
  for (const [number, start] of starts.entries()) {
    const line = decoder.decode(bytes.subarray(start, starts[number + 1]), { stream: true }).replace(/\n$/, "");
    const row = () => (all[cursor] ??= { at: offset + start, spans: [] });
    let column = 0;
    for (const [place, piece] of line.replace(IGNORED, "").split(CONTROLS).entries()) {
      const [code, given] = [piece.slice(-1), Number(piece.slice(2, -1))];
      if (place % 2 === 0) {
        const [spans, from] = [spansOf(piece), column];
        column += spans.reduce((length, span) => length + span.content.length, 0);
        if (spans.length || !place) row().spans = [...between(row().spans, 0, from), ...spans, ...between(row().spans, column)];
      } else if (code === "K") {
        row().spans = given === 2 ? [] : given ? between(row().spans, column) : between(row().spans, 0, column);
      } else {
        // It never leaves what has been written, but for a new row.
        cursor = Math.min(all.length, Math.max(0, cursor + ("AF".includes(code) ? -1 : Number("BE".includes(code))) * (given || 1)));
        column = Math.max(0, code === "\b" ? column - 1 : code === "G" ? given - 1 : "AB".includes(code) ? column : 0);
      }
    }
    row();
    cursor++;
  }
  return all;
}
