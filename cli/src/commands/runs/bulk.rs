//! Doing one thing to all the runs that a filter chooses: the preview, the question, and the progress.

use std::io::{self, IsTerminal};

use console::Term;
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use porpoise_schema::api::Run;
use serde::Serialize;

use super::list;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::flags::Filter;
use crate::terminal::{output, text};

/// The most runs of one command.
const MAX_RUNS: usize = 100_000;
/// How many of them the question shows.
const PREVIEWED: usize = 20;
const AT_ONCE: usize = 8;

pub(super) struct Bulk<'a> {
    pub client: &'a Client,
    /// Such as `retry` and `retried`.
    pub verb: [&'static str; 2],
    pub is_dry: bool,
    pub is_confirmed: bool,
    pub json: bool,
}

/// What `--json` prints for each run.
#[derive(Serialize)]
struct Done {
    #[serde(flatten)]
    run: Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// The filter of a command that takes either that or a run.
pub(super) fn either(run: Option<&str>, filter: Filter) -> Result<Option<Filter>> {
    match (run, filter.0.is_empty()) {
        (Some(_), true) => Ok(None),
        (None, false) => Ok(Some(filter)),
        (Some(_), false) => {
            Err(Error::Input("give a run's id or flags that choose runs, and not both".into()))
        }
        (None, true) => Err(Error::Input(
            "give a run's id, or choose runs as for `porpoise runs`, such as with --workflow".into(),
        )),
    }
}

impl Bulk<'_> {
    /// Those that fit any of the filters, oldest first.
    pub async fn find(&self, filters: &[Filter]) -> Result<Vec<Run>> {
        let mut runs = Vec::<Run>::new();
        for filter in filters {
            runs.extend(self.client.list(&["runs"], &filter.pairs(), MAX_RUNS + 1).await?.items);
            if runs.len() > MAX_RUNS {
                return Err(Error::Input(format!(
                    "more than the limit of {MAX_RUNS} runs fit: choose fewer, as with --since"
                )));
            }
        }
        runs.sort_by(|one, other| one.id.cmp(&other.id));
        runs.dedup_by(|one, other| one.id == other.id);
        Ok(runs)
    }

    /// Those that `try_out`, which changes nothing, is not refused for. It says why the others are.
    pub async fn accepted(&self, runs: Vec<Run>, try_out: impl AsyncFn(&Run) -> Result<Run>) -> Vec<Run> {
        let tried =
            each("check", runs.into_iter().map(|run| Done { run, error: None }).collect(), try_out).await;
        for (run, error) in tried.iter().filter_map(|it| Some((&it.run, it.error.as_ref()?))) {
            output::note(text::clean(&format!("{} would be refused: {error}", run.id)));
        }
        tried.into_iter().filter(|it| it.error.is_none()).map(|it| it.run).collect()
    }

    /// It goes on after a run for which `act` fails, and fails at the end. `finish` follows once all have been acted on.
    pub async fn apply(
        &self,
        runs: Vec<Run>,
        act: impl AsyncFn(&Run) -> Result<Run>,
        finish: Option<impl AsyncFn(&Run) -> Result<Run>>,
    ) -> Result<Vec<Run>> {
        let ([verb, verbed], count) = (self.verb, text::count(runs.len(), "run"));
        if self.is_dry || runs.is_empty() {
            list::print(&runs, self.json)?;
            output::note(format_args!("Nothing has changed. {count} would be {verbed}."));
            return Ok(Vec::new());
        }
        if !self.is_confirmed && !self.json && io::stdin().is_terminal() && io::stderr().is_terminal() {
            list::print(&runs[..runs.len().min(PREVIEWED)], false)?;
            confirm(&format!("Go on and {verb} {count}?"))?;
        }
        let mut done = each(verb, runs.into_iter().map(|run| Done { run, error: None }).collect(), act).await;
        if let Some(finish) = finish {
            done = each("wait", done, finish).await;
        }
        let failed = done.iter().filter(|it| it.error.is_some()).count();
        if self.json {
            output::json(&done)?;
        } else {
            for Done { run, error } in &done {
                let outcome = error.as_ref().map_or_else(|| verbed.into(), |error| format!("error: {error}"));
                output::line(text::clean(&format!("{}: {outcome}", run.id)))?;
            }
        }
        match failed {
            0 => Ok(done.into_iter().map(|it| it.run).collect()),
            _ => Err(Error::Failed(format!("{failed} of {count} could not be {verbed}"))),
        }
    }
}

fn confirm(question: &str) -> Result<()> {
    let terminal = Term::stderr();
    let answer = terminal.write_str(&format!("{question} [y/N] ")).and_then(|()| terminal.read_line());
    let is_yes = ["y", "yes"]
        .contains(&answer.context("cannot read from the terminal")?.trim().to_lowercase().as_str());
    is_yes.then_some(()).ok_or_else(|| Error::Failed("nothing has changed".into()))
}

/// The bar shows only at a terminal.
async fn each(doing: &'static str, all: Vec<Done>, act: impl AsyncFn(&Run) -> Result<Run>) -> Vec<Done> {
    let style = ProgressStyle::with_template("{msg} {bar:40} {pos}/{len}").expect("the template is valid");
    let (bar, act) = (&ProgressBar::new(all.len() as u64).with_style(style).with_message(doing), &act);
    let acted = stream::iter(all).map(|done| async move {
        let outcome = if done.error.is_none() { act(&done.run).await } else { return done };
        bar.inc(1);
        outcome.map_or_else(
            |error| Done { error: Some(error.to_string()), ..done },
            |run| Done { run, error: None },
        )
    });
    let all = acted.buffered(AT_ONCE).collect().await;
    bar.finish_and_clear();
    all
}
