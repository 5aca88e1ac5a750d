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
    let mut verdicts = Vec::new();
    let mut outcome = Ok(());
    for path in &args.files {
        let file = path.display().to_string();
        match Source::read(path) {
            Ok(source) => {
                let (Workflow { name, tasks, .. }, warnings) = (&source.workflow, source::warnings(&source));
                if json {
                    let mut verdict = json!({"file": file, "errors": [], "valid": true, "name": name, "task_count": tasks.len()});
                    if !warnings.is_empty() {
                        verdict["warnings"] = warnings.into();
                    }
                    verdicts.push(verdict);
                } else {
                    let (ok, count) = (style("ok").green(), text::count(tasks.len(), "task"));
                    output::line(format_args!(
                        "{}: {ok} ({}, {count})",
                        text::clean(&file),
                        text::clean(name)
                    ))?;
                    report::warnings(name, &warnings);
                }
            }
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
