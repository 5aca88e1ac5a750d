// What a test of the pages begins with.

import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, signIn } from "./browser.js";
import { Site } from "./site.js";

export const browser = await launch();
after(() => browser.close());

/** A server, and a page that fails the test if it throws, breaks the policy or asks anyone else for anything. */
export async function open(t, options = {}, env = {}) {
  const site = await new Site(env).start();
  const page = await browser.newPage({ locale: "en-US", ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => message.text().includes("Content Security") && faults.push(message.text()));
  page.on("request", (request) => request.url().includes("//127.0.0.1:") || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    await site.remove();
    assert.deepEqual(faults, []);
  });
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const visit = async (url, token = site.token) => {
    await page.goto(new URL(url, site.url).href);
    await signIn(page, token);
  };
  const confirm = async (name) => {
    await page.getByRole("button", { name, exact: true }).click();
    await page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
  };
  return { site, page, see, visit, confirm };
}
