//! Gives a task the body of its type.

use std::collections::BTreeSet;

use serde_json::Value;

use super::expressions::{Checker, literal_key};
use super::{dependent, http, legal_name, process, sql};
use crate::expr;
use crate::workflow::diagnostic::{Place, Report};
use crate::workflow::file::TaskKeys;
use crate::workflow::file::bodies::{ChildKeys, JobKeys};
use crate::workflow::node::Node;
use crate::workflow::read::{At, Pairs, Read, Text};
use crate::workflow::{Approval, Body, Child, ClusterJob, Typed};

pub(super) const TYPES: [&str; 12] = [
    "shell",
    "python",
    "http",
    "sql",
    "procedure",
    "spark",
    "flink",
    "mr",
    "workflow",
    "approval",
    "dependent",
    "noop",
];

pub(super) fn build(own: &TaskKeys, defaults: &TaskKeys, checker: &mut Checker, report: &mut Report) -> Body {
    if let (None, None, Some(interpreter)) = (&own.shell, &own.python, &own.interpreter)
        && report.is_clean()
    {
        report.advise(interpreter.place, "this task has no script for an `interpreter` to run", "remove it");
    }
    if let Some(body) = waiting(own, checker, report) {
        without_process(own, checker, report);
        return body;
    }
    checker.secrets = Some(BTreeSet::new());
    let mut builder = Builder { own, defaults, checker, report };
    builder.with_process().unwrap_or_else(|| {
        without_process(own, checker, report);
        Body::Noop
    })
}

struct Builder<'a, 'c, 'r> {
    own: &'a TaskKeys,
    defaults: &'a TaskKeys,
    checker: &'a mut Checker<'c>,
    report: &'a mut Report<'r>,
}

impl Builder<'_, '_, '_> {
    fn with_process(&mut self) -> Option<Body> {
        let (own, defaults) = (self.own, self.defaults);
        let mut script = |text: &At<Text>| {
            Box::new(process::build(Some(text), text.place, own, defaults, self.checker, self.report))
        };
        Some(if let Some(text) = &own.shell {
            Body::Shell(script(text))
        } else if let Some(text) = &own.python {
            Body::Python(script(text))
        } else if let Some(keys) = &own.http {
            Body::Http(self.typed(keys.place, |checker, report| http::build(keys, checker, report)))
        } else if let Some(keys) = &own.sql {
            Body::Sql(self.typed(keys.place, |checker, report| sql::query(keys, checker, report)))
        } else if let Some(keys) = &own.procedure {
            Body::Procedure(self.typed(keys.place, |checker, report| sql::procedure(keys, checker, report)))
        } else if let Some(keys) = &own.spark {
            Body::Spark(self.job(keys.place, keys.common()))
        } else if let Some(keys) = &own.flink {
            Body::Flink(self.job(keys.place, keys.common()))
        } else {
            let keys = own.mr.as_ref()?;
            Body::Mr(self.job(keys.place, keys.common()))
        })
    }

    fn typed<T>(&mut self, place: Place, work: impl FnOnce(&mut Checker, &mut Report) -> T) -> Box<Typed<T>> {
        let work = work(self.checker, self.report);
        let process = process::build(None, place, self.own, self.defaults, self.checker, self.report);
        Box::new(Typed { work, process })
    }

    fn job(&mut self, place: Place, keys: JobKeys) -> Box<Typed<ClusterJob>> {
        self.typed(place, |checker, report| job(place, keys, checker, report))
    }
}

fn job(place: Place, mut keys: JobKeys, checker: &mut Checker, report: &mut Report) -> ClusterJob {
    let sql = keys.settings.extract_if(.., |(key, _)| *key == "sql").map(|(_, text)| text).next();
    match (sql, keys.app.or(keys.class).or(keys.args.first())) {
        (Some(_), Some(other)) => {
            report.advise(other.place, "a job with `sql` has no `app`, `class` or `args`", "keep one kind");
        }
        (Some(_), None) => {}
        (None, _) => _ = required(keys.app, "app", place, report),
    }
    let conf = texts(keys.conf, checker, report);
    let mut string = |text: &At<Text>| checker.string(text, report);
    ClusterJob {
        app: keys.app.map(&mut string).unwrap_or_default(),
        sql: process::plain_lines(&sql.map(&mut string).unwrap_or_default()),
        class: keys.class.map(&mut string).unwrap_or_default(),
        args: keys.args.iter().map(&mut string).collect(),
        options: keys.options.iter().map(&mut string).collect(),
        settings: keys.settings.into_iter().map(|(key, text)| (key.to_owned(), string(text))).collect(),
        conf,
    }
}

fn waiting(own: &TaskKeys, checker: &mut Checker, report: &mut Report) -> Option<Body> {
    if let Some(keys) = &own.workflow {
        return Some(Body::Workflow(Box::new(child(keys, checker, report))));
    }
    if let Some(keys) = &own.dependent {
        return Some(Body::Dependent(Box::new(dependent::build(keys, report))));
    }
    let keys = own.approval.as_ref()?;
    let message = keys.message.as_ref().map(|text| checker.string(text, report)).unwrap_or_default();
    Some(Body::Approval(Box::new(Approval { message, reads: checker.take_reads(keys.place, report) })))
}

fn child(keys: &At<Box<ChildKeys>>, checker: &mut Checker, report: &mut Report) -> Child {
    let name = required(keys.name.as_ref(), "name", keys.place, report).and_then(|name| {
        if expr::has_expression(name) { Some(checker.string(name, report)) } else { legal_name(name, report) }
    });
    let params = values(keys.params.as_ref(), checker, report);
    Child { name: name.unwrap_or_default(), params, reads: checker.take_reads(keys.place, report) }
}

fn without_process(own: &TaskKeys, checker: &mut Checker, report: &mut Report) {
    if let Some(list) = own.artifacts.as_ref().or(own.inputs.as_ref()).filter(|_| report.is_clean()) {
        report.advise(list.place, "this task has no folder for `artifacts` or `inputs`", "remove the key");
    }
    // A `noop` often stands in for a script, so its settings are checked although no process gets them.
    process::settings(own, &TaskKeys::default(), checker, report);
}

/// A key that was misspelled or refused has been reported, and is not missing as well.
pub(super) fn required<T>(value: Option<T>, key: &str, place: Place, report: &mut Report) -> Option<T> {
    if value.is_none() && report.is_clean() {
        report.add(place, format!("`{key}` is missing"), None);
    }
    value
}

pub(super) fn value(node: &Node, checker: &mut Checker, report: &mut Report) -> Value {
    checker.nested(node, report);
    Value::read(node, report).unwrap_or_default()
}

pub(super) fn values(
    pairs: Option<&Pairs<Node>>,
    checker: &mut Checker,
    report: &mut Report,
) -> Vec<(String, Value)> {
    each(pairs, report, |node, report| value(node, checker, report))
}

pub(super) fn texts(
    pairs: Option<&Pairs<At<Text>>>,
    checker: &mut Checker,
    report: &mut Report,
) -> Vec<(String, String)> {
    each(pairs, report, |text, report| checker.string(text, report))
}

pub(super) fn each<T, U>(
    pairs: Option<&Pairs<T>>,
    report: &mut Report,
    mut check: impl FnMut(&T, &mut Report) -> U,
) -> Vec<(String, U)> {
    let checked = pairs.iter().flat_map(|pairs| &pairs.0).map(|(key, value)| {
        literal_key(key, key.place, report);
        (key.to_string(), check(value, report))
    });
    checked.collect()
}
