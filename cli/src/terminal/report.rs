//! How runs, tasks and errors are put into words.

use console::style;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use porpoise_schema::api::{Fault, Run, Task};
use porpoise_schema::{RunState, TaskState, workflow::DBT_BUILD};
use serde::Serialize;
use serde_json::json;

use super::{output, text};
use crate::error::{Error, Result};

/// How many failed tasks a summary names.
const MAX_FAILURES: usize = 20;

/// What `--json` prints for a run.
#[derive(Serialize)]
pub struct RunWithTasks<'a> {
    #[serde(flatten)]
    pub run: &'a Run,
    pub tasks: &'a [Task],
}

/// A run's or task's state in its colour.
pub fn state(state: &str) -> String {
    let shown = style(state);
    match state {
        "succeeded" => shown.green(),
        "failed" => shown.red().bold(),
        "running" => shown.cyan(),
        "pending" | "skipped" => shown.dim(),
        _ => shown.yellow(),
    }
    .to_string()
}

/// Local time at a terminal, and RFC 3339 when piped.
pub fn time(time: Timestamp) -> String {
    if output::is_terminal() {
        time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
    } else {
        format!("{time:.0}")
    }
}

/// In a workflow's time zone, which its schedule is written in.
pub fn in_zone(instant: Timestamp, zone: &str) -> String {
    let zone = TimeZoneDatabase::bundled().get(zone).unwrap_or(TimeZone::UTC);
    instant.to_zoned_datetime(zone).strftime("%a %Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// A run's state, and whether it holds a failure or is late.
pub fn run_state(run: &Run) -> String {
    let state = state(run.state.as_str());
    let marks = [(run.failing, style("failing").red()), (run.late, style("late").yellow())];
    marks.iter().filter(|(applies, _)| *applies).fold(state, |all, (_, mark)| format!("{all}, {mark}"))
}

/// How long something took, or has taken so far.
pub fn duration(start: Timestamp, end: Option<Timestamp>) -> String {
    text::elapsed(end.unwrap_or_else(Timestamp::now).duration_since(start))
}

pub fn reason(task: &Task) -> String {
    text::clean(task.reason.as_deref().unwrap_or_default())
}

/// What is most worth knowing beside a task's state: its outputs if it succeeded, else its reason.
pub fn detail(task: &Task) -> String {
    match (task.state, &task.worker) {
        (TaskState::Succeeded, _) if task.reason.as_ref().is_some_and(|it| it.starts_with("marked")) => {
            reason(task)
        }
        (TaskState::Succeeded, _) if task.attempt > 0 => text::pairs(&task.outputs),
        (TaskState::Running, Some(worker)) if task.reason.is_none() => format!("on {}", text::clean(worker)),
        _ => reason(task),
    }
}

/// `3 succeeded, 1 failed`, of the run's own tasks.
pub fn state_counts(tasks: &[Task]) -> String {
    let part = |&state: &TaskState| {
        let count = tasks.iter().filter(|task| task.state == state && !task.name.contains('/')).count();
        (count > 0).then(|| format!("{count} {state}"))
    };
    TaskState::ALL.iter().filter_map(part).collect::<Vec<_>>().join(", ")
}

/// How a run ended, and why if it failed.
pub fn summary(run: &Run, tasks: &[Task]) -> String {
    let mut lines = vec![format!(
        "{} {} {} {} ({})",
        style(text::clean(&run.workflow)).bold(),
        run_state(run),
        if run.state == RunState::Succeeded { "in" } else { "after" },
        duration(run.created_at, run.ended_at),
        state_counts(tasks),
    )];
    if run.state != RunState::Cancelled && run.reason.is_some() {
        let mut failed: Vec<_> = tasks.iter().filter(|task| task.state == TaskState::Failed).collect();
        // A group is left out for the failures within it, which follow it.
        let depth = |task: &Task| task.name.matches('/').count();
        let mut next = failed.clone().into_iter().skip(1);
        failed.retain(|task| {
            next.next().is_none_or(|next| {
                !task.is_part || depth(next) <= depth(task) && !task.name.ends_with(DBT_BUILD)
            })
        });
        // The run's own reason usually just quotes one of these.
        let is_quoted =
            |reason: &str| failed.iter().flat_map(|task| &task.reason).any(|own| reason.ends_with(own));
        let unquoted = run.reason.iter().filter(|reason| !is_quoted(reason));
        lines.extend(unquoted.map(|reason| format!("  {}", text::clean(reason))));
        let named = failed.iter().take(MAX_FAILURES);
        lines.extend(named.map(|task| format!("  {}: {}", text::clean(&task.name), reason(task))));
        if failed.len() > MAX_FAILURES {
            lines.push(format!("  and {} more", failed.len() - MAX_FAILURES));
        }
    }
    lines.join("\n")
}

/// Says what was done to something that has a name, such as `deleted`.
pub fn done(json: bool, name: &str, what: &str) -> Result<()> {
    output::either(json, &json!({ "name": name, what: true }), format_args!("{}: {what}", text::clean(name)))
}

/// The result of a command that waited for this run.
pub fn outcome(run: &Run) -> Result<()> {
    if run.state == RunState::Succeeded { Ok(()) } else { Err(Error::RunFailed) }
}

/// Prints why a command failed, unless the command has.
pub fn error(error: &Error) {
    if matches!(error, Error::InvalidFile | Error::RunFailed) {
        return;
    }
    let label = style("error:").red().bold().for_stderr();
    output::note(format_args!("{label} {}", text::clean(&error.to_string())));
    if let Error::Refused(problem) = error {
        for Fault { line, column, message, .. } in &problem.errors {
            output::note(format_args!("  {line}:{column}: {}", text::clean(message)));
        }
    }
}

pub fn warnings(workflow: &str, warnings: &[String]) {
    warnings.iter().for_each(|warning| output::note(text::clean(&format!("warning: {workflow}: {warning}"))));
}
