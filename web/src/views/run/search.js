// The lines of a run's logs that hold a text.

import Anser from "anser";
import { useState } from "preact/hooks";

import { list } from "../../api.js";
import { count, text } from "../../format.js";
import { html } from "../../parts/basics.js";
import { Form } from "../../parts/form.js";

const MOST = 200;

/** @param {{run: string, query: import("../../api.js").Query, label: string, show: (found: LogMatch) => View, onInput?: () => void}} props */
export function LogSearch({ run, query, label, show, onInput }) {
  const [found, setFound] = useState(/** @type {Page<LogMatch> | null} */ (null));
  const search = async (/** @type {FormData} */ fields) => {
    const grep = String(fields.get("grep"));
    setFound(grep ? await list(["runs", run, "logs"], new AbortController().signal, MOST, { ...query, grep }) : null);
  };
  return html`<div class="search" onInput=${onInput}>
    <${Form} submit=${search}><span class="row"><input type="search" name="grep" aria-label=${label} placeholder=${label} /><button>Find</button></span><//>
    ${found &&
    html`<p class="dim" role="status">${found.next ? "The first " : ""}${count(found.items.length, "line")} with that text, in its exact letter case.</p>
      <ul class="plain matches">${found.items.map((it) => html`<li>${show(it)} <code>${text(Anser.ansiToText(it.text))}</code></li>`)}</ul>`}
  </div>`;
}
