//! `porpoise check`.

use std::path::PathBuf;

use console::style;
use porpoise_schema::workflow::Workflow;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::flags::{Python, parse};
use crate::source::{self, Contents, Found, Source};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, in YAML, JSON or Python, or folders of them
    #[arg(required = true, value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    /// Print each workflow as it would be stored: for Python, the YAML that it is traced into
    #[arg(long, env = "PORPOISE_CHECK_PRINT", value_parser = parse::switch())]
    print: bool,
    #[command(flatten)]
    pub python: Python,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let mut results = Vec::new();
    let mut outcome = Ok(());
    for Found { path, contents, .. } in source::find(&args.files) {
        let file = path.display().to_string();
        match contents {
            Ok(Contents { named, .. }) if json => {
                results.extend(named.iter().map(|source| describe(&file, source, args.print)));
            }
            Ok(Contents { named, .. }) => {
                named.iter().try_for_each(|source| show(&file, source, args.print))?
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

fn describe(file: &str, source: &Source, with_text: bool) -> Value {
    let (Workflow { name, tasks, .. }, warnings) = (&source.workflow, source::warnings(source));
    let mut result =
        json!({"file": file, "errors": [], "valid": true, "name": name, "task_count": tasks.len()});
    if !warnings.is_empty() {
        result["warnings"] = warnings.into();
    }
    if with_text {
        result["source"] = String::from_utf8_lossy(&source.bytes).into();
    }
    result
}

fn show(file: &str, source: &Source, with_text: bool) -> Result<()> {
    let Workflow { name, tasks, .. } = &source.workflow;
    if with_text {
        output::line("---")?;
        String::from_utf8_lossy(&source.bytes)
            .lines()
            .try_for_each(|line| output::line(text::clean(line)))?;
    } else {
        let (file, count) = (text::clean(file), text::count(tasks.len(), "task"));
        output::line(format_args!("{file}: {} ({}, {count})", style("ok").green(), text::clean(name)))?;
    }
    report::warnings(name, &source::warnings(source));
    Ok(())
}
