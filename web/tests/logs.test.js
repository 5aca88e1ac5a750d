import assert from "node:assert/strict";
import { test } from "node:test";

import { rows as screen } from "../src/views/run/terminal.js";
import { gate, open, refreshed } from "./open.js";

test("the cursor moves and erases as a terminal's does", () => {
  for (const [printed, shown] of [
    ["error\na: wait\nb: wait\n^[2A^[2K\ra: ok\r^[2B^[1A^[2K\rb: ok\r^[1Bend\n", "error|a: ok|b: ok|end"],
    ["hello\rHE\n\nab\bc", "HEllo||ac"],
    ["10%^[2K^[1G50%^[2K^[1G100%\n", "100%"],
    ["hello world\rHELLO\r\nlong\r^[Kx\nab\bc\n\n^[99Bz", "HELLO world|x|ac|||z"],
  ]) {
    const rows = screen({ offset: 0, bytes: new TextEncoder().encode(printed.replaceAll("^", "\u001b")) });
    assert.equal(rows.map((row) => row.spans.map((span) => span.content).join("")).join("|"), shown);
  }
});

test("a search shows its match in a very long line and in one that is written over, and stays through a retry", async (t) => {
  const { site, page, see, visit, press } = await open(t);
  const { wait, release } = gate(site);
  const shell = `python3 -c 'print("汉" * 300000 + "NEEDLE" + "汉" * 300000); print(*range(99999), sep=" done\\r")'; ${wait}; [ $PORPOISE_ATTEMPT = 2 ]`;
  await visit((await site.submit({ name: "w", tasks: { a: { shell, retry: 1 } } })).url);
  await see(".log", "99998");
  for (const [text, line] of [["NEEDLE", "Line 1"], ["55555 done", "Line 2"]]) {
    await page.getByLabel("Find in this log").fill(text);
    await page.keyboard.press("Enter");
    await press(line);
    await see(".log .found", text);
    assert.doesNotMatch(await page.locator(".log").textContent(), /\uFFFD/);
  }
  release();
  await see(".task", "attempt 1 of 2");
  await see(".log .found", "55555 done");
});

test("colours and progress bars show as in a terminal, and markup stays text", async (t) => {
  const { site, page, see, visit } = await open(t);
  const { wait, release } = gate(site);
  const shell = String.raw`printf '\033[1;31m<img src=x>\nstill red\033[0m plain\na 1%%\nb 1%%\n 10%%\r 20%%'; ${wait}; printf '\r100%%\n\033[3Aa 9%%\nb 9%%\n\nend \a\n'`;
  await visit((await site.submit({ name: "w", tasks: { a: { shell } } })).url);
  const rows = () => page.locator(".log > div").allTextContents();
  await see(".log", "20%");
  assert.deepEqual(await rows(), ["<img src=x>", "still red plain", "a 1%", "b 1%", " 20%"]);
  assert.deepEqual(await page.locator(".log .ansi-ink.ansi-bold").allTextContents(), ["<img src=x>", "still red"]);
  release();
  await see(".log", "end");
  assert.deepEqual((await rows()).slice(2), ["a 9%", "b 9%", "100%", "end \\u{7}"]);
});

test("any part of a long log is reached with little of it on the page, and it holds still when scrolled up", async (t) => {
  const { site, page, see, visit, press } = await open(t);
  const { wait, release } = gate(site);
  const run = await site.submit({ name: "w", tasks: { a: { shell: `seq -f 'é line %g.' 200000; ${wait}; seq -f 'more %g.' 5000` } } });
  const [log, count] = [page.locator(".log"), () => page.locator(".log > div").count()];
  await visit(run.url);
  await see(".log", "line 200000.");
  await log.evaluate((it) => it.scrollTo(0, 300));
  await refreshed(page, /logs\?/);
  const before = await log.textContent();
  release();
  await see("h1", "succeeded");
  await page.locator("button:enabled", { hasText: "Later" }).waitFor();
  assert.deepEqual([await log.evaluate((it) => it.scrollTop), (await log.textContent()).startsWith(before)], [300, true]);

  for (const line of [198001, 197001]) {
    await press("Earlier");
    await see(".log > :first-child", `é line ${line}.`);
  }
  assert.equal(await count(), 2000);
  await press("Start");
  await see(".log > :first-child", "é line 1.");
  await press("Later");
  await see(".log > :nth-child(1001)", "é line 1001.");
  await page.getByLabel("Place in the log").fill("1500000");
  await see(".log > :first-child", "line 1006");
  await page.getByLabel("Find in this log").fill("line 123456.");
  await page.keyboard.press("Enter");
  await press("Line 123456");
  await see(".log .found", "line 123456.");
  await press("End");
  await see(".log > :last-child", "more 5000.");
  assert.equal(await count(), 1000);

  await page.getByRole("link", { name: "search" }).click();
  await page.getByLabel("Find in the logs of this run").fill("line 777.");
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "a, line 777" }).click();
  await see(".log .found", "line 777.");
});
