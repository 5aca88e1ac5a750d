//! `porpoise apply`.

use std::collections::HashSet;
use std::path::PathBuf;

use porpoise_schema::api;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, Python};
use crate::source::{self, Contents, apply};
use crate::terminal::{output, report, text};

#[derive(clap::Args)]
pub struct Args {
    /// Workflow files, in YAML, JSON or Python. Nothing is stored unless all are valid
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub python: Python,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let sources = Vec::from_iter(Contents::read_all(&args.files)?.into_iter().flat_map(|file| file.named));
    let mut names = HashSet::new();
    if let Some(twice) = sources.iter().find(|source| !names.insert(&source.workflow.name)) {
        return Err(Error::Input(format!("two of the files define the workflow `{}`", twice.workflow.name)));
    }
    let client = Client::connect(&args.connection)?;
    let (mut all, mut stored) = (Vec::new(), Vec::new());
    for source in sources {
        let applied = apply(&client, &source).await?;
        if !json {
            let api::Workflow { project, name, version, .. } = &applied.workflow;
            let verb = if applied.changed { "stored as" } else { "unchanged at" };
            output::line(format_args!("{}: {verb} version {version}", text::clean(&project.qualify(name))))?;
        }
        all.push(applied);
        stored.push(source);
    }
    let last = all.len() - 1;
    for (at, (applied, source)) in all.iter_mut().zip(&stored).enumerate() {
        // A later file may have brought what this one lacked.
        if at < last && !applied.workflow.warnings.is_empty() {
            applied.workflow.warnings = apply(&client, source).await?.workflow.warnings;
        }
        applied.workflow.warnings.extend(source::warnings(source));
        report::warnings(&applied.workflow.name, &applied.workflow.warnings);
    }
    if json { output::json(&all) } else { Ok(()) }
}
