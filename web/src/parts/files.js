// Stored files: artifacts, and those of a version.

import { download, get } from "../api.js";
import { count, size, text } from "../format.js";
import { useOnce } from "../live.js";
import { html, loaded } from "./basics.js";
import { Form } from "./form.js";

/** @param {StoredFile[]} files */
export function fileList(files) {
  const row = (/** @type {StoredFile} */ file) =>
    html`<li key=${file.path}>
      <${Form} submit=${() => download(["blobs", file.sha256], {}, file.path.split("/").at(-1) ?? "")}>
        <span><button class="link" title="Download">${text(file.path)}</button> <span class="dim nowrap">${size(file.size)}</span></span>
      <//>
    </li>`;
  return html`<ul class="plain files" aria-label=${count(files.length, "file")}>${files.map(row)}</ul>`;
}

/** @param {{path: string[], since: string | null}} props `since` tells the task's ends apart. */
export function Artifacts({ path, since }) {
  /** @type {{data?: Page<StoredFile>, error?: Error}} */
  const live = useOnce((signal) => get([...path, "artifacts"], {}, signal), [path, since]);
  return (live.data ?? live.error) && loaded(live, ({ items }) => items.length > 0 && [html`<h3>Artifacts</h3>`, fileList(items)]);
}
