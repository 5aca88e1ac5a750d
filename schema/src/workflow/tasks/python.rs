//! The `python` type.

use porpoise_proto::{self as proto, assignment};

use super::traits::ScriptType;
use crate::workflow::process::Script;

pub(super) struct Type;

impl ScriptType for Type {
    const REQUIREMENT: Option<&str> = Some("python3 on its PATH");

    fn message(script: proto::Script) -> assignment::Body {
        assignment::Body::Python(script)
    }

    /// One that names its own program needs no `python3`.
    fn runs_as(script: &Script) -> Option<&'static str> {
        (!script.interpreter.is_empty()).then_some("shell")
    }
}
