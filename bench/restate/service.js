// The benchmark's workloads as a Restate service, written in both ways that Restate offers.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import * as restate from "@restatedev/restate-sdk";

/** @typedef {{ inputs: number[], script: string | null }} Task */
/** @typedef {{ widths: number[], script: string | null }} Shape */

const execute = promisify(execFile);

/**
 * @param {Task} task
 * @returns {Promise<number>}
 */
async function perform({ inputs, script }) {
  if (script !== null) await execute("sh", ["-c", script]);
  return inputs.reduce((sum, input) => sum + input, 1);
}

/**
 * Runs the layers in turn and the tasks of each at once, and returns the last task's result.
 *
 * @param {Shape} shape
 * @param {(task: Task) => restate.RestatePromise<number>} begin
 * @returns {Promise<number>}
 */
async function walk({ widths, script }, begin) {
  /** @type {number[]} */
  let results = [];
  for (const width of widths) {
    const layer = Array.from({ length: width }, () => begin({ inputs: results, script }));
    results = width === 1 ? [await layer[0]] : await restate.RestatePromise.all(layer);
  }
  return results[results.length - 1];
}

const tasks = restate.service({
  name: "tasks",
  handlers: {
    /** @type {(context: restate.Context, task: Task) => Promise<number>} */
    perform: (_, task) => perform(task),
  },
});

const runs = restate.service({
  name: "runs",
  handlers: {
    /** @type {(context: restate.Context, shape: Shape) => Promise<number>} */
    inline: (context, shape) => walk(shape, (task) => context.run(() => perform(task))),
    /** @type {(context: restate.Context, shape: Shape) => Promise<number>} */
    dispatched: (context, shape) => walk(shape, (task) => context.serviceClient(tasks).perform(task)),
  },
});

await restate.serve({ services: [runs, tasks], port: 9080 });
