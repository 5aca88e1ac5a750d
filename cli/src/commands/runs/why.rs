//! `porpoise why`.

use porpoise_schema::api::{Run, Schedule, Task, Trigger};
use porpoise_schema::{RunId, RunState, TaskState};
use serde_json::json;

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::parts;
use crate::terminal::report::{self, RunWithTasks};
use crate::terminal::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the name of a workflow that waits for assets or its schedule
    #[arg(value_parser = parse::segment)]
    run: String,
    /// A task's name, or a path such as each[3]/train [default: those that have failed, and those that have not ended]
    #[arg(value_parser = parse::segment)]
    task: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    if args.run.parse::<RunId>().is_err()
        && args.task.is_none()
        && of_workflow(&client, &args.run, json).await?
    {
        return Ok(());
    }
    let run: Run = client.get(&["runs", &args.run]).await?;
    let tasks: Vec<Task> = match &args.task {
        Some(path) => {
            let (holder, name) = parts::locate(&client, &run.id, path).await?;
            vec![Task { name: path.clone(), ..client.get(&["runs", &holder, "tasks", &name]).await? }]
        }
        None => {
            let all =
                parts::tasks(&client, &run.id, parts::MAX_LISTED, |task| is_relevant(&run, task)).await?;
            all.into_iter().filter(|task| is_relevant(&run, task)).collect()
        }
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

/// Says why its next run has not started. False if no such workflow starts by itself.
async fn of_workflow(client: &Client, name: &str, json: bool) -> Result<bool> {
    let trigger: Option<Trigger> = client.find(&["workflows", name, "trigger"]).await?;
    let schedule: Option<Schedule> = client.find(&["workflows", name, "schedule"]).await?;
    let of_schedule =
        schedule.iter().map(|it| match (it.error.as_ref(), it.next.first(), it.warning.as_ref()) {
            _ if !it.enabled => "its schedule is off".into(),
            (Some(why), ..) | (_, None, Some(why)) => format!("its schedule starts no run: {why}"),
            (_, Some(&next), _) => {
                format!("its schedule fires next on {}", report::in_zone(next, &it.timezone))
            }
            (None, None, None) => "its schedule has ended".into(),
        });
    let reasons = trigger.iter().map(|it| it.reason.clone()).chain(of_schedule);
    let lines = Vec::from_iter(reasons.map(|reason| text::clean(&format!("{name}: {reason}"))));
    if !lines.is_empty() {
        output::either(
            json,
            &json!({"workflow": name, "trigger": trigger, "schedule": schedule}),
            lines.join("\n"),
        )?;
    }
    Ok(!lines.is_empty())
}

fn is_relevant(run: &Run, task: &Task) -> bool {
    match run.state {
        // The run's own reason is that of all its tasks.
        RunState::Waiting => task.state != TaskState::Pending && !task.state.has_ended(),
        state if state.has_ended() => task.state == TaskState::Failed,
        _ => {
            !task.state.has_ended()
                || (run.failing || task.name.contains('/')) && task.state == TaskState::Failed
        }
    }
}
