// A part of a log, as a terminal would have left it on its screen.

import Anser from "anser";

const NEWLINE = 10;
const ESCAPE = "\u001b";
/** A return to the line's start, or a move up. */
const MOVES = new RegExp(`(\r|${ESCAPE}\\[\\d*[AF])`);
/** Titles, links and character sets. */
const IGNORED = new RegExp(`${ESCAPE}\\][^\u0007${ESCAPE}]*(\u0007|${ESCAPE}\\\\)|${ESCAPE}[()][0-9A-B]`, "g");
/** Anser carries its colours over only to a text that begins with a code, and this one does nothing. */
const CARRY_ON = `${ESCAPE}[999m`;

/** @typedef {{offset: number, bytes: Uint8Array, size: number}} Part `size` is that of the whole log. */
/** @typedef {{at: number, spans: import("anser").AnserJsonEntry[]}} Row `at` is where its line starts in the log. */

/** Where each line starts among the bytes. @param {Uint8Array} bytes */
function lineStarts(bytes) {
  const starts = [];
  for (let at = 0; at < bytes.length; at = bytes.indexOf(NEWLINE, at) + 1 || bytes.length) starts.push(at);
  return starts;
}

/** Without the rest of a line that has begun before it. @param {Part} part @returns {Part} */
export function fromWholeLine(part) {
  const skipped = part.offset > 0 ? (part.bytes.indexOf(NEWLINE) + 1) % (part.bytes.length || 1) : 0;
  return { ...part, offset: part.offset + skipped, bytes: part.bytes.subarray(skipped) };
}

/** @param {Part} first @param {Part} second It starts where the first ends. @returns {Part} */
export function joined(first, second) {
  const bytes = new Uint8Array(first.bytes.length + second.bytes.length);
  bytes.set(first.bytes);
  bytes.set(second.bytes, first.bytes.length);
  return { offset: first.offset, bytes, size: Math.max(first.size, second.size) };
}

/** Its first or its last lines. @param {Part} part @param {"start" | "end"} side @param {number} lines @param {number} most Bytes. @returns {Part} */
export function cut(part, side, lines, most) {
  const [{ offset, bytes }, starts] = [part, lineStarts(part.bytes)];
  if (side === "start") return { ...part, bytes: bytes.subarray(0, Math.min(most, starts[lines] ?? bytes.length)) };
  const least = Math.max(0, bytes.length - most, starts.at(-lines) ?? 0);
  const from = starts.find((at) => at >= least) ?? least;
  return { ...part, offset: offset + from, bytes: bytes.subarray(from) };
}

/** What is written over a row replaces it. @param {Part} part */
export function rows({ offset, bytes }) {
  const [anser, decoder, starts] = [new Anser(), new TextDecoder(), lineStarts(bytes)];
  /** @type {Row[]} */
  const all = [];
  let cursor = 0;
  for (const [number, start] of starts.entries()) {
    const line = decoder.decode(bytes.subarray(start, starts[number + 1]), { stream: true }).replace(/\n$/, "");
    all[cursor] ??= { at: offset + start, spans: [] };
    for (const [place, piece] of line.replace(IGNORED, "").split(MOVES).entries()) {
      if (place % 2) cursor = Math.max(0, cursor - (piece === "\r" ? 0 : Number(piece.slice(2, -1) || 1)));
      const spans = place % 2 ? [] : anser.ansiToJson(CARRY_ON + piece, { remove_empty: true });
      if (spans.length) all[cursor].spans = spans;
    }
    cursor++;
  }
  return all;
}
