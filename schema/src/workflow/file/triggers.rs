//! The keys of what starts a workflow's runs.

use schemars::JsonSchema;

use crate::cron::Dialect;
use crate::workflow::Missed;
use crate::workflow::diagnostic::Report;
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Read, Text, choice, entries, unknown_key};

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
    planned []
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
