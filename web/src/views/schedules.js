import { post } from "../api.js";
import { text } from "../format.js";
import { badge, html, lines, runLink, useMay, useTitle, when, workflowLink } from "../parts/basics.js";
import { asking } from "../parts/form.js";
import { paged } from "../parts/table.js";

/** The instants that have got no run, if none has got one since. @param {Schedule} schedule */
function lastGap({ skipped, last_run }) {
  // An id starts with its time in milliseconds.
  const ran = last_run ? parseInt(last_run.replace("-", "").slice(0, 12), 16) : 0;
  return skipped.find((gap) => Date.parse(gap.last) > ran);
}

/** @param {Schedule | null} schedule */
export function nextFire(schedule) {
  if (!schedule) return null;
  const [{ cron, timezone, calendar, enabled, next, error, warning }, gap] = [schedule, lastGap(schedule)];
  const fault = error ?? (enabled ? gap?.reason : null);
  const state = !enabled ? badge("skipped", "off") : next.length ? when(next[0]) : !fault && "Ended";
  return lines([state, " ", fault && badge("failed", error ? "failing" : "skipping")], [
    html`<code>${text(cron)}</code> in ${timezone}${calendar && `, by ${text(calendar)}`}`,
    (fault ?? warning) && html`<span class="clamp">${text(fault ?? warning)}</span>`,
  ]);
}

/** @param {Schedule} schedule */
export function scheduleSwitch({ workflow, enabled }) {
  const word = enabled ? "off" : "on";
  const effect = enabled ? "No instant gets a run from now on. Runs that have started go on." : "The next instant gets a run. Those that have passed get none.";
  return asking(`Turn ${word}`, { title: `Turn ${word} the schedule of ${workflow}`, body: html`<p>${effect}</p>`, submit: () => post(["workflows", workflow, "schedule", word]) });
}

export default function Schedules() {
  useTitle("Schedules");
  const mayOperate = useMay("operator");
  /** @type {import("../parts/table.js").Layout<Schedule>} */
  const layout = {
    columns: {
      Workflow: (it) => workflowLink(it.workflow),
      "Next run": nextFire,
      "Last run": (it) => it.last_run && runLink(it.last_run),
      Switch: (it) => lines(mayOperate && scheduleSwitch(it), it.switched_by && `Last switched by ${text(it.switched_by)}`),
    },
    id: (it) => it.workflow,
    ifEmpty: "No workflow has a schedule.",
  };
  return [html`<h1>Schedules</h1>`, paged(["schedules"], layout)];
}
