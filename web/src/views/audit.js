import { project } from "../api.js";
import { text } from "../format.js";
import { badge, html, lines, useTitle, when } from "../parts/basics.js";
import { filterBar } from "../parts/form.js";
import { paged } from "../parts/table.js";
import { here } from "../place.js";

const FILTERS = {
  by: { label: "By" },
  action: { label: "Action", placeholder: "secret.set" },
  target: { label: "Target" },
  outcome: { label: "Outcome", choices: ["", "done", "refused"] },
  since: { label: "Since", placeholder: "30d" },
  until: { label: "Until" },
};

/** @type {import("../parts/table.js").Layout<AuditEntry>} */
const LAYOUT = {
  columns: {
    Time: (it) => when(it.at),
    By: (it) => lines(text(it.by), html`<span class="nowrap">${it.from}</span>`),
    Action: (it) => html`<span><span class="nowrap">${it.action}</span> ${it.outcome === "refused" && badge("failed", "refused")}</span>`,
    Target: (it) => lines(text(it.target), it.project !== project() && `in ${text(it.project ?? "the whole install")}`),
    Detail: (it) => text(it.detail ?? ""),
  },
  id: (it) => JSON.stringify(it),
  ifEmpty: "No entries match.",
  isNewestFirst: true,
};

export default function Audit() {
  useTitle("Audit log");
  const filter = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, here().query.get(name)]));
  return [html`<h1>Audit log</h1>`, filterBar(FILTERS), paged(["audit"], LAYOUT, filter)];
}
