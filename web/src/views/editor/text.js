// CodeMirror, as the pages set it up.

import { autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const COLOURS = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--blue)" },
  { tag: tags.string, color: "var(--green)" },
  { tag: [tags.comment, tags.meta], color: "var(--dim)", fontStyle: "italic" },
  { tag: [tags.labelName, tags.typeName], color: "var(--amber)" },
]);

const SURFACE = { background: "var(--card)", color: "var(--ink)", borderColor: "var(--line)" };
const THEME = EditorView.theme({
  "&": { height: "100%", fontSize: "13px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)" },
  ".cm-content": { caretColor: "var(--ink)" },
  ".cm-gutters": { ...SURFACE, color: "var(--dim)" },
  // In place of its pictures, which the pages' policy does not load.
  ".cm-lintRange-error": { backgroundImage: "none", textDecoration: "underline wavy var(--red)" },
  ".cm-lint-marker-error": { content: "normal", background: "var(--red)", borderRadius: "50%", width: "0.7em", height: "0.7em", margin: "0.2em" },
  ".cm-tooltip, .cm-panels, .cm-textfield, .cm-button": SURFACE,
});

/**
 * It lives in a shadow root, the one place where the pages' policy lets it add its styles.
 * @param {HTMLElement} host @param {string} doc
 * @param {import("@codemirror/autocomplete").CompletionSource} complete @param {(text: string) => void} changed
 */
export function createEditor(host, doc, complete, changed) {
  const root = host.attachShadow({ mode: "open" });
  const extensions = [
    [yaml(), syntaxHighlighting(COLOURS), THEME, EditorView.lineWrapping, lineNumbers(), lintGutter(), highlightSpecialChars(), bracketMatching(), history()],
    autocompletion({ override: [complete], icons: false }),
    keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap]),
    EditorView.contentAttributes.of({ "aria-label": "The workflow's text", tabindex: "0" }),
    EditorView.updateListener.of((update) => update.docChanged && changed(update.state.doc.toString())),
  ];
  return new EditorView({ doc, extensions, root, parent: root });
}

/** @param {EditorView} view @param {Checked["errors"][number]} error */
export function placeOfError({ state: { doc } }, { line, column }) {
  const { from, text } = doc.line(Math.min(Math.max(line, 1), doc.lines));
  return from + [...text].slice(0, Math.max(0, column - 1)).join("").length;
}

/** @param {EditorView} view @param {Checked["errors"]} errors */
export function showErrors(view, errors) {
  const diagnostics = errors.map((error) => {
    const from = placeOfError(view, error);
    const message = error.help ? `${error.message} (${error.help})` : error.message;
    return { from, to: view.state.wordAt(from)?.to ?? from, severity: /** @type {const} */ ("error"), message };
  });
  view.dispatch(setDiagnostics(view.state, diagnostics));
}

/** @param {EditorView} view @param {number} at */
export function moveTo(view, at) {
  view.dispatch({ selection: { anchor: at }, effects: EditorView.scrollIntoView(at, { y: "center" }) });
}
