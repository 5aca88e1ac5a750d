// A workflow's versions: their text and files, what has changed, and going back to one.

import { get, list, post } from "../../api.js";
import { text, time } from "../../format.js";
import { useLive, useOnce } from "../../live.js";
import { html, loaded, useMay } from "../../parts/basics.js";
import { Diff } from "../../parts/diff.js";
import { fileList } from "../../parts/files.js";
import { asking } from "../../parts/form.js";
import { go, here, hereWith } from "../../place.js";

/** A version never changes, so it is read once. @param {string} name @param {number} version @returns {{data?: Workflow}} */
export function useVersion(name, version) {
  return useOnce((signal) => get(["workflows", name], { version }, signal), [name, version]);
}

/** @param {Workflow} version */
function listing({ files = [] }) {
  return files.map((file) => `${file.path} ${file.sha256.slice(0, 12)}\n`).join("");
}

/** @param {{name: string, from: number, to: number}} props */
function Changes({ name, from, to }) {
  const [earlier, later] = [useVersion(name, from), useVersion(name, to)];
  return loaded(earlier, (before) =>
    loaded(later, (after) => [
      html`<${Diff} before=${before.source} after=${after.source} />`,
      listing(before) !== listing(after) && html`<p>Its files, by their hashes:</p><${Diff} before=${listing(before)} after=${listing(after)} />`,
    ]),
  );
}

/** @param {{name: string, version: number}} props */
function Text({ name, version }) {
  return loaded(useVersion(name, version), ({ source, files = [] }) => [
    html`<pre class="source" tabindex="0">${text(source)}</pre>`,
    files.length > 0 && [html`<h2>Files</h2>`, fileList(files)],
  ]);
}

/** @param {{name: string, workflow?: Workflow}} props `workflow` is absent if it has been deleted. */
export function Source({ name, workflow }) {
  /** @type {{data?: Page<Workflow> & {opened: number}}} */
  const live = useLive(async (signal, earlier) => {
    const page = /** @type {Page<Workflow>} */ (await list(["workflows", name, "versions"], signal));
    return { ...page, opened: earlier?.opened ?? page.items[0].version };
  }, [name], 5000);
  const mayOperate = useMay("operator");
  return loaded(live, ({ items, opened }) => {
    const [version, since] = [Number(here().query.get("version")) || opened, Number(here().query.get("since"))];
    const choice = (/** @type {string} */ label, /** @type {string} */ key, /** @type {number} */ chosen) =>
      html`<label>
        ${label}
        <select onChange=${(/** @type {{currentTarget: HTMLSelectElement}} */ event) => go(hereWith({ version, [key]: event.currentTarget.value }))}>
          ${key === "since" && html`<option value="">No other</option>`}
          ${items.map((it) => html`<option key=${it.version} value=${it.version} selected=${it.version === chosen}>${it.version}: ${time(it.created_at)}, by ${text(it.created_by)}</option>`)}
        </select>
      </label>`;
    const rollback = asking("Roll back", {
      title: `Roll ${name} back to version ${version}`,
      isWide: true,
      body: [html`<p>It is stored as a new version, with its files.</p>`, workflow && html`<${Changes} name=${name} from=${workflow.version} to=${version} />`],
      submit: () => post(["workflows", name, "rollback"], { to: version, base: workflow?.version ?? 0 }).then((made) => go(hereWith({ version: made.version, since: null }))),
    });
    return html`<div class="filters">${choice("Version", "version", version)} ${choice("Compared with", "since", since)} ${mayOperate && version !== workflow?.version && rollback}</div>
      ${since ? html`<${Changes} name=${name} from=${since} to=${version} />` : html`<${Text} name=${name} version=${version} />`}`;
  });
}
