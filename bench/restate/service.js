// The benchmark's workloads as a Restate service, written in both ways that Restate offers.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import * as restate from "@restatedev/restate-sdk";

/** @typedef {{ number: number, script: string | null }} Task */
/** @typedef {{ widths: number[], script: string | null }} Shape */

const execute = promisify(execFile);

/**
 * @param {Task} task
 * @returns {Promise<number>}
 */
async function perform({ number, script }) {
  if (script !== null) await execute("sh", ["-c", script]);
  return number;
}

/**
 * Runs the layers in turn and the tasks of each at once. Tasks are numbered from 1, and the result is the sum of their answers.
 *
 * @param {Shape} shape
 * @param {(task: Task) => restate.RestatePromise<number>} begin
 * @returns {Promise<number>}
 */
async function walk({ widths, script }, begin) {
  let [number, sum] = [0, 0];
  for (const width of widths) {
    const layer = Array.from({ length: width }, () => begin({ number: ++number, script }));
    const answers = width === 1 ? [await layer[0]] : await restate.RestatePromise.all(layer);
    for (const answer of answers) sum += answer;
  }
  return sum;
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
