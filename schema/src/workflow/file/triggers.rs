//! The keys of what starts a workflow's runs.

use schemars::JsonSchema;

use crate::cron::Dialect;
use crate::workflow::diagnostic::Report;
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Pairs, Read, Text, choice, entries, unknown_key};
use crate::workflow::{Missed, Sender};

keys! {
    /// Starts a run at each instant of a cron expression, in the workflow's time zone.
    #[schemars(rename = "Schedule", extend("required" = ["cron"]))]
    ScheduleKeys {
        /// Such as "0 2 * * *".
        cron: At<Text>,
        /// The default is unix.
        dialect: Dialect,
        /// The default is latest.
        missed: Missed,
        /// If false, it starts no runs.
        enabled: bool,
        /// The first date or time at which it may fire.
        start: At<Text>,
        /// The last. A date includes its whole day.
        end: At<Text>,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(in crate::workflow) enum ScheduleForm {
    Full(ScheduleKeys),
    Cron(At<Text>),
}

impl Read for ScheduleForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => ScheduleKeys::read(node, report).map(Self::Full),
            _ => At::read(node, report).map(Self::Cron),
        }
    }
}

impl Read for Dialect {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &[("unix", Self::Unix), ("quartz", Self::Quartz)], report)
    }
}

impl Read for Missed {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &[("skip", Self::Skip), ("latest", Self::Latest), ("all", Self::All)], report)
    }
}

keys! {
    /// Starts a run for each delivery to /hooks/NAME.
    #[schemars(rename = "Webhook", extend("required" = ["verify", "secret"]))]
    WebhookKeys {
        verify: Sender,
        /// The name of the stored secret that the sender signs with.
        secret: At<Text>,
        /// An expression about `event`. A delivery for which it is false starts no run.
        r#if: At<Text>,
        /// Values for the workflow's params, which may use `event`.
        params: Pairs<Node>,
    }
}

impl Read for Sender {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let senders = [
            ("github", Self::Github),
            ("gitlab", Self::Gitlab),
            ("stripe", Self::Stripe),
            ("slack", Self::Slack),
            ("standard", Self::Standard),
            ("token", Self::Token),
        ];
        choice(node, &senders, report)
    }
}
