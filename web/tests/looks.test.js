// Every page, with awkward names. SCREENSHOTS names a folder for a picture of each.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { open } from "./open.js";

const NAME = `<img src=x> 销售日报 #?%&${"w".repeat(50)}`;

async function fill(site) {
  const own = encodeURIComponent(NAME);
  const shell = `printf '\\033[31m%s\\033[0m\\n' "$note"; echo "out=$note" >> $PORPOISE_OUTPUT; echo > 报告.csv`;
  const tasks = { [NAME]: { shell, artifacts: ["报告.csv"], produces: NAME }, each: { for_each: [NAME, "b"], noop: {} }, ask: { needs: [NAME, "each"], approval: { message: NAME } } };
  await site.apply({ name: "消费者", triggered_by: NAME, tasks: { a: { shell: "echo 错误; false" } } });
  await site.apply({ name: NAME, tasks: { a: { noop: {} } } });
  await site.run(NAME, {}, "30s");
  const run = await site.submit({ name: NAME, description: NAME, schedule: "0 2 1 1 *", params: { note: NAME }, tasks });
  await site.submit({ name: "gpu", schedule: "0 2 * * *", tasks: { a: { noop: {}, group: NAME } } });
  await site.call("POST", "workflows/gpu/backfills", { from: "2026-01-01", to: "2026-01-05" });
  await site.call("PUT", `pools/${own}`, { limit: 2 });
  await site.call("PUT", "vars/region", { value: NAME });
  await site.call("PUT", "secrets/warehouse", { value: "x" });
  await site.call("PUT", "calendars/office", { dates: ["2030-01-01"] });
  await site.call("PUT", "channels/chat", { url: `${site.url}/absent`, kind: "webhook" });
  await site.call("PUT", "alerts/late", { on: ["late"], to: "chat" });
  await site.call("PUT", "grants", { role: "viewer", group: "销售" });
  await site.tokenOf("reader", "viewer");
  const workflow = (tab, selector) => [`workflow-${tab}`, `/workflows/${own}?tab=${tab}`, selector];
  return [
    ["home", "/", "tr:has-text('Approve') ~ tr"],
    ...["workflows", "runs", "approvals", "schedules", "backfills", "assets", "workers", "audit"].map((name) => [name, `/${name}`, "td"]),
    ...["secrets", "vars", "pools", "calendars", "alerts", "channels", "tokens", "grants", "projects"].map((name) => [name, `/settings/${name}`, "td"]),
    ["asset", `/assets/${own}`, "td"],
    ["queue", `/workers?group=${own}`, "td"],
    ...Object.entries({ grid: ".grid", durations: "canvas", source: "pre", schedule: "li", deliveries: ".tabs ~ * .empty", start: "textarea", backfill: "textarea" }).map((it) => workflow(...it)),
    ["workflow-diff", `/workflows/${own}?tab=source&since=1`, "ins"],
    ["run", `${run.url}?task=${own}`, ".ansi-ink"],
    ["run-timeline", `${run.url}?view=timeline`, ".rows"],
    ["editor", `/editor/${own}`, ".node"],
    ["absent", "/runs/absent", "[role=alert]"],
    ["dialog", "/approvals", "td", "Approve"],
  ];
}

test("no page overflows, takes markup for its own, or has a serious fault of accessibility", async (t) => {
  const { site, page, see, go, visit, press } = await open(t);
  const [pages, faults] = [await fill(site), []];
  await visit("/");
  await see("header", "admin");
  for (const [name, url, selector, button] of pages) {
    await go(url);
    await see(selector);
    if (button) await press(button);
    assert.equal(await page.locator("main img, dialog img").count(), 0, name);
    await page.evaluate(axe.source);
    for (const [width, colorScheme, isAudited] of [[390, "light"], [390, "dark", true], [820, "light"], [820, "dark"], [1280, "light", true], [1280, "dark"]]) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}-${colorScheme}.png` });
      if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) faults.push(`${name} is wider than ${width}`);
      const violations = isAudited ? await page.evaluate(async () => (await window.axe.run({ resultTypes: ["violations"] })).violations) : [];
      for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
        faults.push(`${name}, ${width}, ${colorScheme}: ${id} at ${nodes[0].html.slice(0, 120)}`);
      }
    }
  }
  assert.deepEqual(faults, []);
});
