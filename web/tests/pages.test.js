import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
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
  await page.getByRole("link", { name: "nightly sales" }).click();
  await page.getByRole("link", { name: "start" }).click();
  await page.getByLabel("region").selectOption("us");
  await page.getByLabel(/^rows/).fill("many");
  await page.keyboard.press("Enter");
  await see("[role=alert]", "is not JSON of that type");
  await page.getByLabel(/^rows/).fill("9007199254740993");
  await page.keyboard.press("Enter");

  await see(".log", "loading 9007199254740993 rows of us");
  await see(".values", "9007199254740993");
  await see(".node", "running");
  writeFileSync(`${site.folder}/go`, "");
  await see("h1", "failed");
  await see(".log", "the disk is full");
  await page.getByRole("button", { name: "Retry", exact: true }).click();
  await see("dialog", "2 tasks will be decided again: load, release");
  await page.keyboard.press("Escape");
  await confirm("Retry");
  await see(".task", "waiting for approval: Publish?");
  await page.getByRole("link", { name: "approvals" }).click();
  await confirm("Approve");
  await see("main", "Nothing waits");

  await page.goBack();
  await see("h1", "succeeded");
  await see("main", "admin: approve release");
  await page.getByRole("link", { name: "timeline" }).click();
  await see(".rows a:has(.wait):has(.work)", "load");
  await see(".rows a:has(.wait):not(:has(.work))", "release");
  await page.getByRole("link", { name: "Attempt 1" }).click();
  await page.reload();
  await see(".log", "the disk is full");
});

test("two people approve the same inputs, and the second is shown them", async (t) => {
  const { site, page, see, visit } = await open(t);
  const run = await site.submit({ name: "w", tasks: { close: { approval: { required: 2, inputs: { rate: { type: "number" } } } } } });
  const approve = page.getByRole("button", { name: "Approve" });
  await visit("/approvals");
  await approve.click();
  await page.getByLabel(/^rate/).fill("1.08");
  await page.keyboard.press("Enter");
  await see("td", "1 of 2 approvals, by admin");

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, (await site.call("POST", "tokens", { name: "ben", role: "runner" })).token);
  await approve.click();
  await see("dialog .values", "1.08");
  await approve.last().click();
  await see("main", "Nothing waits");
  const { outputs } = await site.call("GET", `runs/${run.id}/tasks/close`);
  assert.deepEqual([outputs.approvers, outputs.inputs], [["admin", "ben"], { rate: 1.08 }]);
});

test("a run is paused, resumed and cancelled by keyboard, and a viewer gets no buttons", async (t) => {
  const { site, page, see, visit } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { group: "gpu", noop: {} } } });
  await visit(run.url, (await site.call("POST", "tokens", { name: "reader", role: "viewer" })).token);
  await see(".task", "no worker serves group gpu");
  await see("header", "reader (viewer)");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
  await page.getByRole("link", { name: "workers" }).click();
  await see("tr", /gpu\s*1.*none/);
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

test("markup and terminal escapes show as text on every page, and none is wider than a phone", async (t) => {
  const { site, page, see, visit } = await open(t, { viewport: { width: 375, height: 740 }, colorScheme: "dark" });
  const name = `<img src=x onerror=alert(1)> 销售 #?%&${"w".repeat(60)}`;
  const shell = `printf '\\033[31m%s\\n' "$note"; echo "out=$note" >> $PORPOISE_OUTPUT`;
  const tasks = { [name]: { shell }, ask: { needs: [name], approval: { message: name } } };
  const run = await site.submit({ name, description: name, params: { note: name }, tasks });
  await visit("/");
  await see("header", "admin");
  const workflow = `/workflows/${encodeURIComponent(name)}`;
  for (const [url, selector, text] of [
    ["/", "td", name],
    ["/runs", "td", name],
    ["/approvals", "td", name],
    ["/workers", "td", "worker-1"],
    [workflow, ".grid", name],
    [`${workflow}?tab=source`, "pre", name],
    [`${workflow}?tab=deliveries`, ".empty", "No webhook"],
    [`${workflow}?tab=start`, "label", "note"],
    [`${run.url}?task=${encodeURIComponent(name)}`, ".log", `\\u{1b}[31m${name}`],
    [`${run.url}?view=timeline`, ".rows", name],
    ["/runs/absent", "[role=alert]", "there is no run"],
  ]) {
    await page.goto(new URL(url, site.url).href);
    await see(selector, text);
    assert.equal(await page.locator("main img").count(), 0, url);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, url);
  }
});

test("a lost connection and a revoked token are stated, and the page then recovers", async (t) => {
  const { site, page, see, visit } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { shell: 'echo "try $PORPOISE_ATTEMPT"; [ $PORPOISE_ATTEMPT = 2 ] || sleep 600' } } });
  await visit(run.url, (await site.call("POST", "tokens", { name: "temp", role: "operator" })).token);
  await see(".log", "try 1");
  await site.kill();
  await see("[role=status]", "cannot be reached");
  await site.start();
  await see(".log", "try 2");
  await see("h1", "succeeded");
  assert.equal(await page.locator(".outage").textContent(), "");

  await site.call("DELETE", "tokens/temp");
  await see("[role=alert]", "no longer accepted");
  await signIn(page, site.token);
  await see(".log", "try 2");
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
});

test("runs are filtered, and the pages work behind a proxy that adds a prefix", async (t) => {
  const { site, page, see, visit } = await open(t);
  await site.submit({ name: "good", schedule: "0 2 * * *", tasks: { a: { noop: {} } } }, "30s");
  await site.submit({ name: "bad", tasks: { a: { shell: "false" } } }, "30s");
  const proxy = createServer((from, to) => {
    if (!from.url.startsWith("/tools/")) return to.writeHead(404).end();
    const onward = request(site.url + from.url.slice("/tools".length), { method: from.method, headers: from.headers });
    from.pipe(onward).on("response", (answer) => answer.pipe(to.writeHead(answer.statusCode, answer.headers))).on("error", () => to.destroy());
  });
  await new Promise((listening) => proxy.listen(0, "127.0.0.1", listening));
  t.after(() => proxy.close());
  await visit(`http://127.0.0.1:${proxy.address().port}/tools/workflows/bad`);
  await page.getByRole("link", { name: "workflows" }).click();
  await page.getByLabel("Find a workflow").fill("GOO");
  await see("tbody tr:only-child", /good.*succeeded.*0 2 \* \* \*/s);
  await page.getByRole("link", { name: "runs", exact: true }).click();
  await page.getByLabel("State").selectOption("failed");
  await page.reload();
  await see("tbody tr:only-child", /bad.*exit code 1/s);
});

test("every file is built in, under a policy that allows nothing from elsewhere", async (t) => {
  const { site } = await open(t);
  for (const folder of ["src", "vendor"]) {
    const files = readdirSync(new URL(`../${folder}`, import.meta.url), { recursive: true });
    for (const file of files.filter((name) => /\.(js|css|svg|LICENSE)$/.test(name))) {
      const { status, headers } = await fetch(`${site.url}/assets/${folder}/${file}`, { method: "HEAD" });
      assert.deepEqual([file, status, headers.get("content-security-policy").split(";")[0]], [file, 200, "default-src 'none'"]);
    }
  }
});
