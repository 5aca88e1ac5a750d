//! The keys beneath `dependent`.

use schemars::JsonSchema;

use crate::workflow::diagnostic::Report;
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Read, Text, choice, entries, unknown_key};
use crate::workflow::window::{NAMED, Unit};
use crate::workflow::{IfFailed, Window};

keys! {
    /// Waits for successes of other workflows. It has one of `workflow`, `all` and `any`.
    #[schemars(rename = "Dependent")]
    DependentKeys {
        workflow: At<Text>,
        /// One of its tasks. By default, the whole run must succeed.
        task: At<Text>,
        /// The periods that each need a success. The default is today.
        window: At<WindowForm>,
        if_failed: At<IfFailed>,
        /// Each of these is needed.
        all: At<Vec<At<DependentKeys>>>,
        /// One of these is enough.
        any: At<Vec<At<DependentKeys>>>,
    }
}

keys! {
    #[schemars(rename = "Window", extend("required" = ["each"]))]
    WindowKeys {
        /// The length of a period.
        each: Unit,
        /// The first period. 0 holds `run.time`, and -1 is the one before. The default is `to`, or 0.
        from: i32,
        /// The last period. The default is `from`.
        to: i32,
        /// Makes 0 the first period of the run's day, week or month.
        counted_from: Unit,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(in crate::workflow) enum WindowForm {
    Full(WindowKeys),
    Named(#[schemars(with = "String", extend("enum" = NAMED.map(|(name, _)| name)))] Window),
}

impl Read for WindowForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => WindowKeys::read(node, report).map(Self::Full),
            _ => choice(node, &NAMED, report).map(Self::Named),
        }
    }
}

impl Read for Unit {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let units = [("hour", Self::Hour), ("day", Self::Day), ("week", Self::Week), ("month", Self::Month)];
        choice(node, &units, report)
    }
}

impl Read for IfFailed {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &[("wait", Self::Wait), ("fail", Self::Fail)], report)
    }
}
