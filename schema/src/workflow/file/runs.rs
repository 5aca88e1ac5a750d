//! The keys that govern a workflow's runs as wholes.

use schemars::JsonSchema;

use super::TaskKeys;
use crate::workflow::WhenFull;
use crate::workflow::diagnostic::Report;
use crate::workflow::node::{Content, Node};
use crate::workflow::read::{At, Read, Text, Unread, choice, entries, unknown_key};

keys! {
    #[schemars(rename = "Concurrency")]
    ConcurrencyKeys {
        /// How many runs with the same key may be under way at once. The default is 1.
        limit: At<u32>,
        /// May hold expressions about `params` and `run`. By default all runs have the same.
        key: At<Text>,
        when_full: WhenFull,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(in crate::workflow) enum ConcurrencyForm {
    Full(ConcurrencyKeys),
    Limit(At<u32>),
}

impl Read for ConcurrencyForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => ConcurrencyKeys::read(node, report).map(Self::Full),
            _ => At::read(node, report).map(Self::Limit),
        }
    }
}

impl Read for WhenFull {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let choices = [
            ("wait", Self::Wait),
            ("skip", Self::Skip),
            ("replace", Self::Replace),
            ("latest", Self::Latest),
        ];
        choice(node, &choices, report)
    }
}

keys! {
    /// One task for each event of a run as a whole.
    #[schemars(rename = "Handlers")]
    HandlerKeys {
        /// Runs when the run has failed or timed out.
        failure: At<Unread<TaskKeys>>,
        /// Runs when all its tasks have ended and none has failed it.
        success: At<Unread<TaskKeys>>,
        /// Runs when it passes its `deadline`.
        late: At<Unread<TaskKeys>>,
    }
}
