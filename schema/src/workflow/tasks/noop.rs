//! The `noop` type, which has nothing to store and no process.

use schemars::JsonSchema;

use crate::workflow::syntax::{Content, Node, Read, Report, entries, unknown_key};

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
pub(crate) struct Keys {}

impl Read for Keys {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        if !matches!(node.content, Content::Null | Content::Mapping(_)) {
            return report.refuse(node.place, "`noop` takes no value", "write `noop: {}`");
        }
        entries(node, report)?.for_each(|entry| unknown_key(entry, &[], report));
        Some(Self {})
    }
}
