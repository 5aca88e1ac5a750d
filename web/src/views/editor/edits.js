// The smallest changes to a workflow's text that add a task or change its needs. All else, comments too, stays as it is.

import { yamlLanguage } from "@codemirror/lang-yaml";

/** @typedef {ReturnType<typeof yamlLanguage.parser.parse>["topNode"]} Syntax */
/** @typedef {{from: number, to?: number, insert?: string}} Edit */

const MAPPINGS = ["BlockMapping", "FlowMapping"];

/** Past an anchor or a tag. @param {Syntax | null | undefined} node @returns {Syntax | null | undefined} */
function bare(node) {
  return node && ["Anchored", "Tagged"].includes(node.name) ? bare(node.lastChild) : node;
}

/** @param {string} source @param {Syntax | null} node A key or an item. */
function scalar(source, node) {
  const written = source.slice(node?.from, node?.to).trim();
  if (written.startsWith("'")) return written.slice(1, -1).replaceAll("''", "'");
  try {
    return written.startsWith('"') ? JSON.parse(written) : written;
  } catch {
    return written;
  }
}

/** @param {string} source @param {Syntax | null | undefined} mapping @param {string} key */
function pair(source, mapping, key) {
  return mapping?.getChildren("Pair").find((it) => scalar(source, it.getChild("Key")).normalize() === key);
}

/** @param {string} source */
function tasks(source) {
  const document = yamlLanguage.parser.parse(source.replace(/^\uFEFF/, "\n")).topNode.getChild("Document");
  const all = bare(pair(source, MAPPINGS.map((name) => document?.getChild(name)).find(Boolean), "tasks")?.lastChild);
  return all && MAPPINGS.includes(all.name) ? all : undefined;
}

/** @param {string} source @param {number} at */
function lineStart(source, at) {
  return source.lastIndexOf("\n", at - 1) + 1;
}

/** Of the line on which a node ends. @param {string} source @param {Syntax} node */
function lineEnd(source, node) {
  const end = source.indexOf("\n", node.from + source.slice(node.from, node.to).trimEnd().length);
  return end < 0 ? source.length : end;
}

/** @param {string} source @param {number} at */
function indent(source, at) {
  return " ".repeat(at - lineStart(source, at));
}

/** Plain where YAML cannot misread it, and else as JSON. @param {string} source @param {string} name */
function written(source, name) {
  const isPlain = /^[\p{L}_][\p{L}\p{N}_-]*$/u.test(name) && !/^(true|false|null)$/i.test(name);
  return isPlain && !source.trimStart().startsWith("{") ? name : JSON.stringify(name);
}

/** Even in a text that is not valid. @param {string} source @returns {string[]} */
export function taskNames(source) {
  return tasks(source)?.getChildren("Pair").map((it) => scalar(source, it.getChild("Key"))) ?? [];
}

/** Where a task is defined, if this file does that. @param {string} source @param {string} name */
export function placeOf(source, name) {
  return pair(source, tasks(source), name)?.from;
}

/** @param {string} source @param {string} name @param {string[]} needs @param {string} script @returns {Edit} */
export function addTask(source, name, needs, script) {
  const all = tasks(source);
  const last = all?.getChildren("Pair").at(-1);
  if (!all || !last) throw new Error("This file has no `tasks` of its own to add to.");
  const [key, list] = [written(source, name), needs.map((it) => written(source, it)).join(", ")];
  const entries = [list && `${written(source, "needs")}: [${list}]`, `${written(source, "shell")}: ${JSON.stringify(script)}`].filter(Boolean);
  const own = indent(source, last.from);
  if (all.name === "FlowMapping") {
    const isOnItsLine = !source.slice(lineStart(source, last.from), last.from).trim();
    return { from: last.to, insert: `,${isOnItsLine ? `\n${own}` : " "}${key}: { ${entries.join(", ")} }` };
  }
  // After `|+`, blank lines are a part of the text.
  const [end, keepsBlanks] = [lineEnd(source, last), /[|>]\d?\+/.test(source.slice(last.from, last.to))];
  return { from: end + (keepsBlanks ? (/^(\n *(?=\n))*/.exec(source.slice(end))?.[0].length ?? 0) : 0), insert: `\n${own}${key}:${entries.map((it) => `\n${own}${own || "  "}${it}`).join("")}` };
}

/**
 * Adds a need, or removes one that the task has.
 * @param {string} source @param {string} task @param {string[]} needs All that it has, from `defaults` too. @param {string} need @returns {Edit}
 */
export function toggleNeed(source, task, needs, need) {
  const definition = pair(source, tasks(source), task)?.lastChild;
  const keys = bare(definition);
  const first = keys?.getChild("Pair");
  if (!keys || !first) throw new Error(`The keys of ${task} are written elsewhere, in an included file or at an anchor. Change them there.`);
  const isAdded = !needs.includes(need);
  const whole = `[${(isAdded ? [...needs, need] : needs.filter((it) => it !== need)).map((it) => written(source, it)).join(", ")}]`;
  const own = pair(source, keys, "needs");
  const anchors = [definition, own?.lastChild].flatMap((node) => node?.getChild("Anchor") ?? []).map((it) => source.slice(it.from + 1, it.to));
  const shared = anchors.find((name) => source.includes(`*${name}`));
  if (shared) throw new Error(`Other tasks would change too, through the anchor &${shared}. Change the text.`);
  if (!own) return { from: first.from, insert: `${written(source, "needs")}: ${whole}${keys.name === "FlowMapping" ? ", " : `\n${indent(source, first.from)}`}` };
  const list = /** @type {Syntax} */ (bare(own.lastChild));
  if (list.name === ":") return { from: list.to, insert: ` ${whole}` };
  const items = list.getChildren("Item");
  const [last, at] = [items.at(-1), items.findIndex((item) => scalar(source, item).normalize() === need)];
  const isBlock = list.name === "BlockSequence";
  if (!last || (!isAdded && at < 0)) return { from: list.from, to: list.to, insert: whole };
  if (isAdded) return isBlock ? { from: lineEnd(source, last), insert: `\n${indent(source, list.from)}- ${written(source, need)}` } : { from: last.to, insert: `, ${written(source, need)}` };
  const item = items[at];
  const colon = own.getChild(":")?.to ?? list.from;
  if (isBlock && items.length === 1) return { from: colon, to: lineEnd(source, item), insert: ` []${source.slice(colon, lineStart(source, item.from) - 1)}` };
  if (isBlock) return { from: lineStart(source, item.from) - 1, to: lineEnd(source, item) };
  // Its comma goes with it.
  const [before, after] = [/, *$/.exec(source.slice(list.from, item.from)), /^ *, */.exec(source.slice(item.to, list.to))];
  return after ? { from: item.from, to: item.to + after[0].length } : { from: item.from - (before?.[0].length ?? 0), to: item.to };
}
