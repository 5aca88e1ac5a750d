// What a test of the pages begins with.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after } from "node:test";

import { launch, signIn } from "./browser.js";
import { Site } from "./site.js";

export const browser = await launch();
after(() => browser.close());

/** A server, and a page that fails the test if it throws, breaks the policy or asks anyone else for anything. */
export async function open(t, options = {}, env = {}) {
  const site = await new Site(env).start();
  const [contexts, faults] = [[], []];
  const newContext = async () => contexts[contexts.push(await browser.newContext({ locale: "en-US", ...options })) - 1];
  t.after(async () => {
    await Promise.all(contexts.map((context) => context.close()));
    await site.remove();
    assert.deepEqual(faults, []);
  });

  const tab = async (context) => {
    const page = await context.newPage();
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => /Content.Security/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().includes("//127.0.0.1:") || faults.push(request.url()));
    const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
    const go = (url) => page.goto(new URL(url, site.url).href);
    const visit = async (url, token = site.token) => {
      await go(url);
      await signIn(page, token);
    };
    const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
    /** Opens a dialog, fills in its fields by their labels, and confirms it. */
    const confirm = async (name, fields = {}, within = page) => {
      await press(name, within);
      const dialog = page.getByRole("dialog");
      for (const [label, value] of Object.entries(fields)) {
        const field = dialog.getByLabel(new RegExp(`^ ?${label}`));
        await (typeof value === "string" ? field.fill(value) : value === true ? field.check() : field.selectOption(value));
      }
      await press(name.replace("…", ""), dialog);
    };
    return { page, see, go, visit, press, confirm };
  };
  const first = await tab(await newContext());
  return { site, ...first, otherTab: () => tab(contexts[0]), otherBrowser: async () => tab(await newContext()) };
}

/** A shell command that waits until `release` is called. */
export function gate(site, name = "go") {
  return { wait: `until [ -e ${site.folder}/${name} ]; do sleep 0.05; done`, release: () => writeFileSync(`${site.folder}/${name}`, "") };
}

/** Waits until the page has asked for something twice more, and so has shown a fresh answer. */
export async function refreshed(page, pattern) {
  for (let turn = 0; turn < 2; turn++) await page.waitForResponse(pattern);
}
