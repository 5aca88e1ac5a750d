//! `porpoise logs`.

use std::num::NonZeroUsize;

use indicatif::{ProgressBar, ProgressDrawTarget};
use porpoise_schema::api::Run;
use reqwest::Response;
use serde_json::{Value, json};

use super::{bulk, grep};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::{Connection, Filter, LogsFilter, parse};
use crate::parts;
use crate::terminal::{output, report, text};
use crate::watch::{LiveLog, Watch};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id [default with --grep: the newest that the flags choose]
    #[arg(value_parser = parse::segment, required_unless_present = "grep")]
    run: Option<String>,
    /// A task's name [default: every task, each line behind its task's name]
    #[arg(value_parser = parse::segment)]
    task: Option<String>,
    /// Go on printing, through later attempts, until the task or run ends
    #[arg(short, long, env = "PORPOISE_FOLLOW", value_parser = parse::switch())]
    follow: bool,
    /// This attempt, from 1 [default: the latest]
    #[arg(long, env = "PORPOISE_LOGS_ATTEMPT", value_name = "N", requires = "task")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Print only the lines that hold this text, from every attempt
    #[arg(
        long,
        env = "PORPOISE_LOGS_GREP",
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with = "attempt"
    )]
    grep: Option<String>,
    /// The most runs that --grep searches
    #[arg(long, env = "PORPOISE_LOGS_LIMIT", value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    #[command(flatten)]
    filter: LogsFilter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let filter = Filter::from(args.filter);
    if args.run.is_some() {
        bulk::either(args.run.as_deref(), filter.clone())?;
    }
    let client = Client::connect(&args.connection)?;
    if let Some(text) = &args.grep {
        if args.follow {
            return Err(Error::Input("--grep searches what is stored, and cannot --follow".into()));
        }
        let (runs, task) = match (args.run, &args.task) {
            (Some(run), Some(path)) => {
                parts::locate(&client, &run, path).await.map(|(run, task)| (vec![run], Some(task)))?
            }
            (Some(run), None) => {
                let tasks = parts::tasks(&client, &run, usize::MAX, |_| true).await?;
                (
                    [run].into_iter().chain(tasks.iter().filter_map(parts::run_of).map(Into::into)).collect(),
                    None,
                )
            }
            (None, _) => (grep::runs(&client, &filter, args.limit).await?, None),
        };
        return grep::search(&client, &runs, task.as_deref(), text, json).await;
    }
    let run = args.run.unwrap_or_default();
    let Some(task) = &args.task else {
        return whole_run(&client, &run, args.follow, json).await;
    };
    let (run, name) = parts::locate(&client, &run, task).await?;
    let mut log = client.log(&run, &name, args.attempt, args.follow).await?;
    if json {
        return output::json(&as_json(&client, task, log).await?);
    }
    if output::is_terminal() {
        return print_lines(&client, &screen(), "", log).await;
    }
    // A file or a pipe gets exactly the bytes that the task wrote.
    while let Some(chunk) = log.chunk().await.map_err(|error| client.unreachable(&error))? {
        if !output::bytes(&chunk)? {
            break;
        }
    }
    Ok(())
}

async fn whole_run(client: &Client, run: &str, follow: bool, json: bool) -> Result<()> {
    let run: Run = client.get(&["runs", run]).await?;
    if follow {
        if !json {
            let (run, tasks) = Watch::new(client, &run).until_ended().await?;
            return output::line(report::summary(&run, &tasks));
        }
        client.wait(&run.id).await?;
    }
    let (mut logs, live) = (Vec::new(), screen());
    let tasks = parts::tasks(client, &run.id, usize::MAX, |_| true).await?;
    for task in tasks.iter().filter(|task| task.attempt > 0 && task.r#type != "noop" && !task.is_part) {
        let (holder, name) = parts::locate(client, &run.id, &task.name).await?;
        let log = client.log(&holder, &name, None, false).await?;
        if json {
            logs.push(as_json(client, &task.name, log).await?);
        } else {
            print_lines(client, &live, &format!("{} | ", text::clean(&task.name)), log).await?;
        }
    }
    live.clear();
    if json { output::json(&logs) } else { Ok(()) }
}

async fn as_json(client: &Client, task: &str, log: Response) -> Result<Value> {
    let bytes = log.bytes().await.map_err(|error| client.unreachable(&error))?;
    Ok(json!({ "task": task, "log": String::from_utf8_lossy(&bytes) }))
}

fn screen() -> LiveLog {
    LiveLog::new(ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()))
}

async fn print_lines(client: &Client, live: &LiveLog, prefix: &str, log: Response) -> Result<()> {
    live.follow(client, prefix, log, |lines| live.write(lines)).await
}
