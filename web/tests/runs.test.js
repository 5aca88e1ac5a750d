// Finding what is wrong with runs, and mending it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { gate, open } from "./open.js";

test("the first page lists what has failed, is late, is stuck or waits for me, and leads to each cause", async (t) => {
  const { site, page, see, go, visit } = await open(t);
  await site.call("PUT", "pools/db", { limit: 1 });
  await site.submit({ name: "fine", tasks: { a: { noop: {} } } }, "30s");
  await site.submit({ name: "broken", tasks: { harmless: { shell: "false", allow_failure: true }, real: { shell: "echo the cause; exit 4" } } }, "30s");
  await site.submit({ name: "slow", deadline: "1ms", tasks: { a: { shell: "sleep 600", pool: "db" } } });
  await site.submit({ name: "second", tasks: { b: { noop: {}, pool: "db" } } });
  await site.submit({ name: "gpu", tasks: { train: { group: "gpu", noop: {} } } });
  await site.submit({ name: "asks", tasks: { mine: { approval: { message: "Mine?" } }, theirs: { approval: { approvers: ["another"] } } } });
  await visit("/");
  for (const row of [/approval.*asks.*Mine\?/s, /failed.*broken.*exit code 4/s, /late.*slow/s, /stuck.*train: no worker serves group gpu/s]) await see("tr", row);
  assert.equal(await page.locator("tbody tr").count(), 4);
  await page.getByRole("link", { name: "exit code 4" }).click();
  await see(".log", "the cause");

  await go("/runs?name=GP");
  await see("tbody tr:only-child", /running.*no worker serves group gpu/s);
  await go("/workers");
  await page.getByRole("link", { name: "db" }).click();
  await see("tbody", /slow.*it holds a slot.*second.*pool db/s);
});

test("a retry says which items run again, works while the run goes on, and a mark gives outputs", async (t) => {
  const { site, page, see, visit, press, confirm } = await open(t);
  const { release } = gate(site, "mended");
  const each = { for_each: ["a", "b", "c"], shell: `[ \${{ item }} != b -o -e ${site.folder}/mended ] && echo made > out.txt`, artifacts: ["out.txt"] };
  const run = await site.submit({ name: "w", tasks: { each, hold: { approval: {} }, count: { shell: "sleep 0.2; false" }, use: { needs: ["count"], shell: "echo got ${{ tasks.count.outputs.n }}" } } });
  await visit(`${run.url}?task=count`);
  await see(".task h2", "failed");
  await confirm("Mark as succeeded", { Outputs: '{"n": "7"}' });
  await see(".node", /use.*succeeded/s);
  await see(".task", "marked as succeeded");
  assert.equal(await page.locator(".task dt", { hasText: "Duration" }).count(), 0);

  await site.call("POST", `runs/${run.id}/tasks/hold/approve`);
  await see("h1", "failed");
  await page.locator(".node", { hasText: "each" }).click();
  await press("Retry task");
  await see("dialog li", "each, with only each[1]");
  await press("Back");
  await press("Run again from here");
  await see("dialog li", "each, with all its items");
  await press("Back");
  release();
  await confirm("Retry");
  await see("h1", "succeeded");
  await see(".facts", "Since the last retry");

  await page.goto(`${run.url}?task=each[1]`);
  await see(".task .facts", /Item\s*b/);
  await see(".files", "out.txt");

  const live = await site.submit({ name: "live", tasks: { flaky: { shell: "[ $PORPOISE_ATTEMPT = 2 ]" }, hold: { approval: {} } } });
  await page.goto(`${live.url}?task=flaky`);
  await see("h1", "failing");
  await confirm("Retry task");
  await see(".task h2", "succeeded");
});

test("many runs are retried and cancelled at once, but for those that are left out", async (t) => {
  const { site, page, see, visit, press, confirm } = await open(t);
  await site.apply({ name: "flaky", params: { n: 0 }, tasks: { a: { shell: "[ $PORPOISE_ATTEMPT = 2 ]" } } });
  for (const n of [1, 2, 3]) await site.run("flaky", { params: { n } }, "30s");
  await site.submit({ name: "other", tasks: { a: { shell: "false" } } }, "30s");
  const held = await site.submit({ name: "flaky too", tasks: { a: { approval: {} } } });
  await visit("/runs?name=flaky");
  await press("Retry those that failed…");
  await see("dialog", "3 runs");
  await page.getByLabel("n=2").uncheck();
  await press("Retry those that failed");
  await see("dialog", "2 runs retried");
  await press("Close");
  const failed = (await site.call("GET", "runs?state=failed")).items;
  assert.deepEqual(failed.map((run) => [run.workflow, run.params.n]), [["other", undefined], ["flaky", 2]]);
  await page.getByRole("textbox", { name: "Workflow" }).fill("too");
  await page.keyboard.press("Enter");
  await see("tbody tr:only-child", "flaky too");
  await confirm("Cancel those under way…", { "flaky too": true });
  await see("dialog", "1 run cancelled");
  assert.equal((await site.call("GET", `runs/${held.id}?wait=30s`)).state, "cancelled");
});

test("the grid, the chart and the critical path show where the time and the trouble are", async (t) => {
  const { site, page, see, go, visit } = await open(t);
  const tasks = {
    many: { for_each: "range(250)", noop: {} },
    quick: { noop: {} },
    slow: { needs: ["many"], shell: "sleep 0.2; [ $PORPOISE_ATTEMPT = 2 ]", retry: 1 },
    last: { needs: ["quick", "slow"], tasks: { inner: { shell: "echo within" } } },
  };
  await site.submit({ name: "w", tasks }, "60s");
  const run = await site.submit({ name: "w", description: "changed", tasks }, "60s");
  await visit("/workflows/w");
  await see("thead", /v1.*v2/s);
  assert.deepEqual(await page.locator("tbody th").allTextContents(), Object.keys(tasks));
  assert.equal(await page.getByRole("link", { name: /^slow .*succeeded after 2 attempts/ }).count(), 2);
  await page.getByRole("link", { name: "durations" }).click();
  await page.getByLabel("Task").selectOption("slow");
  await page.getByRole("img", { name: /^Durations in 2 runs/ }).locator("canvas").waitFor();

  await go(`${run.url}?view=critical path&task=last`);
  await see(".rows a");
  assert.deepEqual(await page.locator(".rows .fitted").allTextContents(), ["many", "slow", "last"]);
  await page.getByRole("link", { name: "Its tasks" }).click();
  await see(".log", "within");
});

test("the chart follows a change of the colour scheme", { skip: process.env.FIREFOX && "its driver cannot change that" }, async (t) => {
  const { site, page, see, visit } = await open(t);
  await site.submit({ name: "w", tasks: { a: { shell: "sleep 0.1" } } }, "30s");
  await visit("/workflows/w?tab=durations");
  await see("canvas");
  const hasBarOf = (green) => {
    const canvas = document.querySelector("canvas");
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels.some((_, at) => at % 4 === 0 && green.every((part, place) => pixels[at + place] === part));
  };
  await page.waitForFunction(hasBarOf, [0x15, 0x6f, 0x3a]);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.waitForFunction(hasBarOf, [0x5f, 0xcf, 0x8d]);
});

test("a log and an artifact are downloaded", { skip: process.env.FIREFOX && "its driver reports no downloads" }, async (t) => {
  const { site, page, visit, press } = await open(t);
  await visit((await site.submit({ name: "w", tasks: { a: { shell: "echo said; mkdir in; echo made > in/报告.txt", artifacts: ["in"] } } }, "30s")).url);
  for (const [button, name, content] of [["in/报告.txt", "报告.txt", "made\n"], ["Download", "a-1.log", "said\n"]]) {
    const [download] = await Promise.all([page.waitForEvent("download"), press(button)]);
    assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path(), "utf8")], [name, content]);
  }
});

test("closing the dialog stops a change of many runs", async (t) => {
  const { site, page, see, visit, press, confirm } = await open(t);
  await site.apply({ name: "w", params: { n: 0 }, tasks: { a: { approval: {} } } });
  for (const n of [1, 2, 3]) await site.run("w", { params: { n } });
  await page.route("**/cancel", (route) => press("Back").then(() => page.getByRole("dialog").waitFor({ state: "detached" })).then(() => route.continue()));
  await visit("/runs");
  await confirm("Cancel those under way…", { "w .*n=3": true });
  await see("dialog", "1 run cancelled, and 2 left alone");
});
