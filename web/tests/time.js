// For the benchmark: prints the median of the seconds from opening a path, with nothing cached, until a selector matches.

import { launch } from "./browser.js";

const [url, path, selector] = process.argv.slice(2);
const browser = await launch();
const seconds = [];
for (let turn = 0; turn < 5; turn++) {
  const page = await browser.newPage({ locale: "en-US", viewport: { width: 1360, height: 860 } });
  await page.addInitScript((token) => sessionStorage.setItem("porpoise-token", token), process.env.PORPOISE_TOKEN);
  const began = performance.now();
  await page.goto(url + path, { waitUntil: "commit" });
  await page.waitForSelector(selector);
  seconds.push((performance.now() - began) / 1000);
  await page.close();
}
await browser.close();
console.log(seconds.sort((a, b) => a - b)[2]);
