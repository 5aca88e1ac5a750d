// The keys and values that the format's schema allows at the cursor.

import { syntaxTree } from "@codemirror/language";

import { taskNames } from "./edits.js";

/** @typedef {import("@codemirror/autocomplete").CompletionContext} Context */
/**
 * @typedef {object} Schema
 * @property {string} [$ref] @property {string} [description] @property {string | string[]} [type] @property {unknown} [const] @property {unknown[]} [enum]
 * @property {Schema[]} [anyOf] @property {Schema[]} [oneOf] @property {Schema[]} [allOf] @property {Schema} [items]
 * @property {Record<string, Schema>} [properties] @property {Schema | boolean} [additionalProperties] @property {Record<string, Schema>} [definitions]
 */

/** Each form that a value may have, and that the items of a list may. @param {Schema} root @param {Schema | boolean | undefined} schema @returns {Schema[]} */
function forms(root, schema) {
  if (typeof schema !== "object") return [];
  const { $ref, anyOf = [], oneOf = [], allOf = [], items } = schema;
  return [schema, ...[root.definitions?.[$ref?.split("/").at(-1) ?? ""], ...anyOf, ...oneOf, ...allOf, items].flatMap((it) => forms(root, it))];
}

/** The keys that lead to the cursor. Half-typed text has no sound tree, so the indentation counts outside of braces. @param {Context} context @param {number} from */
function keysAbove({ state }, from) {
  const [line, keys] = [state.doc.lineAt(from), /** @type {string[]} */ ([])];
  let outermost = from;
  for (let node = /** @type {import("./edits.js").Syntax | null} */ (syntaxTree(state).resolveInner(from, 1)); node; node = node.parent) {
    if (node.name.startsWith("Flow")) outermost = node.from;
    const key = node.name === "Pair" && node.parent?.name === "FlowMapping" && node.getChild("Key");
    if (key && key.to < from) keys.unshift(state.sliceDoc(key.from, key.to));
  }
  const start = outermost < line.from ? state.doc.lineAt(outermost) : line;
  for (let [number, depth] = [start.number, Infinity]; number > 0 && depth > 0; number--) {
    const text = number === start.number ? state.sliceDoc(start.from, outermost) : state.doc.line(number).text;
    const [, margin = "", key] = /^([ -]*)(?:([^\s#:{[][^:]*):(?: |$))?/.exec(text) ?? [];
    if (margin.length >= depth || (!key && number !== start.number)) continue;
    depth = margin.length;
    if (key) keys.unshift(key);
  }
  return keys.map((key) => key.trim().replace(/^["']|["']$/g, ""));
}

/** @param {Schema} root @returns {import("@codemirror/autocomplete").CompletionSource} */
export function completion(root) {
  return (context) => {
    const word = context.matchBefore(/[\p{L}\p{N}_-]*/u);
    if (!word || (!word.text && !context.explicit) || /Comment|BlockLiteral/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name)) return null;
    const keys = keysAbove(context, word.from);
    if (["needs", "inputs"].includes(keys.at(-1) ?? "") && keys[0] === "tasks") return { from: word.from, options: taskNames(context.state.doc.toString()).map((label) => ({ label })) };
    const allowed = keys.reduce((all, key) => all.flatMap((it) => forms(root, it.properties?.[key] ?? it.additionalProperties)), forms(root, root));
    const before = context.state.sliceDoc(context.state.doc.lineAt(word.from).from, word.from);
    const isKey = /(^[ -]*|[{,] *)$/.test(before);
    const options = allowed.flatMap((it) => [
      ...Object.entries((isKey && it.properties) || {}).map(([label, inner]) => ({ label, apply: `${label}: `, info: forms(root, inner).find((form) => form.description)?.description })),
      ...[it.const, ...(it.enum ?? []), ...(String(it.type).startsWith("boolean") ? [true, false] : [])].filter((value) => value != null).map((value) => ({ label: String(value), info: it.description })),
    ]);
    return { from: word.from, options, validFor: /^[\w-]*$/ };
  };
}
