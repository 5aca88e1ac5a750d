//! `porpoise backfill`.

use std::time::Duration;

use porpoise_schema::api::{self, Backfill, BackfillPreview, NewBackfill};
use porpoise_schema::{BackfillState, Priority, Which};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{self, Connection, parse};
use crate::terminal::{output, report, text};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The name of a stored workflow
    #[arg(required = true, value_parser = parse::segment)]
    workflow: Option<String>,
    /// The start of a range: RFC 3339, or a date, with or without a time, in the workflow's time zone
    #[arg(long, env = "PORPOISE_FROM", value_name = "TIME", required_unless_present = "at")]
    from: Option<String>,
    /// Its end, which is included. A date includes its whole day [default: now]
    #[arg(long, env = "PORPOISE_TO", value_name = "TIME")]
    to: Option<String>,
    /// Its instants [default: the workflow's schedule, or else each midnight]
    #[arg(long, env = "PORPOISE_CRON")]
    cron: Option<String>,
    /// Instants in place of a range, separated by commas. May repeat
    #[arg(long, env = "PORPOISE_AT", value_name = "TIME", value_delimiter = ',', conflicts_with_all = ["from", "to", "cron"])]
    at: Vec<String>,
    /// Which instants get a run: missing, failed, unfinished (both of those) or all
    #[arg(long, env = "PORPOISE_WHICH", default_value = "missing")]
    which: Which,
    /// How many runs may be under way at once
    #[arg(long, env = "PORPOISE_BACKFILL_LIMIT", value_name = "N", default_value_t = 1)]
    limit: u32,
    /// Begin with the latest instant
    #[arg(long, env = "PORPOISE_NEWEST_FIRST", value_parser = parse::switch())]
    newest_first: bool,
    /// Set a param for every run: text if it is a string, and JSON otherwise. May repeat
    #[arg(short, long = "param", env = "PORPOISE_PARAM", value_name = "NAME=VALUE", value_parser = parse::assignment)]
    params: Vec<(String, String)>,
    /// highest, high, medium, low or lowest [default: the workflow's]
    #[arg(long, env = "PORPOISE_PRIORITY")]
    priority: Option<Priority>,
    /// Start nothing, and list the instants that would get a run
    #[arg(long, env = "PORPOISE_DRY_RUN", value_parser = parse::switch())]
    dry_run: bool,
    /// Show its progress until it ends, and exit 1 unless it succeeds
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the backfills, newest first
    List(Connection),
    /// Show a backfill's progress
    Show(Named),
    /// Cancel a backfill, and its runs that are under way
    Cancel(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The backfill's id
    #[arg(value_parser = parse::segment)]
    id: String,
    /// Show its progress until it ends, and exit 1 unless it succeeds
    #[arg(long, env = "PORPOISE_WAIT", value_parser = parse::switch())]
    wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(mut args: Args, json: bool) -> Result<()> {
    let (named, cancels) = match args.command.take() {
        None => return start(args, json).await,
        Some(Command::List(connection)) => {
            let all = Client::connect(&connection)?.all(&["backfills"]).await?;
            return if json { output::json(&all) } else { table(&all) };
        }
        Some(Command::Show(named)) => (named, false),
        Some(Command::Cancel(named)) => (named, true),
    };
    let client = Client::connect(&named.connection)?;
    let backfill = if cancels {
        client.act(&["backfills", &named.id, "cancel"]).await?
    } else {
        client.get(&["backfills", &named.id]).await?
    };
    match (named.wait, json) {
        (true, _) => follow(&client, backfill, json).await,
        (false, true) => output::json(&backfill),
        (false, false) => table(&[backfill]),
    }
}

async fn start(args: Args, json: bool) -> Result<()> {
    let (client, name) = (Client::connect(&args.connection)?, args.workflow.unwrap_or_default());
    let declared = client.get::<api::Workflow>(&["workflows", &name]).await?.params.unwrap_or_default();
    let params = flags::params(&args.params, &declared)?;
    let Args { from, to, cron, at: times, which, newest_first, priority, dry_run, .. } = args;
    let limit = Some(args.limit);
    let body = NewBackfill { from, to, cron, times, which, limit, newest_first, params, priority, dry_run };
    let path = ["workflows", &name, "backfills"];
    if dry_run {
        let preview: BackfillPreview = client.post(&path, &body).await?;
        if json {
            return output::json(&preview);
        }
        let BackfillPreview { times, total, timezone, .. } = &preview;
        let total = text::count(*total as usize, "instant");
        output::note(format_args!("Nothing has started. {} of {total} would get a run.", times.len()));
        return times.iter().try_for_each(|&time| output::line(report::in_zone(time, timezone)));
    }
    let backfill: Backfill = client.post(&path, &body).await?;
    if !json {
        output::line(text::clean(&backfill.id))?;
    }
    match (args.wait, json) {
        (true, _) => follow(&client, backfill, json).await,
        (false, true) => output::json(&backfill),
        (false, false) => {
            output::note(progress(&backfill));
            Ok(())
        }
    }
}

async fn follow(client: &Client, mut backfill: Backfill, json: bool) -> Result<()> {
    let mut shown = String::new();
    loop {
        if !json && shown != progress(&backfill) {
            shown = progress(&backfill);
            output::note(&shown);
        }
        if backfill.state != BackfillState::Running {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        backfill = client.get_retrying(&["backfills", &backfill.id], &[]).await?;
    }
    if json {
        output::json(&backfill)?;
    }
    if backfill.state == BackfillState::Succeeded { Ok(()) } else { Err(Error::RunFailed) }
}

fn progress(it: &Backfill) -> String {
    let counts = [
        (it.succeeded, "succeeded"),
        (it.failed, "failed"),
        (it.cancelled, "cancelled"),
        (it.running, "running"),
        (it.passed_over, "needed no run"),
        (it.remaining, "left"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    let reason = it.reason.as_deref().map(|reason| format!("; {}", text::clean(reason))).unwrap_or_default();
    format!("{}: {}{reason}", text::count(it.total as usize, "instant"), Vec::from_iter(counts).join(", "))
}

fn table(backfills: &[Backfill]) -> Result<()> {
    let row = |it: &Backfill| {
        let range = format!("{} to {}", report::time(it.first), report::time(it.last));
        let state = report::state(it.state.as_str());
        [text::clean(&it.id), text::clean(&it.workflow), state, range, progress(it)]
    };
    let header = ["BACKFILL", "WORKFLOW", "STATE", "RANGE", "PROGRESS"];
    output::table(header, backfills.iter().map(row).collect(), "No backfills.")
}
