// A real `porpoise server` on a folder of its own. PORPOISE_BINARY names the binary, and a debug build is the default.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const BINARY = process.env.PORPOISE_BINARY ?? fileURLToPath(new URL("../../target/debug/porpoise", import.meta.url));

export class Site {
  token = crypto.randomUUID();
  folder = mkdtempSync(join(tmpdir(), "porpoise-pages-"));
  url = "http://127.0.0.1:0";

  /** @param env More variables for the server. */
  constructor(env = {}) {
    this.env = env;
  }

  /** On the port that it had before, if it has run before. */
  async start() {
    const flags = ["--data", this.folder, "--listen", new URL(this.url).host, "--max-load", "inf", "--name", "worker-1", "--json"];
    const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH, PORPOISE_TOKEN: this.token, ...this.env };
    this.server = spawn(BINARY, ["server", ...flags, "--reserve-memory", "0"], { env, stdio: ["ignore", "pipe", "ignore"] });
    const [line] = await once(createInterface(this.server.stdout), "line", { signal: AbortSignal.timeout(30_000) });
    this.url = JSON.parse(line).url;
    return this;
  }

  async kill() {
    this.server.kill("SIGKILL");
    await once(this.server, "exit");
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true });
  }

  async call(method, path, body) {
    const headers = { authorization: `Bearer ${this.token}`, connection: "close" };
    const response = await fetch(`${this.url}/v1/${path}`, { method, headers, body: typeof body === "string" ? body : JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  }

  async tokenOf(name, role) {
    return (await this.call("POST", "tokens", { name, role })).token;
  }

  run(name, body, wait = "0s") {
    return this.call("POST", `workflows/${encodeURIComponent(name)}/runs?wait=${wait}`, body);
  }

  apply(workflow, project = "default") {
    return this.call("PUT", `workflows/${encodeURIComponent(workflow.name)}?project=${project}`, workflow);
  }

  /** Applies a workflow, and starts it. */
  async submit(workflow, wait = "0s", project = "default") {
    await this.apply(workflow, project);
    return this.call("POST", `workflows/${encodeURIComponent(workflow.name)}/runs?wait=${wait}&project=${project}`);
  }
}
