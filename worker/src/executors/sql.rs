//! `sql`: statements on a connection of their own.

mod jdbc;
mod load;
mod mysql;
mod options;
mod postgres;
mod rows;
mod sqlite;
mod tls;

use base64::{Engine, prelude::BASE64_STANDARD};
use porpoise_proto::{Sql, assignment::Body};
use serde_json::{Number, Value, json};

use self::{load::Source, rows::Rows};
use super::contract::{Executor, Mode, RunnerOptions};
use crate::runner::{Context, Failure, Result, fail, timed};

pub(super) const EXECUTOR: Executor<Sql> = Executor {
    name: "sql",
    program: None,
    mode: Mode::Runner(RUNNER_OPTIONS, |task, context| Box::pin(run(task, false, context))),
};

/// A runner that has served a server no longer ends at SIGTERM, which SQLite relies on.
pub(super) const RUNNER_OPTIONS: RunnerOptions =
    RunnerOptions { variables: jdbc::VARIABLES, shared_by: Some(scheme), ..RunnerOptions::SHARED };

fn scheme(body: &Body) -> &str {
    let (Body::Sql(task) | Body::Procedure(task) | Body::Load(task)) = body else { return "" };
    task.url.split(':').next().unwrap_or_default()
}

/// Why a statement can still hold several.
const NEVER_SPLIT: &str = "what a `${{ }}` gives is never split into statements";

/// What is done on one connection.
struct Work<'a> {
    statements: Vec<Statement<'a>>,
    rows: Rows<'a>,
    /// It is loaded after the statements, in their transaction.
    source: Option<Source<'a>>,
}

struct Statement<'a> {
    text: &'a str,
    values: Vec<Value>,
    /// What an error in it is said to have happened in.
    label: String,
    /// Whether its rows, or its count of changed ones, are dropped.
    is_muted: bool,
}

impl Statement<'_> {
    fn starts_with(&self, word: &str) -> bool {
        let first = self.text.trim_start().split(|c: char| !c.is_alphanumeric()).next();
        first.is_some_and(|first| first.eq_ignore_ascii_case(word))
    }

    fn labelled(&self, failure: Failure) -> Failure {
        if self.label.is_empty() { failure } else { failure.during(&self.label) }
    }
}

/// With `is_call`, the outputs are those of a `procedure` task.
pub(super) async fn run(task: &Sql, is_call: bool, context: &mut Context) -> Result<Value> {
    let mut statements = Vec::new();
    for (statement, number) in task.statements.iter().zip(1..) {
        if statement.text.is_empty() {
            continue;
        }
        let label = if task.statements.len() > 1 { format!("statement {number}") } else { String::new() };
        statements.push(Statement {
            text: &statement.text,
            values: serde_json::from_slice(&statement.values_json)?,
            label,
            is_muted: task.load.is_some() || task.result.is_some_and(|result| result != number),
        });
    }
    let source = task.load.as_deref().map(Source::open).transpose()?;
    let mut work = Work { statements, rows: Rows::new(task, is_call), source };
    let (scheme, rest) = task.url.split_once(':').unwrap_or_default();
    let (result, call) = match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
        ("postgres" | "postgresql", Some(rest)) => timed("postgresql", postgres::run(rest, &mut work)).await,
        (system @ ("mysql" | "mariadb"), Some(rest)) => timed(system, mysql::run(rest, &mut work)).await,
        ("sqlite", Some(rest)) => timed("sqlite", async { sqlite::run(rest, &mut work) }).await,
        ("jdbc", _) => timed("other_sql", jdbc::run(&task.url, &mut work, context)).await,
        _ => return fail("the connection is not a postgres://, mysql://, sqlite:/// or jdbc: URL"),
    };
    context.calls.push(call);
    result?;
    let Some(source) = work.source else { return work.rows.outputs() };
    println!("loaded {} rows into {}", source.count, source.table());
    Ok(json!({"count": source.count}))
}

fn cannot_connect(error: impl Into<Failure>) -> Failure {
    error.into().during("cannot connect to the database")
}

fn bytes(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

/// A number if JSON has one for the text, which it has not for `NaN` or `Infinity`.
fn number(text: &str) -> Value {
    text.parse::<Number>().map_or_else(|_| text.into(), Value::Number)
}
