//! The `sql` type.

use porpoise_proto::assignment;

use super::load::{Load, LoadKeys};
use super::query::{Query, Sql, check_binds, connection};
use super::traits::WorkType;
use crate::expr::{Error, Evaluator, Scope};
use crate::workflow::checker::Checker;
use crate::workflow::condition::Condition;
use crate::workflow::include::sql_file;
use crate::workflow::process::{path, plain_lines};
use crate::workflow::sql::{Dialect, split_template};
use crate::workflow::syntax::{At, Node, OneOrMany, Pairs, Report, Text, keys};

keys! {
    /// SQL for PostgreSQL, MySQL, MariaDB, SQLite or any database with a JDBC driver. Its outputs are `rows`, `row` and `count`.
    #[schemars(rename = "Sql", extend("required" = ["connection"], "anyOf" = [{"required": ["query"]}, {"required": ["file"]}, {"required": ["load"]}]))]
    Keys {
        ..loading: LoadKeys,
        /// The name of a secret that holds the database's URL.
        connection: At<Text>,
        /// A statement, a script of several, or a list of either.
        query: At<OneOrMany<At<Text>>>,
        /// A file that holds the script, relative to the workflow file. It is stored with the workflow.
        file: At<Text>,
        /// An expression over the task's own `outputs`. If it is false, the task fails and shows the rows.
        assert: At<Text>,
        /// If false, each statement commits by itself. The default is one transaction for all.
        transaction: bool,
        /// The one statement, counted from 1, that gives the outputs.
        result: At<u32>,
        /// The value of each `:name` in the query.
        bind: Pairs<Node>,
        /// More rows than this fail the task. The default is 10000, or no limit with `into`.
        max_rows: u32,
        /// A .csv or .jsonl file in the task's folder that takes the rows in place of the outputs.
        into: At<Text>,
    }
}

pub(super) struct Type;

impl WorkType for Type {
    type Keys = Keys;
    type Stored = Sql;
    type Rendered = Query;

    const HAS_JSON_OUTPUTS: bool = true;
    const RUNS_USER_CODE: bool = false;

    fn check(keys: &At<Box<Keys>>, checker: &mut Checker, report: &mut Report) -> Sql {
        if let Some((file, _)) = keys.file.as_ref().zip(keys.query.as_ref()) {
            report.advise(file.place, "a task has a `query` or a `file`", "remove one");
        } else if keys.file.is_none() && keys.loading.load.is_none() {
            report.required(keys.query.as_ref(), "query", keys.place);
        }
        let is_apart = keys.into.is_some() || keys.result.is_some() || keys.transaction == Some(false);
        if let Some(load) = keys.loading.load.as_ref().filter(|_| is_apart) {
            let message = "`load` is one transaction and gives no rows, so it takes no `into`, `result` or `transaction`";
            report.add(load.place, message, None);
        }
        let read =
            keys.file.as_ref().filter(|_| keys.query.is_none()).and_then(|path| {
                Some(At { value: OneOrMany(vec![sql_file(path, report)?]), place: path.place })
            });
        let query = keys.query.as_ref().or(read.as_ref());
        if let Some(query) =
            query.filter(|it| it.0.is_empty() || it.0.iter().any(|text| text.trim().is_empty()))
        {
            report.add(query.place, "the query is empty", None);
        }
        let texts = query.map_or(&[][..], |query| &query.0);
        check_binds(texts, keys.bind.as_ref(), false, report);
        let count: usize = texts.iter().map(|text| most_statements(text, report)).sum();
        if let Some(file) = keys.into.as_ref().filter(|file| !takes_rows(file)) {
            report.advise(file.place, "rows go into a .csv or .jsonl file", "end the name with one of those");
        }
        if let Some(result) = keys.result.as_ref().filter(|it| !(1..=count).contains(&(it.value as usize))) {
            let help = format!("the statements of `query` count from 1 to {count}");
            report.advise(result.place, format!("there is no statement {}", result.value), help);
        }
        Sql {
            connection: connection(keys.connection.as_ref(), keys.place, checker, report),
            statements: texts.iter().map(|text| plain_lines(&checker.string(text, report))).collect(),
            bind: checker.values(keys.bind.as_ref(), report),
            max_rows: keys.max_rows,
            into: keys.into.as_ref().map(|text| path("into", text, checker, report)),
            autocommit: keys.transaction == Some(false),
            result: keys.result.as_ref().map(|it| it.value),
            outputs: Vec::new(),
            load: Load::check(&keys.loading, checker, report),
            assertion: keys
                .assert
                .as_ref()
                .and_then(|text| Condition::check_assertion(text, checker, report)),
            is_sampled: keys.assert.is_some() && keys.max_rows.is_none() && !checker.reads_all_rows,
        }
    }

    fn render(sql: &Sql, evaluator: &mut Evaluator, scope: &Scope) -> Result<Query, Error> {
        sql.render(false, evaluator, scope)
    }

    fn message(query: Query, _: Vec<String>) -> assignment::Body {
        let message = query.into_message();
        if message.load.is_some() { assignment::Body::Load(message) } else { assignment::Body::Sql(message) }
    }

    /// A worker that knows no `load` would pass over it.
    fn runs_as(sql: &Sql) -> Option<&'static str> {
        sql.load.as_ref().map(|_| "load")
    }
}

/// Whether a path names a kind of file that rows can be written to.
fn takes_rows(path: &str) -> bool {
    [".csv", ".jsonl"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
}

/// The database is not known yet, so this reports only what is wrong for all of them.
fn most_statements(script: &At<Text>, report: &mut Report) -> usize {
    let splits = Dialect::ALL.map(|dialect| split_template(script, dialect));
    if let [Err(error), Err(_), Err(_)] = &splits {
        let place = report.narrow(script.place, script, error.offset);
        report.add(place, &error.message, None);
    }
    splits.iter().flatten().map(Vec::len).fold(1, usize::max)
}
