//! The `shell` type.

use porpoise_proto::{self as proto, assignment};

use super::traits::ScriptType;

pub(super) struct Type;

impl ScriptType for Type {
    const REQUIREMENT: Option<&str> = None;

    fn message(script: proto::Script) -> assignment::Body {
        assignment::Body::Shell(script)
    }
}
