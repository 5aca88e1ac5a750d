//! `porpoise check`.

use std::path::PathBuf;

use console::style;
use porpoise_schema::workflow::Workflow;
use serde_json::json;

use crate::error::{Error, Result};
use crate::source::{self, Source};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, in YAML or JSON
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let mut results = Vec::new();
    let mut outcome = Ok(());
    for path in &args.files {
        let file = path.display().to_string();
        match Source::read(path) {
            Ok(source) => {
                let (Workflow { name, tasks, .. }, warnings) = (&source.workflow, source::warnings(&source));
                if json {
                    let mut result = json!({"file": file, "errors": [], "valid": true, "name": name, "task_count": tasks.len()});
                    if !warnings.is_empty() {
                        result["warnings"] = warnings.into();
                    }
                    results.push(result);
                } else {
                    let (file, count) = (text::clean(&file), text::count(tasks.len(), "task"));
                    output::line(format_args!(
                        "{file}: {} ({}, {count})",
                        style("ok").green(),
                        text::clean(name)
                    ))?;
                    report::warnings(name, &warnings);
                }
            }
            Err(invalid) => {
                outcome = Err(Error::InvalidFile);
                if json {
                    let mut result = json!(invalid);
                    result["valid"] = false.into();
                    results.push(result);
                } else {
                    invalid.print();
                }
            }
        }
    }
    if json {
        output::json(&results)?;
    }
    outcome
}
