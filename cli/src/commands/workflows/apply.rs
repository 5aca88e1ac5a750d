//! `porpoise apply`.

use std::collections::HashMap;
use std::path::PathBuf;

use super::set;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, Python};
use crate::source::{self, Found, Source, apply};
use crate::terminal::{output, report};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, in YAML, JSON or Python, or a folder of them. Nothing is stored unless all are valid
    #[arg(required = true, value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    set: set::Flags,
    #[command(flatten)]
    pub python: Python,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let sources = read_all(&args.files)?;
    let client = Client::connect(&args.connection)?;
    if args.set.is_given() || args.files.iter().any(|path| path.is_dir()) {
        set::apply(&client, &args.files, &sources, &args.set, json).await
    } else {
        one_by_one(&client, sources.into_iter().map(|(_, source)| source), json).await
    }
}

/// Each workflow with the name of its file. Otherwise it prints every problem.
fn read_all(paths: &[PathBuf]) -> Result<Vec<(String, Source)>> {
    let (mut sources, mut files, mut is_valid) = (Vec::new(), HashMap::new(), true);
    for Found { path, name, contents } in source::find(paths) {
        is_valid &= contents.is_ok();
        for source in contents.inspect_err(|invalid| invalid.print()).into_iter().flat_map(|it| it.named) {
            if let Some(other) = files.insert(source.workflow.name.clone(), path.clone()) {
                let (workflow, other, path) = (&source.workflow.name, other.display(), path.display());
                report::error(&Error::Input(format!(
                    "two of the files define the workflow `{workflow}`: {other} and {path}"
                )));
                is_valid = false;
            }
            sources.push((name.clone(), source));
        }
    }
    if is_valid { Ok(sources) } else { Err(Error::InvalidFile) }
}

/// As a gateway of any release can take them.
async fn one_by_one(client: &Client, sources: impl Iterator<Item = Source>, json: bool) -> Result<()> {
    let (mut all, mut stored) = (Vec::new(), Vec::new());
    for source in sources {
        let applied = apply(client, &source).await?;
        if !json {
            output::line(&applied)?;
        }
        all.push(applied);
        stored.push(source);
    }
    let last = all.len() - 1;
    for (at, (applied, source)) in all.iter_mut().zip(&stored).enumerate() {
        // A later file may have brought what this one lacked.
        if at < last && !applied.workflow.warnings.is_empty() {
            applied.workflow.warnings = apply(client, source).await?.workflow.warnings;
        }
        applied.workflow.warnings.extend(source::warnings(source));
        report::warnings(&applied.workflow.name, &applied.workflow.warnings);
    }
    if json { output::json(&all) } else { Ok(()) }
}
