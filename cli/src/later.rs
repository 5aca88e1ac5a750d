//! Reserved commands and flags, which are refused by name instead of being called unknown or ignored.

use clap::error::{ContextKind, ContextValue};

use crate::args::Command;
use crate::error::{Error, Result};

const COMMANDS: &[&str] = &["backfill", "import", "init", "pause", "pool", "resume", "retry"];
const FLAGS: &[&str] = &["--hooks-listen"];

fn unsupported(what: &str) -> Error {
    Error::Input(format!("{what} is not supported yet"))
}

/// The refusal that replaces a parse error about a reserved name.
pub fn refusal(error: &clap::Error) -> Option<Error> {
    error.context().find_map(|context| match context {
        (ContextKind::InvalidSubcommand, ContextValue::String(name)) if COMMANDS.contains(&name.as_str()) => {
            Some(unsupported(&format!("`porpoise {name}`")))
        }
        (ContextKind::InvalidArg, ContextValue::String(flag)) if FLAGS.contains(&flag.as_str()) => {
            Some(unsupported(&format!("`{flag}`")))
        }
        _ => None,
    })
}

/// Refuses the variables of reserved flags too.
pub fn refuse_variables(command: &Command) -> Result<()> {
    let reserved: &[&str] = match command {
        Command::Gateway(_) | Command::Server(_) => &["PORPOISE_HOOKS_LISTEN"],
        _ => &[],
    };
    match reserved.iter().find(|name| std::env::var_os(name).is_some()) {
        Some(name) => Err(unsupported(name)),
        None => Ok(()),
    }
}
