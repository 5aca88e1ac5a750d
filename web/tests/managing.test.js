// What the commands do for a team.

import assert from "node:assert/strict";
import { test } from "node:test";

import { open } from "./open.js";

test("each kind of setting is made and deleted, is in the audit log, and is offered only to its roles", async (t) => {
  const { site, page, see, go, visit, press, confirm, otherBrowser } = await open(t);
  const made = [
    ["secrets", "a secret", { Value: "two\nlines" }, "it"],
    ["vars", "a var", { Value: "1.10" }, '"1.10"'],
    ["pools", "a pool", { Slots: "3" }, "0 of 3"],
    ["calendars", "a calendar", { "Days off": "2030-12-24\n2031-01-01", friday: true }, /2030 to 2031.*friday, saturday/s],
    ["channels", "a channel", { Address: `${site.url}/absent`, Kind: ["webhook"] }, "webhook"],
    ["alerts", "a rule", { late: true, Channel: ["it"] }, "failure, late"],
    ["grants", "a grant", { Role: ["runner"] }, "runner"],
    ["projects", "a project", { Weight: "5" }, /it.*5/s],
  ];
  await visit("/settings");
  for (const [kind, noun, fields, shown] of made) {
    await page.getByRole("link", { name: kind }).click();
    await confirm(`Add ${noun}`, { Name: "it", ...fields });
    await see("tbody tr", shown);
  }
  await page.getByRole("link", { name: "channels" }).click();
  await confirm("Test");
  await see("dialog [role=alert]", "404");
  await press("Back");
  await page.getByRole("link", { name: "vars" }).click();
  await confirm("Change", { Value: "[1.0, 9007199254740993]", "It is JSON": true });
  await see("td", "[1.0,9007199254740993]");

  await page.getByRole("link", { name: "tokens" }).click();
  await confirm("Add a token", { Name: "helper", Role: ["operator"] });
  const operator = await otherBrowser();
  await operator.visit("/settings/channels", await page.locator("dialog .secret").textContent());
  await operator.see("td", "webhook");
  assert.deepEqual(await operator.page.locator("main button").allTextContents(), ["Test"]);
  assert.equal(await operator.page.getByRole("link", { name: /tokens|grants|audit/ }).count(), 0);
  await press("Close");
  await confirm("Revoke", {}, page.locator("tr", { hasText: "helper" }));
  await operator.see("[role=alert]", "no longer accepted");

  for (const [kind] of made.toReversed()) {
    await page.getByRole("link", { name: kind }).click();
    await confirm(kind === "grants" ? "Revoke" : "Delete", {}, page.locator("tr", { has: page.getByText(/^it(person)?$/) }));
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.ok((await site.call("GET", kind)).items.every((item) => (item.name ?? item.user) !== "it"), kind);
  }
  await go("/audit?action=pool");
  await see("tbody", /pool.delete.*pool.set/s);
  await go("/workers");
  await confirm("Drain");
  await see("td", "drained by admin");
  await confirm("Resume");
  await see("td", "idle");
});

test("a schedule is switched and shows that it skips, and a backfill is previewed, started and cancelled", async (t) => {
  const { site, page, see, go, visit, press, confirm } = await open(t);
  await site.apply({ name: "skips", schedule: "* * * * * *", params: { p: "${{ vars.absent }}" }, tasks: { a: { noop: {} } } });
  await site.apply({ name: "nightly", timezone: "Asia/Tokyo", schedule: "0 2 * * *", tasks: { a: { approval: {} } } });
  await visit("/schedules");
  await see("tr", /skips.*(skipping|failing).*absent/s);
  await confirm("Turn off", {}, page.locator("tr", { hasText: "nightly" }));
  await see("tr", /nightly.*off.*Turn on/s);

  await go("/workflows/nightly?tab=backfill");
  await page.getByLabel("From").fill("2026-03-01");
  await page.getByLabel("To", { exact: true }).fill("2026-03-03");
  await press("Preview");
  await see("dialog", /3 of 3 instants.*Asia\/Tokyo.*March 3, 2026 at 2:00/s);
  assert.deepEqual((await site.call("GET", "backfills")).items, []);
  await press("Start backfill");
  await see("tr", /nightly.*0 of 3.*1 running/s);
  await confirm("Cancel");
  await see("td", "1 cancelled");
});

test("versions are compared and rolled back, even of a deleted workflow", async (t) => {
  const { site, page, see, visit, press, confirm } = await open(t);
  for (const word of ["one", "two"]) await site.call("PUT", "workflows/w", `name: w\nstate: {n: 1}\ntasks:\n  a: {shell: echo ${word}}\n`);
  await visit("/workflows/w?tab=state");
  await confirm("Set", { Values: '{"n": 5}' });
  await see(".values", /n\s*5/);
  await page.getByRole("link", { name: "source" }).click();
  await page.getByLabel("Compared with").selectOption("1");
  await see("del", "echo one");
  await see("ins", "echo two");
  await confirm("Delete");
  await see(".notice", "no such workflow");
  await page.getByLabel("Compared with").selectOption("");
  await page.getByLabel(/^Version/).selectOption("1");
  await see("pre", "echo one");
  await press("Roll back");
  await site.apply({ name: "w", tasks: { theirs: { noop: {} } } });
  await press("Roll back", page.getByRole("dialog"));
  await see("dialog [role=alert]", "there is already");
  await press("Back");
  await see(".facts", "3, with 1 task");
  await confirm("Roll back");
  await see(".facts", "4, with 1 task");
  assert.match((await site.call("GET", "workflows/w")).source, /echo one/);
});

test("assets are drawn between their workflows, and one is updated", async (t) => {
  const { site, page, see, go, visit, confirm } = await open(t);
  await site.apply({ name: "marts", triggered_by: ["orders", "rates"], tasks: { a: { noop: {} } } });
  await site.submit({ name: "load", tasks: { a: { noop: {}, produces: "orders" } } }, "30s");
  await visit("/workflows/marts");
  await page.getByRole("link", { name: "waiting for an update of rates" }).click();
  await see(".asset", /orders.*updated/s);
  assert.deepEqual([await page.locator(".node").count(), await page.locator(".arrow").count()], [4, 3]);
  await page.locator(".asset", { hasText: "rates" }).click();
  await confirm("Record an update", { Data: '{"file": "r.csv"}' });
  await see("td", "file=r.csv");
  await go("/runs?trigger=asset");
  await see("tr", /marts.*succeeded/s);

  for (let number = 0; number < 9; number++) await site.apply({ name: `feed${number}`, tasks: { a: { noop: {}, produces: "rates" } } });
  await go("/assets");
  await page.getByRole("link", { name: "9 workflows" }).click();
  await see(".facts", "feed8");
  assert.deepEqual([await page.locator(".node").count(), await page.locator(".arrow").count()], [5, 4]);
});
