//! `porpoise logs --grep`.

use std::num::NonZeroUsize;

use futures::{StreamExt, stream};
use porpoise_schema::api::{LogMatch, Run};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::Filter;
use crate::terminal::{output, text};

/// The most runs of one search, and the most lines that are shown of each.
const MAX_RUNS: usize = 10_000;
const MAX_LINES: usize = 1000;
const AT_ONCE: usize = 4;

/// The ids of the newest `limit` that fit.
pub(super) async fn runs(client: &Client, filter: &Filter, limit: NonZeroUsize) -> Result<Vec<String>> {
    if limit.get() > MAX_RUNS {
        return Err(Error::Input(format!("--limit is at most {MAX_RUNS}")));
    }
    let runs = client.list::<Run>(&["runs"], &filter.pairs(), limit.get()).await?;
    if runs.next.is_some() {
        output::note(format_args!("Only the newest {limit} runs are searched; --limit searches more."));
    }
    Ok(runs.items.into_iter().map(|run| run.id).collect())
}

pub(super) async fn search(
    client: &Client,
    runs: &[String],
    task: Option<&str>,
    wanted: &str,
    json: bool,
) -> Result<()> {
    let query = &Vec::from_iter([("grep", wanted)].into_iter().chain(task.map(|task| ("task", task))));
    let each = stream::iter(runs).map(|run| async move {
        (run, client.list::<LogMatch>(&["runs", run, "logs"], query, MAX_LINES).await)
    });
    let (mut pages, mut all, mut count) = (each.buffered(AT_ONCE), Vec::new(), 0);
    while let Some((run, page)) = pages.next().await {
        let page = match page {
            // Retention has deleted it since it was listed.
            Err(Error::Refused(problem)) if problem.status == 404 && runs.len() > 1 => continue,
            page => page?,
        };
        count += page.items.len();
        for found in page.items {
            let LogMatch { run, task, attempt, line, text: shown, .. } = &found;
            match json {
                true => all.push(found),
                false => output::line(text::log_line(&format!(
                    "{run} {task} attempt {attempt} line {line}: {shown}"
                )))?,
            }
        }
        if page.next.is_some() {
            output::note(text::clean(&format!("These are the first {MAX_LINES} lines of run {run}.")));
        }
    }
    if json {
        output::json(&all)?;
    } else if count == 0 {
        output::note(format_args!("No line in {} holds that.", text::count(runs.len(), "run")));
    }
    Ok(())
}
