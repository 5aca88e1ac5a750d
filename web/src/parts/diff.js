// What differs between two texts.

import { structuredPatch } from "diff";
import { useMemo } from "preact/hooks";

import { text } from "../format.js";
import { html } from "./basics.js";

const PATIENCE_MS = 2000;

/** @param {{before: string, after: string}} props */
export function Diff({ before, after }) {
  const patch = useMemo(() => structuredPatch("", "", before, after, "", "", { context: 3, timeout: PATIENCE_MS }), [before, after]);
  if (!patch) return html`<p class="empty">They differ in too much to show.</p>`;
  if (!patch.hunks.length) return html`<p class="empty">The text is the same.</p>`;
  const line = (/** @type {string} */ line) => html`<${{ "+": "ins", "-": "del" }[line[0]] ?? "span"}>${text(`${line}\n`)}<//>`;
  return html`<pre class="source diff" tabindex="0">
    ${patch.hunks.map((hunk) => [html`<span class="dim">${`From line ${hunk.newStart}\n`}</span>`, hunk.lines.map(line)])}
  </pre>`;
}
