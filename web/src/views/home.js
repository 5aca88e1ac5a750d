// What needs somebody.

import { useContext } from "preact/hooks";

import { get, list, url } from "../api.js";
import { pairs, short, text, took } from "../format.js";
import { useLive } from "../live.js";
import { User, badge, html, lines, loaded, useMay, useTitle, workflowLink } from "../parts/basics.js";
import { table } from "../parts/table.js";
import { answers, mayAnswer, question } from "./run/approval.js";

/** Of each kind. */
const MOST = 50;
const STUCK_AFTER_MS = 15 * 60_000;

/** @typedef {{kind: string, run: string, workflow: string, task?: string, params?: Run["params"], reason: string, since: string, approval?: Approval}} Need */

/** @param {string} kind @param {Run} run @returns {Need} */
function ofRun(kind, run) {
  const since = (kind === "late" ? run.deadline : run.ended_at) ?? run.created_at;
  return { kind, run: run.id, workflow: run.workflow, params: run.params, since, reason: run.reason ?? "it is past its deadline" };
}

/** @param {Me | null} answerer @param {AbortSignal} signal @returns {Promise<{needs: Need[], isCut: boolean}>} */
async function load(answerer, signal) {
  const runs = (/** @type {import("../api.js").Query} */ query) => /** @type {Promise<Page<Run>>} */ (get(["runs"], { limit: MOST, ...query }, signal));
  const [approvals, failed, failing, late, waiting] = await Promise.all([
    answerer && /** @type {Promise<Page<Approval>>} */ (get(["approvals"], { limit: MOST }, signal)),
    runs({ state: "failed", since: "7d" }),
    runs({ failing: true }),
    runs({ late: true }),
    /** @type {Promise<Page<WaitingTask>>} */ (list(["waiting"], signal, MOST)),
  ]);
  const isStuck = (/** @type {WaitingTask} */ it) => !it.workers || Date.now() - Date.parse(it.since ?? "") > STUCK_AFTER_MS;
  const needs = [
    ...(approvals?.items ?? []).filter((it) => answerer && mayAnswer(answerer, it)).map((it) => ({ ...it, kind: "approval", reason: question(it), approval: it })),
    ...[...failing.items, ...failed.items].map((run) => ofRun("failed", run)),
    ...late.items.map((run) => ofRun("late", run)),
    ...waiting.items.filter(isStuck).map((it) => ({ ...it, kind: "stuck", since: it.since ?? "" })),
  ];
  return { needs, isCut: [approvals, failed, failing, late].some((page) => page?.next) };
}

export default function Home() {
  useTitle("Home");
  const [{ me }, mayRun] = [useContext(User), useMay("runner")];
  const live = useLive((signal) => load(mayRun ? me : null, signal), [mayRun]);
  /** @type {import("../parts/table.js").Layout<Need>} */
  const layout = {
    columns: {
      What: ({ kind }) => badge(kind === "failed" ? kind : "waiting", kind),
      Workflow: (it) => lines(workflowLink(it.workflow), html`<span class="clamp">${short(it.run)} ${pairs(it.params ?? {})}</span>`),
      Why: (it) => html`<a class="clamp" href=${url(["runs", it.run], { task: it.task })}>${text(it.task ? `${it.task}: ${it.reason}` : it.reason)}</a>`,
      Since: (it) => html`<span class="nowrap">${took(it.since)} ago</span>`,
      Answer: ({ approval }) => approval && answers(approval),
    },
    id: (it) => [it.kind, it.run, it.approval?.task].join(),
    ifEmpty: html`No run has failed in the last 7 days, and none is late, stuck or waiting for you. See the <a href=${url(["workflows"])}>list of all</a>.`,
    ifGone: "Over",
  };
  return html`<h1>What needs you</h1>
    ${loaded(live, ({ needs, isCut }) => [table(needs, layout), isCut && html`<p class="dim">These are the first ${MOST} of each kind.</p>`])}`;
}
