import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { addTask, toggleNeed } from "../src/views/editor/edits.js";
import { open } from "./open.js";

const SOURCE = "name: w\r\n# Every night.\r\ntasks:\r\n  extract: # first\r\n    shell: echo é\r\n  load:\r\n    shell: echo b # last\r\n";

async function replaceText(page, text) {
  await page.locator(".cm-content").press("Control+a");
  await page.keyboard.press("Delete");
  await page.keyboard.insertText(text);
}

test("an edit changes only what it must, in every way of writing a task", () => {
  const edited = (source, { from, to = from, insert = "" }) => source.slice(0, from) + insert + source.slice(to);
  for (const [before, needs, need, after] of [
    ["t: # c\n    noop: {}", [], "a", "t: # c\n    needs: [a]\n    noop: {}"],
    ["t: {noop: {}}", ["inherited"], "a b", 't: {needs: [inherited, "a b"], noop: {}}'],
    ["t: &x {needs: [a], noop: {}}", ["a"], "true", 't: &x {needs: [a, "true"], noop: {}}'],
    ["t: {needs: [a, 'b', c]}", ["a", "b", "c"], "b", "t: {needs: [a, c]}"],
    ["t: {needs: [a, b]}", ["a", "b"], "b", "t: {needs: [a]}"],
    ["t: {needs: *all}", ["a"], "b", "t: {needs: [a, b]}"],
    ["t:\n    needs:\n    - a # c\n    noop: {}", ["a"], "b", "t:\n    needs:\n    - a # c\n    - b\n    noop: {}"],
    ["t:\n    needs:\n      - a\n      - b # c\n    noop: {}", ["a", "b"], "a", "t:\n    needs:\n      - b # c\n    noop: {}"],
    ["t:\n    needs: # c\n      - a\n    noop: {}", ["a"], "a", "t:\n    needs: [] # c\n    noop: {}"],
    ["t: {needs: &n [a]}", ["a"], "b", "t: {needs: &n [a, b]}"],
  ]) {
    const source = `tasks:\n  ${before}\n`;
    assert.equal(edited(source, toggleNeed(source, "t", needs, need)), `tasks:\n  ${after}\n`);
  }
  assert.throws(() => toggleNeed("tasks:\n  t: *other\n", "t", [], "a"), /written elsewhere/);
  assert.throws(() => toggleNeed("tasks:\n  t: &x {noop: {}}\n  u: *x\n", "t", [], "a"), /anchor &x/);
  for (const [before, after] of [
    ["tasks:\n  a:\n    shell: |\n      x\n\ntags: [t]\n", 'tasks:\n  a:\n    shell: |\n      x\n  n:\n    needs: [a]\n    shell: "y"\n\ntags: [t]\n'],
    ["\uFEFF# c\ntasks:\n  a:\n    shell: |+\n      x\n\n", '\uFEFF# c\ntasks:\n  a:\n    shell: |+\n      x\n\n  n:\n    needs: [a]\n    shell: "y"\n'],
    ['{"tasks": {"a": {}}}', '{"tasks": {"a": {}, "n": { "needs": ["a"], "shell": "y" }}}'],
  ]) {
    assert.equal(edited(before, addTask(before, "n", ["a"], "y")), after);
  }
});

test("a workflow is typed with completion and errors in place, and only its page loads the editor", async (t) => {
  const { site, page, see, visit, confirm } = await open(t);
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await visit("/workflows");
  await see(".empty", "No workflows yet");
  assert.ok(!asked.some((url) => url.includes("codemirror")));
  await page.getByRole("link", { name: "New workflow" }).click();
  await see(".node", "hello");
  await replaceText(page, "name: typed\ntasks:\n  first: {noop: {}}\n  second:\n    neds: [first]\n    noop: {}\n    ");
  await see(".problems", /Line 5.*unknown key `neds`.*did you mean `needs`/s);
  await see(".cm-lintRange-error", "neds");
  await replaceText(page, "name: typed\ntasks:\n  first: {noop: {}}\n  second:\n    noop: {}\n    ");
  await page.keyboard.press("Control+End");
  for (const [typed, option] of [["whe", "when"], ["alw", "always"], ["\nnee", "needs"], ["[fi", "first"]]) {
    await page.keyboard.type(typed);
    await page.getByRole("option", { name: option, exact: true }).click();
  }
  await page.keyboard.type("]");
  await page.locator(".arrow").waitFor({ state: "attached" });
  await page.reload();
  await see(".node", "second");
  await confirm("Save");
  await see("pre", "when: always");
  assert.match((await site.call("GET", "workflows/typed")).source, /\n {4}when: always\n {4}needs: \[first\]$/);
});

test("the graph edits the text, and a save is refused once somebody else has saved", async (t) => {
  const { site, page, see, visit, press, confirm, otherBrowser } = await open(t);
  await site.call("PUT", "workflows/w", SOURCE);
  const [node, colleague] = [(name) => page.locator(".node", { hasText: name }), await otherBrowser()];
  await visit("/editor/w");
  await node("extract").dragTo(node("load"));
  await page.locator(".arrow").waitFor({ state: "attached" });
  await node("load").click();
  await confirm("Add a task", { Name: "report", "Shell script": "echo c" });
  await see(".node", "report");
  await confirm("Set its needs", { extract: true });
  await see(".cm-line", "[load, extract]");

  await colleague.visit("/editor/w", await site.tokenOf("second", "operator"));
  await colleague.confirm("Add a task", { Name: "theirs", "Shell script": "true" });
  await colleague.confirm("Save");
  await see(".notice", "second has saved version 2");
  await confirm("Save");
  await see("dialog [role=alert]", "second has saved version 2 since version 1");
  await press("Back");
  await confirm("Keep my text");
  await press("Save");
  await see("dialog del", "theirs");
  await press("Save", page.getByRole("dialog"));
  await see(".facts", "3, with 3 tasks");
  const added = '  report:\r\n    needs: [load, extract]\r\n    shell: "echo c"\r\n';
  assert.equal((await site.call("GET", "workflows/w")).source, SOURCE.replace("load:\r\n", "load:\r\n    needs: [extract]\r\n") + added);
});

test("an edit of what is deployed from a folder is warned of, and keeps its files", async (t) => {
  const { site, page, see, go, visit, press, confirm } = await open(t);
  const sha256 = createHash("sha256").update("data").digest("hex");
  await site.call("PUT", `blobs/${sha256}`, "data");
  const source = "name: w\nfiles: [a.txt]\ntasks:\n  a: {shell: cat a.txt}\n";
  await site.call("POST", "apply", { set: "repository", workflows: [{ file: "w.yaml", source, files: [{ path: "a.txt", sha256, size: 4 }] }] });
  await visit("/editor/w");
  await replaceText(page, source.replace("[a.txt]", "[b.txt]"));
  await confirm("Save");
  await see("dialog", /deployed from a folder, in the set repository.*`files` have changed/s);
  await press("Back");
  await replaceText(page, `${source}# edited\n`);
  await confirm("Save");
  await see(".files", "a.txt");
  await see("pre", "# edited");

  await go("/editor/w");
  await replaceText(page, "name: w\ntasks: {anew: {noop: {}}}");
  await site.call("DELETE", "workflows/w");
  await page.reload();
  await see(".notice", "no such workflow any more");
  await confirm("Save");
  await see("pre", "anew");
});
