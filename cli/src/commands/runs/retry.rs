//! `porpoise retry` and `porpoise mark`.

use porpoise_schema::RunState;
use porpoise_schema::api::{Mark, Retried, Retry, Run};

use super::bulk::{self, Bulk};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, RetryFilter, parse};
use crate::terminal::{output, text};
use crate::{parts, watch};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id [default: all that the flags choose, and that have failed or hold a failure]
    #[arg(value_parser = parse::segment)]
    run: Option<String>,
    /// Retry only this task or item, which has failed. May repeat
    #[arg(long = "task", env = "PORPOISE_RETRY_TASK", value_name = "NAME", value_parser = parse::segment, conflicts_with = "from")]
    tasks: Vec<String>,
    /// Run this task and all that follows it again, in place of what failed. May repeat
    #[arg(long, env = "PORPOISE_RETRY_FROM", value_name = "TASK", value_parser = parse::segment)]
    from: Vec<String>,
    /// Use the workflow's latest version, in place of the run's own
    #[arg(long, env = "PORPOISE_LATEST", value_parser = parse::switch())]
    latest: bool,
    /// Do not ask at a terminal before retrying the runs that the flags choose
    #[arg(short, long, env = "PORPOISE_RETRY_YES", value_parser = parse::switch())]
    yes: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    filter: RetryFilter,
}

#[derive(clap::Args)]
pub struct MarkArgs {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// A task that waits or has failed, or one that was cancelled in a run that has ended
    #[arg(value_parser = parse::segment)]
    task: String,
    /// Why, for the task's reason
    #[arg(short = 'm', long, env = "PORPOISE_COMMENT", value_name = "TEXT")]
    comment: Option<String>,
    /// Give it an output, for the tasks that read one. May repeat
    #[arg(long = "set", env = "PORPOISE_SET", value_name = "NAME=VALUE", value_parser = parse::assignment)]
    outputs: Vec<(String, String)>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Change nothing, and list the tasks that would be decided again, or the runs that are chosen
    #[arg(long, env = "PORPOISE_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
    /// Wait for the run to end, and exit 1 unless it succeeds
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn retry(Args { run, tasks, from, latest, yes, common, filter }: Args, json: bool) -> Result<()> {
    let body = &Retry { from, tasks, latest, dry_run: common.dry_run };
    let Some(filter) = bulk::either(run.as_deref(), filter.into())? else {
        let (client, run) = (Client::connect(&common.connection)?, run.unwrap_or_default());
        if let Some(path) = body.tasks.iter().chain(&body.from).find(|name| name.contains('/')) {
            let group = path.split('/').next().unwrap_or_default();
            return Err(Error::Input(format!(
                "a retry takes a whole group: `--task '{group}'` runs what has failed in it, and `--from` all of it"
            )));
        }
        return send(&client, &["runs", &run, "retry"], body, &common, json).await;
    };
    let client = &Client::connect(&common.connection)?;
    let bulk = Bulk { client, verb: ["retry", "retried"], is_dry: common.dry_run, is_confirmed: yes, json };
    let filters = match filter.has("state") || filter.has("failing") {
        true => vec![filter.clone()],
        false if latest || !body.from.is_empty() => vec![filter.with("state", RunState::Failed)],
        false => vec![filter.with("failing", true), filter.with("state", RunState::Failed)],
    };
    let mut runs = bulk.find(&filters).await?;
    let listed = runs.len();
    // The retry of a parent starts a new child, so both would do the same work.
    runs.retain(|run| run.parent.is_none() || filter.has("trigger"));
    if runs.len() < listed {
        let left_out = text::count(listed - runs.len(), "child run");
        output::note(format_args!(
            "This leaves out {left_out}: retry their parents, or add --trigger workflow."
        ));
    }
    let retry = async |run: &Run| Ok(client.post::<Retried>(&["runs", &run.id, "retry"], body).await?.run);
    if body.dry_run {
        runs = bulk.accepted(runs, retry).await;
    }
    let retried =
        bulk.apply(runs, retry, common.wait.then_some(async |run: &Run| client.wait(&run.id).await)).await?;
    match retried.iter().filter(|run| common.wait && run.state != RunState::Succeeded).count() {
        0 => Ok(()),
        count => Err(Error::Failed(format!("{} did not succeed", text::count(count, "run")))),
    }
}

pub async fn mark(MarkArgs { run, task, comment, outputs, common }: MarkArgs, json: bool) -> Result<()> {
    let outputs = outputs.into_iter().map(|(name, value)| (name, value.into())).collect();
    let body = Mark { comment: comment.unwrap_or_default(), outputs, dry_run: common.dry_run };
    let client = Client::connect(&common.connection)?;
    let (holder, task) = parts::locate(&client, &run, &task).await?;
    let path = ["runs", &holder, "tasks", &task, "mark"];
    if holder == run || common.dry_run {
        return send(&client, &path, &body, &common, json).await;
    }
    output::note(text::clean(&format!(
        "If its group has failed, `porpoise retry {run}` goes on from there."
    )));
    if !common.wait {
        return send(&client, &path, &body, &common, json).await;
    }
    client.post::<Retried>(&path, &body).await?;
    client.wait(&holder).await?;
    watch::wait(&client, &run, json).await
}

async fn send(
    client: &Client,
    path: &[&str],
    body: &impl serde::Serialize,
    common: &Common,
    json: bool,
) -> Result<()> {
    let retried: Retried = client.post(path, body).await?;
    let waits = common.wait && !common.dry_run;
    if !json {
        let (count, id) = (text::count(retried.again.len(), "task"), text::clean(&retried.run.id));
        output::note(match (common.dry_run, retried.again.is_empty()) {
            (true, _) => format!("Nothing has changed. {count} would be decided again."),
            (false, true) => format!("Run {id} goes on."),
            (false, false) => format!("Run {id} goes on, on version {}, with {count}:", retried.run.version),
        });
        retried.again.iter().try_for_each(|name| output::line(text::clean(name)))?;
    } else if !waits {
        output::json(&retried)?;
    }
    if waits { watch::wait(client, &retried.run.id, json).await } else { Ok(()) }
}
