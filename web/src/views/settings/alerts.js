// Alert rules and their channels.

import { change, list } from "../../api.js";
import { text } from "../../format.js";
import { useOnce } from "../../live.js";
import { badge, html, lines, loaded, useMay } from "../../parts/basics.js";
import { asking, checkbox, field, showDialog, typed } from "../../parts/form.js";
import { named } from "./values.js";

const EVENTS = ["failure", "task_failure", "late", "recovered", "stuck", "skipped_schedule", "worker_lost"];
const KINDS = ["", "email", "slack", "teams", "dingtalk", "feishu", "wecom", "pagerduty", "webhook"];

/** @param {{chosen?: string}} props */
function ChannelChoice({ chosen }) {
  /** @type {{data?: Page<Channel>}} */
  const live = useOnce((signal) => list(["channels"], signal), []);
  return loaded(live, ({ items }) => field("Channel", "to", { choices: items.map((it) => it.name), value: chosen, required: true, hint: items.length ? undefined : "An admin must add one first." }));
}

/** @type {Kind<AlertRule>} */
export const alerts = {
  noun: "a rule",
  role: "operator",
  layout: named("alert rules", {
    Events: (it) => it.on.join(", "),
    Workflows: (it) => lines(text(it.match), it.tag && `with the tag ${text(it.tag)}`),
    Channel: (it) => text(it.to),
  }),
  consequence: "Its events raise no alert from now on.",
  fields: (item) => [
    html`<fieldset><legend>Events</legend>${EVENTS.map((event) => checkbox(event, "on", { value: event, isOn: (item?.on ?? ["failure"]).includes(event) }))}</fieldset>`,
    html`<${ChannelChoice} chosen=${item?.to} />`,
    field("Workflows", "match", { value: item?.match, placeholder: "*", hint: "A name, with * and ?." }),
    field("Tag", "tag", { value: item?.tag }),
    field("Stuck after", "stuck_after", { value: item?.stuck_after, placeholder: "15m" }),
  ],
  body: (fields) => ({ on: fields.getAll("on"), ...Object.fromEntries(["to", "match", "tag", "stuck_after"].map((name) => [name, typed(fields, name)])) }),
};

/** @param {{name: string}} props */
function Test({ name }) {
  const submit = () => change("POST", ["channels", name, "test"], { patience: 60_000 }).then(() => showDialog({ label: `${name} has taken the message`, body: null }));
  return useMay("operator") && asking("Test", { title: `Test ${name}`, body: html`<p>It gets a message at once.</p>`, submit });
}

/** @type {Kind<Channel>} */
export const channels = {
  noun: "a channel",
  role: "admin",
  layout: named("channels", {
    Address: (it) => lines(text(it.host), it.kind),
    State: (it) => lines(it.error ? badge("failed", "failing") : `${it.sent} sent`, it.error && `${it.waiting} waiting: ${text(it.error)}`),
    Test: (it) => html`<${Test} name=${it.name} />`,
  }),
  consequence: "The alerts that wait for it are dropped.",
  fields: (item) => [
    field("Address", "url", { required: true, hint: "Only its host is shown again." }),
    field("Kind", "kind", { choices: KINDS, value: item?.kind, hint: "By default it follows from the address." }),
    field("Secret", "secret", { type: "password", autocomplete: "new-password", hint: item && "Give it again if it has one." }),
  ],
  body: (fields) => Object.fromEntries(["url", "kind", "secret"].map((name) => [name, typed(fields, name)])),
};
