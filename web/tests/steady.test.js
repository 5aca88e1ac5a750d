// What somebody has typed, chosen or scrolled to stays, and what they send is what they meant.

import assert from "node:assert/strict";
import { test } from "node:test";

import { gate, open, refreshed } from "./open.js";

test("an approval names its run, keeps its place, and says if a colleague has answered first", async (t) => {
  const { site, page, see, visit, press, otherBrowser } = await open(t);
  await site.apply({ name: "deploy", params: { to: "dev" }, tasks: { ship: { approval: { message: "Ship it?" } } } });
  const runs = [];
  for (const to of ["dev", "staging", "production"]) runs.push(await site.run("deploy", { params: { to } }));
  const [row, colleague] = [(tab, to) => tab.locator("tr", { hasText: `to=${to}` }), await otherBrowser()];
  await visit("/approvals");
  await colleague.visit("/approvals", await site.tokenOf("second", "operator"));
  const place = await row(page, "staging").boundingBox();
  await colleague.confirm("Approve", {}, row(colleague.page, "dev"));
  await see("tr", /to=dev.*No longer waiting/s);
  assert.deepEqual(await row(page, "staging").boundingBox(), place);

  await page.bringToFront();
  await row(page, "staging").getByRole("button", { name: "Reject" }).focus();
  for (let repeat = 0; repeat < 4; repeat++) await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await see("dialog", /Ship it\?.*staging/s);
  await colleague.confirm("Approve", {}, row(colleague.page, "staging"));
  await see("tr", /to=staging.*No longer waiting/s);
  await press("Reject", page.getByRole("dialog"));
  await see("dialog [role=alert]", "succeeded");
  const states = await Promise.all(runs.map(async ({ id }) => (await site.call("GET", `runs/${id}`)).state));
  assert.deepEqual(states, ["succeeded", "succeeded", "running"]);
});

test("two people approve the same inputs, and the second is shown them", async (t) => {
  const { site, see, visit, confirm, otherBrowser } = await open(t);
  const run = await site.submit({ name: "w", tasks: { close: { approval: { required: 2, inputs: { rate: { type: "number" } } } } } });
  await visit("/");
  await confirm("Approve", { rate: "1.08" });
  await see("td", "Over");
  const second = await otherBrowser();
  await second.visit("/", await site.tokenOf("second", "runner"));
  await second.press("Approve");
  await second.see("dialog .values", "1.08");
  await second.press("Approve", second.page.getByRole("dialog"));
  await second.see("td", "Over");
  const { outputs } = await site.call("GET", `runs/${run.id}/tasks/close`);
  assert.deepEqual([outputs.approvers, outputs.inputs], [["admin", "second"], { rate: 1.08 }]);
});

test("a run's panel and its dialog stay as the run goes on, and the graph follows what runs", async (t) => {
  const { site, page, see, visit, press } = await open(t);
  const { wait, release } = gate(site);
  const chain = Array.from({ length: 30 }, (_, n) => [`load_the_warehouse_table_${n}`, { needs: [n ? `load_the_warehouse_table_${n - 1}` : "first"], ...(n < 29 ? { noop: {} } : { shell: "sleep 600" }) }]);
  await visit((await site.submit({ name: "w", tasks: { first: { shell: wait }, ...Object.fromEntries(chain) } })).url);
  await see(".task h2", "first");
  await press("Pause");
  release();
  await see(".node", /_29.*running/s);
  await see("dialog", "no other starts");
  await see(".task h2", /first.*succeeded/s);
  const [frame, end] = await Promise.all([page.locator(".graph"), page.locator(".node.running .fitted > :last-child")].map((it) => it.boundingBox()));
  assert.ok(end.y > frame.y && end.y < frame.y + frame.height, "the running task is in sight");
});

test("the start form sends what was typed, through a new version, and marks a field that is refused", async (t) => {
  const { site, page, see, visit, press } = await open(t, { viewport: { width: 800, height: 400 } });
  const params = { commit: { type: "any" }, release: { type: "any" }, list: { type: "any" }, query: "", suffix: "x", rows: 1 };
  await site.apply({ name: "w", params, tasks: { a: { noop: {} } } });
  await visit("/workflows/w?tab=start");
  const typed = { commit: "12e3456", release: "1.10", list: "[1]", query: "-- all\nwhere a", rows: "1.5" };
  for (const [name, value] of Object.entries(typed)) await page.getByLabel(new RegExp(`^${name}`)).fill(value);
  await page.locator("[name='json list']").check();
  await page.locator("[name='empty suffix']").check();
  await site.apply({ name: "w", params, tasks: { b: { noop: {} } } });
  await see(".notice", "Version 2 has been applied");
  await press("Start run");
  await page.locator("[name='value of rows'][aria-invalid=true]:focus").waitFor();
  assert.ok((await page.getByRole("alert").boundingBox()).y < 400, "the refusal is in sight");
  await page.getByLabel(/^rows/).fill("2");
  await press("Start run");
  await see("h1", "succeeded");
  assert.deepEqual((await site.call("GET", "runs")).items[0].params, { ...typed, list: [1], suffix: "", rows: 2 });
});

test("a list that is scrolled holds still, and Back returns to its place", async (t) => {
  const { site, page, see, visit } = await open(t, { viewport: { width: 1200, height: 500 } });
  await site.apply({ name: "w", tasks: { a: { noop: {} } } });
  for (let count = 0; count < 30; count++) await site.run("w");
  await visit("/runs");
  await see("tbody tr:nth-child(30)");
  await page.evaluate(() => scrollTo(0, 700));
  const row = page.locator("tbody tr:nth-child(14) a").first();
  const id = await row.textContent();
  await site.run("w");
  await refreshed(page, /v1\/runs/);
  assert.equal(await row.textContent(), id);
  await see("button", "Show 1 newer");
  await row.scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  await row.dispatchEvent("click");
  await see("h1", id);
  await page.goBack();
  await page.waitForFunction((top) => top > 0 && scrollY === top, top);
});
