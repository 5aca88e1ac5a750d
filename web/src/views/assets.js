// Assets, and the workflows that make and use them.

import { change, get, idempotencyKey, list, post, url } from "../api.js";
import { count, pairs, text, took } from "../format.js";
import { useLive } from "../live.js";
import { facts, html, lines, loaded, taskLink, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { Drawing, fitted } from "../parts/drawing.js";
import { asking } from "../parts/form.js";
import { mappingField, typedMapping } from "../parts/params.js";
import { likeness, merged, near, withSuccessors } from "../parts/shape.js";
import { paged, table } from "../parts/table.js";
import { go } from "../place.js";

const MOST_ASSETS = 1000;
/** Workflows that make and use the same assets share a box if there are more than this. */
const MOST_ALIKE = 8;

/** @param {Asset[]} assets @param {string} [chosen] */
function drawing(assets, chosen) {
  const workflows = [...new Set(assets.flatMap((it) => [...it.producers, ...it.consumers]))];
  const places = new Map(workflows.map((name, at) => [name, assets.length + at]));
  const all = withSuccessors([
    ...assets.map((it) => ({ names: [it.name], needs: it.producers.map((name) => places.get(name) ?? 0) })),
    ...workflows.map((name) => ({ names: [name], needs: [...assets.keys()].filter((at) => assets[at].consumers.includes(name)) })),
  ]);
  const alike = Map.groupBy(all.slice(assets.length), likeness);
  const nodes = merged(all, (node, at) => (at >= assets.length && (alike.get(likeness(node))?.length ?? 0) > MOST_ALIKE ? likeness(node) : at));
  const box = (/** @type {number} */ at) => {
    const [asset, { names, needs, next }] = [assets.at(at), nodes[at]];
    if (names.length > 1) {
      return html`<a class="node" href=${url(["assets", assets[next[0] ?? needs[0]].name])}><strong>${count(names.length, "workflow")}</strong><small>${text(names[0])} and others</small></a>`;
    }
    return html`<a class="node ${asset ? "asset running" : ""}" href=${url([asset ? "assets" : "workflows", names[0]])} aria-current=${Boolean(asset) && names[0] === chosen}>
      <strong>${fitted(names[0])}</strong><small>${!asset ? "workflow" : asset.last ? `updated ${took(asset.last.at)} ago` : "never updated"}</small>
    </a>`;
  };
  const shown = near(nodes, chosen ?? "");
  return html`<${Drawing} nodes=${nodes} shown=${shown} box=${box} focus=${assets.findIndex((it) => it.name === chosen)} direction="LR" />
    ${shown.length < nodes.length && html`<p class="dim">This is a part of the graph. Choose an asset to see what is around it.</p>`}`;
}

/** @param {string[]} names */
function workflows(names) {
  return names.length > 0 && html`<span>${names.map((name, at) => [at > 0 && ", ", workflowLink(name)])}</span>`;
}

/** @type {import("../parts/table.js").Layout<Asset>} */
const ASSETS = {
  columns: {
    Asset: (it) => html`<a href=${url(["assets", it.name])}>${text(it.name)}</a>`,
    "Last update": (it) => it.last && lines(when(it.last.at), `of ${count(it.updates, "update")}`),
    "Produced by": (it) => workflows(it.producers),
    Triggers: (it) => workflows(it.consumers),
  },
  id: (it) => it.name,
  ifEmpty: html`No workflow has <code>produces</code> or <code>triggered_by</code>.`,
};

/** @type {import("../parts/table.js").Layout<AssetUpdate>} */
const UPDATES = {
  columns: { Update: (it) => it.number, Time: (it) => when(it.at), By: (it) => text(it.by), Task: (it) => it.run && it.task && taskLink(it.run, it.task), Data: (it) => pairs(it.data) },
  id: (it) => String(it.number),
  ifEmpty: "It has had no update in the last 90 days.",
  isNewestFirst: true,
};

/** @param {{name: string}} props */
function One({ name }) {
  /** @type {{data?: Asset}} */
  const live = useLive((signal) => get(["assets", name], {}, signal), [name]);
  const [key, mayRun, mayOperate] = [idempotencyKey(), useMay("runner"), useMay("operator")];
  const touch = asking("Record an update", {
    body: [html`<p>This starts what ${text(name)} triggers.</p>`, mappingField("Data", "data", "For the runs that it starts. Any viewer can read it.")],
    submit: (fields) => post(["assets", name, "events"], { data: typedMapping(fields, "data") }, key),
  });
  const remove = asking("Delete", { look: "danger", title: `Delete ${name}`, body: html`<p>Its updates go with it.</p>`, submit: () => change("DELETE", ["assets", name]).then(() => go(url(["assets"]))) });
  return loaded(live, ({ producers, consumers }) => [
    html`<div class="heading"><h2>Updates</h2>${mayRun && touch}${mayOperate && !producers.length && !consumers.length && remove}</div>`,
    facts([["Produced by", workflows(producers)], ["Triggers", workflows(consumers)]]),
    paged(["assets", name, "events"], UPDATES),
  ]);
}

/** @param {{name?: string}} props */
export default function Assets({ name }) {
  useTitle(name ?? "Assets");
  /** @type {{data?: Page<Asset>}} */
  const live = useLive((signal) => list(["assets"], signal, MOST_ASSETS), []);
  return html`<h1>${text(name ?? "Assets")}</h1>
    <div class="stack">
      ${loaded(live, ({ items, next }) => [
        items.length > 0 && drawing(items, name),
        !name && table(items, ASSETS),
        next && html`<p class="dim">These are the first ${items.length.toLocaleString()}.</p>`,
      ])}
      ${name && html`<div><${One} name=${name} query=${location.search} /></div>`}
    </div>`;
}
