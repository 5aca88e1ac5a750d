//! Reserved commands, which are refused by name instead of being called unknown.

use clap::error::{ContextKind, ContextValue};

use crate::error::Error;

const COMMANDS: &[&str] = &["init"];

/// The refusal that replaces a parse error about a reserved name.
pub fn refusal(error: &clap::Error) -> Option<Error> {
    match error.get(ContextKind::InvalidSubcommand)? {
        ContextValue::String(name) if COMMANDS.contains(&name.as_str()) => {
            Some(Error::Input(format!("`porpoise {name}` is not supported yet")))
        }
        _ => None,
    }
}
