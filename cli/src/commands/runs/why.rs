//! `porpoise why`.

use porpoise_schema::api::{Run, Task};
use porpoise_schema::{RunState, TaskState};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::report::{self, RunWithTasks};
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    run: String,
    /// A task's name [default: those that have failed, and those that have not ended]
    #[arg(value_parser = parse::segment)]
    task: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let run: Run = client.get(&["runs", &args.run]).await?;
    let tasks: Vec<Task> = match &args.task {
        Some(name) => vec![client.get(&["runs", &run.id, "tasks", name]).await?],
        None => client.tasks(&run.id).await?.into_iter().filter(|task| is_relevant(&run, task)).collect(),
    };
    if json {
        return output::json(&RunWithTasks { run: &run, tasks: &tasks });
    }
    if args.task.is_none() {
        let is = if run.state.has_ended() { "" } else { "is " };
        let reason =
            run.reason.as_deref().map(|reason| format!(": {}", text::clean(reason))).unwrap_or_default();
        output::line(format_args!("{} {is}{}{reason}", text::clean(&run.workflow), report::run_state(&run)))?;
    }
    let row = |task: &Task| {
        let reason = if task.reason.is_some() { report::reason(task) } else { report::detail(task) };
        [text::clean(&task.name), report::state(task.state.as_str()), reason]
    };
    let rows: Vec<_> = tasks.iter().map(row).collect();
    if rows.is_empty() { Ok(()) } else { output::line(output::columns(&rows)) }
}

fn is_relevant(run: &Run, task: &Task) -> bool {
    match run.state {
        // The run's own reason is that of all its tasks.
        RunState::Waiting => task.state != TaskState::Pending && !task.state.has_ended(),
        state if state.has_ended() => task.state == TaskState::Failed,
        _ => !task.state.has_ended() || run.failing && task.state == TaskState::Failed,
    }
}
