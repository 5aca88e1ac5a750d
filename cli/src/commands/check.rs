//! `porpoise check`.

use std::path::PathBuf;

use console::style;
use serde_json::json;

use crate::error::{Error, Result};
use crate::source::Source;
use crate::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, in YAML or JSON
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn execute(args: Args, json: bool) -> Result<()> {
    let mut verdicts = Vec::new();
    let mut outcome = Ok(());
    for path in &args.files {
        let file = path.display().to_string();
        match Source::read(path) {
            Ok(Source { workflow, .. }) if json => verdicts.push(json!({
                "file": file, "errors": [], "valid": true, "name": workflow.name, "task_count": workflow.tasks.len(),
            })),
            Ok(Source { workflow, .. }) => output::line(format_args!(
                "{}: {} ({}, {})",
                text::clean(&file),
                style("ok").green(),
                text::clean(&workflow.name),
                text::count(workflow.tasks.len(), "task"),
            ))?,
            Err(invalid) => {
                outcome = Err(Error::InvalidFile);
                if json {
                    let mut verdict = json!(invalid);
                    verdict["valid"] = false.into();
                    verdicts.push(verdict);
                } else {
                    invalid.print();
                }
            }
        }
    }
    if json {
        output::json(&verdicts)?;
    }
    outcome
}
