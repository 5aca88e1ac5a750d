//! `porpoise retry` and `porpoise mark`.

use porpoise_schema::api::{Mark, Retried, Retry};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, text};
use crate::watch;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// Run this task and all that follows it again, in place of what failed. May repeat
    #[arg(long, env = "PORPOISE_RETRY_FROM", value_name = "TASK", value_parser = parse::segment)]
    from: Vec<String>,
    /// Use the workflow's latest version, in place of the run's own
    #[arg(long, env = "PORPOISE_LATEST", value_parser = parse::switch())]
    latest: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct MarkArgs {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// A task that waits, or one that failed or was cancelled in a run that has ended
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
    /// Change nothing, and list the tasks that would be decided again
    #[arg(long, env = "PORPOISE_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
    /// Wait for the run to end, and exit 1 unless it succeeds
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn retry(Args { run, from, latest, common }: Args, json: bool) -> Result<()> {
    let body = Retry { from, latest, dry_run: common.dry_run };
    send(&["runs", &run, "retry"], &body, &common, json).await
}

pub async fn mark(MarkArgs { run, task, comment, outputs, common }: MarkArgs, json: bool) -> Result<()> {
    let outputs = outputs.into_iter().map(|(name, value)| (name, value.into())).collect();
    let body = Mark { comment: comment.unwrap_or_default(), outputs, dry_run: common.dry_run };
    send(&["runs", &run, "tasks", &task, "mark"], &body, &common, json).await
}

async fn send(path: &[&str], body: &impl serde::Serialize, common: &Common, json: bool) -> Result<()> {
    let client = Client::connect(&common.connection)?;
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
    if waits { watch::wait(&client, &retried.run.id, json).await } else { Ok(()) }
}
