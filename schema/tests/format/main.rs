//! The workflow format, as its users meet it: text in, a workflow or diagnostics out.

mod approvals;
mod comparisons;
mod control;
mod diagnostics;
mod editor_schema;
mod expressions;
mod files;
mod functions;
mod graphs;
mod hints;
mod includes;
mod limits;
mod names_and_units;
mod params;
mod pipelines;
mod requirements;
mod resources;
mod schedules;
mod scripts;
mod sql_scripts;
mod stored;
mod typed;
mod windows;

use porpoise_schema::TaskState;
use porpoise_schema::expr::{RunFacts, Scope, TaskFacts};
use porpoise_schema::workflow::{self, Diagnostic, Process, Workflow};
use serde_json::{Map, Value, json};

#[track_caller]
fn accept(source: &str) -> Workflow {
    workflow::parse(source.as_bytes()).unwrap_or_else(|problems| panic!("refused: {problems}"))
}

/// The one problem of a file.
#[track_caller]
fn refuse(source: &str) -> Diagnostic {
    let Err(mut problems) = workflow::parse(source.as_bytes()) else { panic!("accepted: {source:.300}") };
    assert_eq!(problems.0.len(), 1, "{problems}");
    problems.0.remove(0)
}

#[track_caller]
fn assert_mentions(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "{text:?} lacks {expected:?}");
}

fn object(value: Value) -> Map<String, Value> {
    value.as_object().expect("an object").clone()
}

/// The morning after Europe's clocks went forward.
fn run() -> RunFacts {
    RunFacts {
        id: "r1".into(),
        time: "2030-03-31T06:00:00Z".parse().unwrap(),
        url: "http://gateway.test/runs/r1".into(),
        trigger: "manual".into(),
        workflow: "w".into(),
        reason: String::new(),
        ..RunFacts::default()
    }
}

/// A file in which the task `t` has the given keys and needs `up`, with one param `v` of any type.
fn file_with(mut task: Value) -> String {
    task["needs"] = json!(["up"]);
    let tasks = json!({ "up": { "noop": {} }, "t": task });
    json!({ "name": "w", "timezone": "Europe/Berlin", "params": { "v": null }, "tasks": tasks }).to_string()
}

/// Gives `act` the task of [`file_with`], in a run where `value` is both `v` and `up`'s output `o`.
fn in_run<T>(task: Value, value: Value, act: impl FnOnce(&workflow::Task, &Scope) -> T) -> T {
    let workflow = Workflow::from_stored(&accept(&file_with(task)).to_stored()).unwrap();
    let outputs = object(json!({ "o": value }));
    let tasks = [TaskFacts { name: "up".into(), state: TaskState::Succeeded, outputs, results: None }];
    let secrets = [("pg", "postgres://db/x"), ("my", "mysql://db/x"), ("word", "two words")];
    let secrets = secrets.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let params = object(json!({ "v": value }));
    act(
        &workflow.tasks[1],
        &Scope { tasks: &tasks, secrets: &secrets, ..Scope::new(&workflow.timezone, &params, &run()) },
    )
}

fn render(task: Value, value: Value) -> Result<Process, String> {
    in_run(task, value, |task, scope| {
        task.body.render(scope).map(|rendered| rendered.process).map_err(|error| error.to_string())
    })
}

/// A task whose script is the text of one expression's value.
fn printing(expression: &str) -> Value {
    json!({ "shell": format!("${{{{ ({expression}) | raw }}}}") })
}

fn evaluate(expression: &str, value: Value) -> Result<String, String> {
    render(printing(expression), value).map(|process| process.text)
}
