//! The `python` type.

use porpoise_proto::{self as proto, assignment};

use super::traits::ScriptType;
use crate::workflow::process::Script;

pub(super) struct Type;

impl ScriptType for Type {
    const REQUIREMENT: Option<&str> = Some("python3 on its PATH");
    const RUNS_PYTHON: bool = true;

    fn message(script: proto::Script) -> assignment::Body {
        assignment::Body::Python(script)
    }

    /// A worker that knows no `function` would ignore `requirements`. A script that names its own program needs no `python3`.
    fn runs_as(script: &Script) -> Option<&'static str> {
        match script.requirements {
            Some(_) => Some("function"),
            None => (!script.interpreter.is_empty()).then_some("shell"),
        }
    }
}
