// Tabs, tokens and a network that fails.

import assert from "node:assert/strict";
import { test } from "node:test";

import { signIn } from "./browser.js";
import { open } from "./open.js";
import { certificate, startProxy } from "./proxy.js";

test("signing out ends every tab, and an old tab's refusal leaves a newer token", async (t) => {
  const { site, page, see, visit, press, otherTab } = await open(t);
  await visit("/", await site.tokenOf("old", "operator"));
  await see("header", "old");
  const other = await otherTab();
  await other.go("/runs");
  await other.see("header", "old");
  await press("Sign out");
  await other.page.getByLabel("Token").waitFor();

  await signIn(page, await site.tokenOf("short", "operator"));
  await see("header", "short");
  await signIn(other.page, site.token);
  await other.see("header", "admin");
  await site.call("DELETE", "tokens/short");
  await see("[role=alert]", "no longer accepted");
  await other.page.reload();
  await other.see("header", "admin");
});

test("eight tabs follow a running task, and one of them cancels it", async (t) => {
  const { site, see, visit, confirm, otherTab } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { shell: "echo begun; sleep 600" } } });
  await visit(run.url);
  await see(".log", "begun");
  for (let count = 1; count < 8; count++) {
    const tab = await otherTab();
    await tab.go(run.url);
    await tab.see(".log", "begun");
  }
  await confirm("Cancel run");
  await see("h1", "cancelled");
});

test("a lost connection and a revoked token are stated, and the page then recovers", async (t) => {
  const { site, page, see, visit } = await open(t);
  const run = await site.submit({ name: "w", tasks: { a: { shell: 'echo "try $PORPOISE_ATTEMPT"; [ $PORPOISE_ATTEMPT = 2 ] || sleep 600' } } });
  await visit(run.url, await site.tokenOf("temp", "operator"));
  await see(".log", "try 1");
  await site.kill();
  await see("[role=status]", "cannot be reached");
  await see("button", "Cancel run");
  await site.start();
  await see(".log", "try 2");
  await see("h1", "succeeded");
  assert.equal(await page.locator(".outage").textContent(), "");

  await site.call("DELETE", "tokens/temp");
  await see("[role=alert]", "no longer accepted");
  await signIn(page, site.token);
  await see(".log", "try 2");
});

test("behind TLS and a prefix, addresses work as people write them, and an answer that stalls is given up", async (t) => {
  const { site, page, see, go, visit } = await open(t, { ignoreHTTPSErrors: true });
  await site.submit({ name: "good 100%", schedule: "0 2 * * *", tasks: { a: { noop: {} } } }, "30s");
  await site.submit({ name: "bad", tasks: { a: { shell: "false" } } }, "30s");
  const proxy = await startProxy(t, () => site, certificate(site.folder));
  await visit(`${proxy.url}/workflows/bad/`);
  await see(".grid", "a");
  await go(`${proxy.url}/workflows/good%20100%`);
  await see("h1", "100%");
  await go(`${proxy.url}/editor/bad`);
  await see(".node", "a");
  await page.getByRole("link", { name: "workflows" }).click();
  await page.getByLabel("Find a workflow").fill("GOO");
  await see("tbody tr:only-child", /good.*succeeded.*0 2 \* \* \*/s);
  await go(`${proxy.url}/runs/`);
  await page.getByLabel("State").selectOption("failed");
  await page.reload();
  await see("tbody tr:only-child", /bad.*exit code 1/s);

  proxy.stalls = /^\/v1\//;
  await see(".outage", "cannot be reached");
  proxy.stalls = null;
  await site.submit({ name: "worse", tasks: { a: { shell: "false" } } }, "30s");
  await see("td", "worse");
});
