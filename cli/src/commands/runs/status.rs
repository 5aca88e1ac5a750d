//! `porpoise status`.

use std::time::Duration;

use console::style;
use porpoise_schema::TaskState;
use porpoise_schema::api::{Action, Run, Task};
use porpoise_schema::units::{format_duration, format_size};

use crate::client::Client;
use crate::error::Result;
use crate::flags::OneRun;
use crate::parts;
use crate::terminal::report::{self, RunWithTasks};
use crate::terminal::{output, text};

pub async fn execute(args: OneRun, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let run: Run = client.get(&["runs", &args.run]).await?;
    let tasks = parts::tasks(&client, &run.id, parts::MAX_LISTED, |_| true).await?;
    if json {
        return output::json(&RunWithTasks { run: &run, tasks: &tasks });
    }
    let fields = [
        ("Run", text::clean(&run.id)),
        ("Project", text::clean(&run.project.to_stored())),
        ("Workflow", format!("{}, version {}", text::clean(&run.workflow), run.version)),
        ("State", report::run_state(&run)),
        ("Reason", text::clean(run.reason.as_deref().unwrap_or_default())),
        ("Priority", run.priority.to_string()),
        ("Time", report::time(run.time)),
        ("Deadline", run.deadline.map(report::time).unwrap_or_default()),
        ("Params", text::pairs(&run.params)),
        (
            "Assets",
            text::pairs(&run.assets.iter().map(|(name, it)| (name.clone(), it["count"].clone())).collect()),
        ),
        ("Outputs", text::pairs(&run.outputs)),
        ("Started", format!("{} by {}", report::time(run.created_at), text::clean(&run.started_by))),
        ("Duration", report::duration(run.created_at, run.ended_at)),
        ("Trace", text::clean(run.trace_id.as_deref().unwrap_or_default())),
        ("Tasks", report::state_counts(&tasks)),
    ];
    let actions: Vec<Action> = client.all(&["runs", &run.id, "actions"]).await?;
    let known = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let known = known.chain(actions.iter().map(|action| ("Action", describe(action))));
    let fields: Vec<_> = known.map(|(label, value)| [style(label).dim().to_string(), value]).collect();
    output::line(format_args!("{}\n", output::columns(&fields)))?;
    let header = ["TASK", "STATE", "ATTEMPT", "DURATION", "CPU", "MEMORY", "DETAIL"];
    output::table(header, tasks.iter().map(row).collect(), "The run has no tasks.")
}

fn describe(Action { at, by, action, task, detail }: &Action) -> String {
    let task = task.as_ref().map(|task| format!(" {task}")).unwrap_or_default();
    let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    text::clean(&format!("{} {action}{task} by {by}{detail}", report::time(*at)))
}

fn row(task: &Task) -> [String; 7] {
    let timed = task.state == TaskState::Running || task.state.has_ended();
    let started = task.started_at.filter(|_| timed);
    [
        text::clean(&task.name),
        report::state(task.state.as_str()),
        if task.attempt == 0 { "-".into() } else { task.attempt.to_string() },
        started.map_or("-".into(), |start| report::duration(start, task.ended_at)),
        task.usage.map_or("-".into(), |it| format_duration(Duration::from_micros(it.cpu_us))),
        task.usage.map_or("-".into(), |it| format_size(it.peak_memory)),
        report::detail(task),
    ]
}
