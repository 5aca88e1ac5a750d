import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { signIn } from "./browser.js";
import { open } from "./open.js";

test("sign in, start a run, watch it fail, read the log, retry it and approve it", async (t) => {
  const { site, page, see, visit, confirm } = await open(t);
  const load = `echo "loading $rows rows of $region"; until [ -e ${site.folder}/go ]; do sleep 0.05; done; [ $PORPOISE_ATTEMPT = 2 ] || { echo "the disk is full"; exit 3; }`;
  await site.apply({
    name: "nightly sales",
    params: { region: { default: "eu", enum: ["eu", "us"] }, rows: 1 },
    tasks: { load: { shell: load }, release: { needs: ["load"], approval: { message: "Publish?" } } },
  });
  await visit("/", "wrong");
  await see("[role=alert]", "does not know the token");
  await signIn(page, site.token);
  await page.getByRole("link", { name: "workflows" }).click();
  await page.getByRole("link", { name: "nightly sales" }).click();
  await page.getByRole("link", { name: "start", exact: true }).click();
  await page.getByLabel("region").selectOption("us");
  await page.getByLabel(/^rows/).fill("many");
  await page.keyboard.press("Enter");
  await see("[role=alert]", "many is not JSON");
  await page.getByLabel(/^rows/).fill("9007199254740993");
  await page.keyboard.press("Enter");

  await see(".log", "loading 9007199254740993 rows of us");
  await see(".values", "9007199254740993");
  await see(".node", "running");
  writeFileSync(`${site.folder}/go`, "");
  await see("h1", "failed");
  await see(".log", "the disk is full");
  await page.getByRole("button", { name: "Retry", exact: true }).click();
  await see("dialog", /2 tasks will be decided again:\s*load\s*release/);
  await page.keyboard.press("Escape");
  await confirm("Retry");
  await see(".node", /release.*waiting/s);
  await page.getByRole("link", { name: "approvals" }).click();
  await confirm("Approve");
  await see("td", "No longer waiting");

  await page.goBack();
  await see("h1", "succeeded");
  await see("main", "admin: approve release");
  await page.getByRole("link", { name: "timeline" }).click();
  await see(".rows a:has(.wait):has(.work)", "load");
  await see(".rows a:has(.wait):not(:has(.work))", "release");
  await page.locator(".rows a", { hasText: "load" }).click();
  await page.getByRole("link", { name: "Attempt 1" }).click();
  await page.reload();
  await see(".log", "the disk is full");
  await see(".task", /failed.*attempt 1 of 2.*exit code 3/s);
});

test("a run is paused, resumed and cancelled by keyboard, and a viewer gets no buttons", async (t) => {
  const { site, page, see, visit } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { group: "gpu", noop: {} } } });
  await visit(run.url, await site.tokenOf("reader", "viewer"));
  await see(".task", "no worker serves group gpu");
  await see("header", "reader (viewer)");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
  await page.getByRole("link", { name: "workers" }).click();
  await see("tr", /gpu\s*1.*none.*no worker serves/);
  await page.goBack();
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, site.token);
  for (const [name, state] of [["Pause", "paused"], ["Resume", "running"], ["Cancel run", "cancelled"]]) {
    await see("button", name);
    for (let tabs = 0; (await page.evaluate(() => document.activeElement.textContent)) !== name; tabs++) {
      assert.ok(tabs < 50, `the keyboard does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
    await see("dialog", name);
    await page.keyboard.press("Enter");
    await see("h1", state);
  }
});

test("a large run is folded, opens at its failure, and draws only the rows in sight", async (t) => {
  const { site, page, see, visit } = await open(t);
  const wide = Array.from({ length: 1500 }, (_, n) => [`w${n}`, { needs: ["c299"], ...(n === 1234 ? { shell: "exit 9" } : { noop: {} }) }]);
  const chain = Array.from({ length: 300 }, (_, n) => [`c${n}`, { needs: n ? [`c${n - 1}`] : [], noop: {} }]);
  const run = await site.submit({ name: "w", tasks: Object.fromEntries([...chain, ...wide]) }, "60s");
  await visit(run.url);
  await see(".task", /w1234.*exit code 9/s);
  await see(".node[aria-current=true]", /1,500 tasks.*1 failed/s);
  assert.equal(await page.locator(".node").count(), 60);
  await page.getByRole("link", { name: "timeline" }).click();
  await page.locator(".rows").evaluate((rows) => rows.scrollTo(0, rows.scrollHeight));
  await see(".rows a", "w1499");
  assert.equal(await page.locator(".rows a").count(), 60);
  await page.getByLabel("Find tasks").fill("failed");
  await see(".rows a:only-child", "w1234");
});

test("a task with items leads to each of them", async (t) => {
  const { site, page, see, visit } = await open(t);
  const tasks = { each: { for_each: ["fin", "tail"], shell: "echo ${{ item }}" }, other: { noop: {} } };
  await visit(`${(await site.submit({ name: "w", tasks }, "30s")).url}?task=each`);
  await page.getByRole("link", { name: "Its items" }).click();
  await page.locator(".rows a", { hasText: "each[1]" }).click();
  await see(".log", "tail");
  assert.equal(await page.locator(".rows a").count(), 2);
  await page.getByLabel("Find tasks").fill("FIN");
  await see(".rows a:only-child", /each\[0\]\s*fin/);
});

test("a page names all its scripts at once, and no other", async (t) => {
  const { site, page, visit, see } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { noop: {} } } }, "10s");
  await visit("/");
  await see("h1", "What needs you");
  for (const [path, selector, library] of [["/workflows/w", ".grid"], ["/workflows/w?tab=durations", "canvas", "uplot"], [`/runs/${run.id}`, ".node"], ["/editor/w", ".node", "codemirror"]]) {
    await page.goto(site.url + path);
    await page.waitForSelector(selector);
    const named = await page.evaluate(() => [...document.querySelectorAll("script, [rel=modulepreload]")].map((it) => it.src ?? it.href));
    const loaded = await page.evaluate(() => performance.getEntriesByType("resource").map((it) => it.name));
    assert.deepEqual(named.sort(), [...new Set(loaded.filter((it) => it.endsWith(".js")))].sort());
    assert.deepEqual(named.flatMap((it) => it.match(/uplot|codemirror/) ?? []), library ? [library] : []);
  }
});

test("an editor that cannot be loaded says so, and the other pages work on", async (t) => {
  const { page, visit, see } = await open(t);
  await page.route("**/codemirror.js", (route) => route.abort());
  await visit("/editor");
  await see("[role=alert]", "could not be loaded");
  await page.getByRole("link", { name: "runs" }).click();
  await see(".empty", "No runs match");
});

test("every file is built in, under a policy that allows nothing from elsewhere", async (t) => {
  const { site } = await open(t);
  for (const file of readdirSync(new URL("../dist", import.meta.url))) {
    const { status, headers } = await fetch(`${site.url}/static/${file}`, { method: "HEAD" });
    assert.deepEqual([file, status, headers.get("content-security-policy")?.split(";")[0]], [file, 200, "default-src 'none'"]);
  }
});
