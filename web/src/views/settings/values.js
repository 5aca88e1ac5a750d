// Secrets, vars, pools and calendars.

import { count, text } from "../../format.js";
import { html, lines, updated } from "../../parts/basics.js";
import { checkbox, field, typedList } from "../../parts/form.js";
import { typedJson } from "../../parts/params.js";
import { POOLS } from "../workers.js";

const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/** @template {Updated} T @param {string} plural @param {Record<string, (item: T) => View>} columns @returns {import("../../parts/table.js").Layout<T>} */
export function named(plural, columns) {
  return { columns: { Name: (it) => text(it.name), ...columns, Changed: updated }, id: (it) => it.name, ifEmpty: `No ${plural}.` };
}

/** @type {Kind<Updated>} */
export const secrets = {
  noun: "a secret",
  role: "operator",
  layout: named("secrets", {}),
  consequence: "Tasks that use it fail from now on.",
  fields: () => field("Value", "value", { rows: 1, required: true, class: "masked", hint: "It is never shown again." }),
  body: (fields) => ({ value: fields.get("value") }),
};

/** @type {Kind<Var>} */
export const vars = {
  noun: "a var",
  role: "operator",
  layout: named("vars", { Value: (it) => html`<code class="clamp">${text(JSON.stringify(it.value))}</code>` }),
  consequence: "Workflows that need it cannot start from now on.",
  fields: (item) => {
    // A field would drop a carriage return.
    const isJson = item && (typeof item.value !== "string" || item.value.includes("\r"));
    return [field("Value", "value", { rows: 1, value: isJson ? JSON.stringify(item.value) : item?.value, hint: "Any viewer can read it." }), checkbox("It is JSON", "json", { isOn: isJson })];
  },
  body: (fields) => ({ value: fields.has("json") ? typedJson("value", String(fields.get("value"))) : fields.get("value") }),
};

/** @type {Kind<Pool>} */
export const pools = {
  noun: "a pool",
  role: "operator",
  layout: POOLS,
  consequence: "Tasks that need it wait until it is made again.",
  fields: (item) => field("Slots", "limit", { type: "number", min: 0, required: true, value: item?.limit }),
  body: (fields) => ({ limit: Number(fields.get("limit")) }),
};

/** @type {Kind<Calendar>} */
export const calendars = {
  noun: "a calendar",
  role: "operator",
  layout: named("calendars", {
    Years: (it) => lines([...new Set([it.first_year, it.last_year])].join(" to "), text(it.warning ?? "")),
    "Days off": (it) => html`<details><summary>${count(it.dates.length, "date")}</summary>${it.dates.join(", ")}</details>`,
    Weekend: (it) => it.weekend.join(", "),
  }),
  consequence: "Schedules that name it start no runs from now on.",
  fields: (item) => [
    field("Days off", "dates", { rows: 6, value: item?.dates.join("\n"), placeholder: "2027-12-24", hint: "One on each line. `porpoise calendar set` reads CSV and .ics files." }),
    html`<fieldset><legend>Weekend</legend>${WEEKDAYS.map((day) => checkbox(day, "weekend", { value: day, isOn: (item?.weekend ?? WEEKDAYS.slice(5)).includes(day) }))}</fieldset>`,
    field("Working days at a weekend", "working_days", { rows: 1, value: item?.working_days.join("\n") }),
  ],
  body: (fields) => ({ dates: typedList(fields, "dates"), weekend: fields.getAll("weekend"), working_days: typedList(fields, "working_days") }),
};
