// Makes `dist`, which the gateway serves. It is committed, so that building Porpoise needs no Node.
// Run by `npm run build`. With --check, it only fails if `dist` is out of date.

import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

import { build } from "esbuild";

const { devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const CODEMIRROR = Object.keys(devDependencies).filter((name) => /^@(codemirror|lezer)\//.test(name));

/** @type {Map<string, Buffer>} */
const files = new Map([["icon.svg", readFileSync("src/icon.svg")]]);
/** @type {Set<string>} */
const packages = new Set();

/** @param {import("esbuild").BuildOptions} options */
async function bundle(options) {
  const { outputFiles, metafile } = await build({ ...options, bundle: true, minify: true, format: "esm", write: false, metafile: true });
  for (const { path, contents } of outputFiles) files.set(basename(path), Buffer.from(contents));
  for (const input of Object.keys(metafile.inputs)) {
    const name = /^node_modules\/((@[^/]+\/)?[^/]+)/.exec(input)?.[1];
    if (name) packages.add(name);
  }
}

/** One that only a single page loads. @param {string} outfile @param {string} contents */
function library(outfile, contents) {
  return bundle({ stdin: { contents, resolveDir: "." }, outfile });
}

/** @param {{path: string}} imported */
function apart({ path }) {
  return { path: path === "uplot" ? "./uplot.js" : "./codemirror.js", external: true };
}

await library("codemirror.js", CODEMIRROR.map((name) => `export * from "${name}";`).join(""));
await library("uplot.js", 'export { default } from "uplot";');
await bundle({ entryPoints: ["src/main.css"], outfile: "main.css" });
await bundle({
  entryPoints: ["src/main.js"],
  outdir: "dist",
  // The parts know each other by minified names. With a hash in each file's name, those of two releases never meet.
  splitting: true,
  plugins: [{ name: "libraries", setup: (it) => it.onResolve({ filter: /^(uplot$|@codemirror|@lezer)/ }, apart) }],
});
const licence = (/** @type {string} */ name) => `==> ${name}\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`;
files.set("licences.txt", Buffer.from([...packages].sort().map(licence).join("\n")));

if (process.argv.includes("--check")) {
  const present = readdirSync("dist");
  const isCurrent = present.length === files.size && present.every((name) => files.get(name)?.equals(readFileSync(`dist/${name}`)));
  if (!isCurrent) throw new Error("web/dist is out of date: run `npm --prefix web run build`");
} else {
  rmSync("dist", { recursive: true, force: true });
  mkdirSync("dist");
  for (const [name, contents] of files) writeFileSync(`dist/${name}`, contents);
}
