//! `porpoise apply` of a folder: one commit, a diff, and pruning.

use std::path::{Path, PathBuf};

use console::style;
use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::api::{AppliedWorkflow, AppliedWorkflows, Apply, Effect, Workflow, WorkflowFile};
use reqwest::Method;
use serde::Serialize;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::parse;
use crate::source::{self, Source};
use crate::terminal::{output, report, text};

const DIFFS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Flags {
    /// Store nothing, and show what would change
    #[arg(long, env = "PORPOISE_APPLY_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
    /// Delete the workflows that an earlier apply of this set stored, and that it no longer has
    #[arg(long, env = "PORPOISE_APPLY_PRUNE", value_parser = parse::switch())]
    prune: bool,
    /// The set that the workflows belong to [default: the folder's name]
    #[arg(long, env = "PORPOISE_APPLY_SET", value_name = "NAME", value_parser = parse::segment)]
    set: Option<String>,
}

impl Flags {
    pub fn is_given(&self) -> bool {
        self.dry_run || self.prune || self.set.is_some()
    }
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    applied: AppliedWorkflow,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// `sources` are the workflows of `paths`, each with the name of its file.
pub async fn apply(
    client: &Client,
    paths: &[PathBuf],
    sources: &[(String, Source)],
    flags: &Flags,
    json: bool,
) -> Result<()> {
    let folder = match paths {
        [folder] if folder.is_dir() => Some(folder.canonicalize().input(folder.display())?),
        _ => None,
    };
    let mut request = request(folder.as_deref(), sources, flags)?;
    let mut answer = AppliedWorkflows::default();
    if flags.dry_run || flags.prune || sources.iter().any(|(_, source)| !source.uploads.is_empty()) {
        answer = send(client, &request).await?;
        paths.iter().try_for_each(|folder| refuse_unrecognised(folder, sources, &answer.items))?;
    }
    if !flags.dry_run {
        source::upload_all(
            client,
            sources.iter().zip(&answer.items).filter(|(_, it)| it.changed).map(|(it, _)| &it.1),
        )
        .await?;
        request.dry_run = false;
        answer = send(client, &request).await?;
    }

    let with_sources =
        answer.items.into_iter().zip(sources.iter().map(|(_, it)| Some(it)).chain(std::iter::repeat(None)));
    let each =
        stream::iter(with_sources).map(|(applied, source)| describe(client, applied, source, flags.dry_run));
    let all: Vec<_> = each.buffered(DIFFS_AT_ONCE).try_collect().await?;
    all.iter().for_each(|it| report::warnings(&it.applied.workflow.name, &it.applied.workflow.warnings));
    let left = ["it is still stored, and the folder no longer has it: --prune deletes it".into()];
    answer.left.iter().filter(|_| folder.is_some()).for_each(|name| report::warnings(name, &left));
    if json { output::json(&all) } else { print(&all, flags.dry_run) }
}

/// It is for a dry run.
fn request(folder: Option<&Path>, sources: &[(String, Source)], flags: &Flags) -> Result<Apply> {
    let set = flags.set.clone().or_else(|| Some(folder?.file_name()?.to_string_lossy().into()));
    if flags.prune && set.is_none() {
        return Err(Error::Input("--prune needs exactly one folder, or the set's name in --set".into()));
    }
    let file = |(file, source): &(String, Source)| WorkflowFile {
        file: file.clone(),
        source: String::from_utf8_lossy(&source.bytes).into(),
        files: source.uploads.iter().map(|upload| upload.file.clone()).collect(),
    };
    let (workflows, origin) = (sources.iter().map(file).collect(), folder.map(source::origin));
    Ok(Apply { workflows, set, origin, prune: flags.prune, any_origin: flags.set.is_some(), dry_run: true })
}

async fn send(client: &Client, request: &Apply) -> Result<AppliedWorkflows> {
    client.json(client.transfer(Method::POST, &["apply"]).json(request)).await
}

/// A file that has lost its `tasks` must not get a workflow pruned.
fn refuse_unrecognised(
    folder: &Path,
    sources: &[(String, Source)],
    applied: &[AppliedWorkflow],
) -> Result<()> {
    let is_unrecognised = |it: &&AppliedWorkflow| {
        it.effect == Effect::Deleted
            && folder.join(&it.file).is_file()
            && sources.iter().all(|(file, _)| *file != it.file)
    };
    let Some(AppliedWorkflow { workflow, file, .. }) = applied.iter().find(is_unrecognised) else {
        return Ok(());
    };
    let file = folder.join(file).display().to_string();
    Err(Error::Input(format!(
        "{file} is still there, but is no longer taken for a workflow, so `{}` would be pruned: see `porpoise check {file}`, \
         or else delete the workflow first",
        workflow.name
    )))
}

async fn describe(
    client: &Client,
    mut applied: AppliedWorkflow,
    source: Option<&Source>,
    is_dry: bool,
) -> Result<Shown> {
    let mut diff = None;
    // Those that are unchanged have had these warnings, each of which takes a run of git.
    if let Some(source) = source.filter(|_| applied.changed) {
        applied.workflow.warnings.extend(source::warnings(source));
        let stored: Option<Workflow> = match applied.effect {
            Effect::Updated if is_dry => Some(client.get(&["workflows", &applied.workflow.name]).await?),
            _ => None,
        };
        diff = is_dry.then(|| source::diff(stored.as_ref(), source));
    }
    Ok(Shown { applied, diff })
}

fn print(all: &[Shown], is_dry: bool) -> Result<()> {
    for Shown { applied: AppliedWorkflow { workflow, effect, .. }, diff } in all {
        let (name, would) =
            (text::clean(&workflow.project.qualify(&workflow.name)), if is_dry { "would be " } else { "" });
        let what = match effect {
            Effect::Unchanged => continue,
            Effect::Deleted => "deleted".into(),
            Effect::Created | Effect::Updated => format!("stored as version {}", workflow.version),
        };
        output::line(style(format!("{name}: {would}{what}")).bold())?;
        for line in diff.iter().flat_map(|diff| diff.lines()) {
            let shown = style(text::log_line(line));
            output::line(match line.chars().next() {
                Some('+') => shown.green(),
                Some('-') => shown.red(),
                Some('@' | '~') => shown.cyan(),
                _ => shown,
            })?;
        }
    }
    let count = |effect| all.iter().filter(|it| it.applied.effect == effect).count();
    let [new, changed, same, deleted] =
        [Effect::Created, Effect::Updated, Effect::Unchanged, Effect::Deleted].map(count);
    let end = if is_dry { " Nothing has been stored." } else { "" };
    output::line(format_args!("{new} new, {changed} changed, {same} unchanged, {deleted} deleted.{end}"))
}
