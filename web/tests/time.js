// For the benchmark: prints the median of the seconds from opening a path, with nothing cached, until a frame
// holds a match of a selector and some text.

import { launch } from "./browser.js";

const [url, path, selector, text] = process.argv.slice(2);
const browser = await launch();
const seconds = [];
for (let turn = 0; turn < 5; turn++) {
  const page = await browser.newPage({ locale: "en-US", viewport: { width: 1360, height: 860 } });
  await page.addInitScript((token) => sessionStorage.setItem("porpoise-token", token), process.env.PORPOISE_TOKEN);
  const began = performance.now();
  await page.goto(url + path, { waitUntil: "commit" });
  // This looks at every frame, where waitForSelector would back off to every half second.
  await page.waitForFunction(([css, words]) => document.querySelector(css) && document.body.innerText.includes(words), [selector, text]);
  seconds.push((performance.now() - began) / 1000);
  await page.close();
}
await browser.close();
console.log(seconds.sort((a, b) => a - b)[2]);
