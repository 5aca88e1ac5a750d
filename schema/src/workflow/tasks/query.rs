//! What the `sql` and `procedure` types share: their stored form, and the statements that it becomes.

use std::collections::BTreeSet;
use std::ops::Range;

use porpoise_proto as proto;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::load::Load;
use crate::expr::{self, Error, Evaluator, MAX_VALUE_BYTES, Mention, Position, Scope};
use crate::name::quote;
use crate::units::format_size;
use crate::workflow::checker::Checker;
use crate::workflow::condition::Condition;
use crate::workflow::is_default;
use crate::workflow::literals::inner_path;
use crate::workflow::sql::{Dialect, Span, placeholders, split_template, with_spaced_labels};
use crate::workflow::syntax::{At, Node, Pairs, Place, Report, Text};

/// The rows that a query may give, unless it says otherwise or writes them to a file.
pub const DEFAULT_MAX_ROWS: u32 = 10_000;
/// The most values bound in one task. SQLite takes 32,766 in a statement, and the others 65,535.
pub const MAX_BOUND_VALUES: usize = 32_000;
/// Their size, counting each time that one is used.
const MAX_BOUND_BYTES: usize = 4 * MAX_VALUE_BYTES;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sql {
    /// The name of a secret.
    pub(super) connection: String,
    /// Each is a script, which can be cut into statements only once the database is known.
    pub(super) statements: Vec<String>,
    pub(super) bind: Vec<(String, Value)>,
    pub(super) max_rows: Option<u32>,
    pub(super) into: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) autocommit: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) result: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) outputs: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) load: Option<Box<Load>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) assertion: Option<Condition>,
    /// Its assertion needs only the count and the first row, so rows past the limits are counted and left out.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_sampled: bool,
}

/// Statements in their database's own form. It holds a password, so it is not `Debug`.
pub struct Query {
    pub url: String,
    pub statements: Vec<Statement>,
    pub max_rows: Option<u32>,
    pub into: Option<String>,
    /// Whether each statement commits by itself.
    pub autocommit: bool,
    /// The one statement, counted from 1, that gives the outputs.
    pub result: Option<u32>,
    /// What a procedure's OUT values are called, in order.
    pub outputs: Vec<String>,
    pub load: Option<proto::TableLoad>,
    pub is_sampled: bool,
}

pub struct Statement {
    /// Empty for a script that holds only comments.
    pub text: String,
    /// One for each of its `$n` or `?`, in order, or the data of a `copy ... from stdin`. None is a list or a mapping.
    pub values: Vec<Value>,
}

impl Sql {
    pub(super) fn render(
        &self,
        is_call: bool,
        evaluator: &mut Evaluator,
        scope: &Scope,
    ) -> Result<Query, Error> {
        let url = scope.secret(&self.connection)?.trim();
        let dialect = Dialect::of(url).ok_or_else(|| {
            let secret = quote(&self.connection);
            Error(format!("the secret {secret} is not a postgres://, mysql://, sqlite:/// or jdbc: URL"))
        })?;
        let is_jdbc = Dialect::is_jdbc(url);
        if is_call && is_jdbc {
            return Err(Error("over JDBC, call a procedure in an `sql` task".into()));
        } else if is_call && dialect == Dialect::Sqlite {
            return Err(Error("SQLite has no stored procedures".into()));
        }
        let bound = evaluator.named(&self.bind, scope)?;
        let mut binder = Binder { dialect, is_jdbc, bound, is_call, values: 0, bytes: 0 };
        let mut statements = Vec::new();
        // Statements and placeholders are found first, so that no spliced value can end one or become one.
        for script in &self.statements {
            let spans = split_template(script, dialect).map_err(|error| Error(error.message))?;
            if is_call && spans.len() > 1 {
                return Err(Error("`call` holds several statements; an `sql` task runs a script".into()));
            } else if spans.is_empty() {
                statements.push(Statement { text: String::new(), values: Vec::new() });
            }
            for Span { whole, start, data } in spans {
                let Statement { text, mut values } =
                    binder.bind(script[start..whole.end].trim_ascii_end())?;
                if let Some(data) = data {
                    values.push(evaluator.text(&script[data], Position::Sql, scope)?.into());
                }
                statements.push(Statement { text: evaluator.text(&text, Position::Sql, scope)?, values });
            }
        }
        if let Some(result) = self.result.filter(|&result| result as usize > statements.len()) {
            return Err(Error(format!(
                "`result` is {result}, and the last statement is {}",
                statements.len()
            )));
        }
        let into =
            self.into.as_ref().map(|path| inner_path("into", &evaluator.text(path, Position::Data, scope)?));
        let into = into.transpose()?;
        let max_rows = self.max_rows.or(into.is_none().then_some(DEFAULT_MAX_ROWS));
        let (autocommit, result, outputs) = (self.autocommit, self.result, self.outputs.clone());
        let (load, is_sampled) =
            (self.load.as_ref().map(|it| it.render(evaluator, scope)).transpose()?, self.is_sampled);
        Ok(Query {
            url: url.to_owned(),
            statements,
            max_rows,
            into,
            autocommit,
            result,
            outputs,
            load,
            is_sampled,
        })
    }
}

impl Query {
    pub(super) fn into_message(self) -> proto::Sql {
        let Self { url, statements, max_rows, into, autocommit, result, outputs, load, is_sampled } = self;
        let statement = |Statement { text, values }| proto::Statement {
            text,
            values_json: Value::Array(values).to_string().into_bytes(),
        };
        proto::Sql {
            url,
            statements: statements.into_iter().map(statement).collect(),
            max_rows,
            into: into.unwrap_or_default(),
            autocommit,
            result,
            outputs,
            load: load.map(Box::new),
            is_sampled,
        }
    }
}

struct Binder {
    dialect: Dialect,
    is_jdbc: bool,
    bound: Map<String, Value>,
    is_call: bool,
    values: usize,
    bytes: usize,
}

impl Binder {
    fn bind(&mut self, template: &str) -> Result<Statement, Error> {
        let (mut text, mut values, mut copied) = (String::new(), Vec::new(), 0);
        for place in placeholders(template, self.dialect) {
            text.push_str(&template[copied..place.start]);
            copied = place.end;
            for (position, value) in
                self.values_of(&template[place.start + 1..place.end])?.into_iter().enumerate()
            {
                values.push(value);
                text.push_str(if position > 0 { ", " } else { "" });
                match self.dialect {
                    Dialect::Postgres if !self.is_jdbc => text.push_str(&format!("${}", values.len())),
                    _ => text.push('?'),
                }
            }
        }
        text.push_str(&template[copied..]);
        Ok(Statement {
            text: if self.dialect == Dialect::Mysql { with_spaced_labels(&text) } else { text },
            values,
        })
    }

    /// A list gives one value for each element, as `in (:ids)` needs.
    fn values_of(&mut self, name: &str) -> Result<Vec<Value>, Error> {
        let values = match self.bound.get(name) {
            None if self.is_call => &[Value::Null],
            None => return Err(Error(format!("`:{name}` has no value under `bind`"))),
            Some(Value::Array(items)) if items.is_empty() => {
                return Err(Error(format!("`:{name}` is an empty list, which SQL has no way to write")));
            }
            Some(Value::Array(items)) => &items[..],
            Some(one) => std::slice::from_ref(one),
        };
        let scalar = |value: &Value| match value {
            Value::Array(_) | Value::Object(_) => value.to_string().into(),
            other => other.clone(),
        };
        let values: Vec<Value> = values.iter().map(scalar).collect();
        self.values += values.len();
        self.bytes += values.iter().filter_map(Value::as_str).map(str::len).sum::<usize>();
        if self.values > MAX_BOUND_VALUES || self.bytes > MAX_BOUND_BYTES {
            let size = format_size(MAX_BOUND_BYTES as u64);
            return Err(Error(format!("a task may bind {MAX_BOUND_VALUES} values, of {size} in all")));
        }
        Ok(values)
    }
}

pub(super) fn connection(
    text: Option<&At<Text>>,
    place: Place,
    checker: &mut Checker,
    report: &mut Report,
) -> String {
    let Some(text) = report.required(text, "connection", place) else { return String::new() };
    let name = if expr::has_expression(text) || text.contains("://") {
        let help = "store the URL with `porpoise secret set NAME`, and write that name here";
        report.refuse(text.place, "`connection` is the plain name of a secret", help)
    } else {
        let named = checker.secret(&Mention { name: text.to_string(), offset: 0 });
        named.map_err(|mistake| report.add(text.place, mistake.message, mistake.help)).ok()
    };
    name.unwrap_or_default()
}

/// Those in the data of a `copy` are none.
fn script_placeholders(script: &str, dialect: Dialect) -> Vec<Range<usize>> {
    let Ok(spans) = split_template(script, dialect) else { return placeholders(script, dialect) };
    let within = |Span { whole, .. }: Span| {
        let places = placeholders(&script[whole.clone()], dialect).into_iter();
        places.map(move |at| whole.start + at.start..whole.start + at.end)
    };
    spans.into_iter().flat_map(within).collect()
}

/// The database is not known yet, so this reports only what is wrong for all of them.
pub(super) fn check_binds(
    texts: &[At<Text>],
    bind: Option<&Pairs<Node>>,
    is_call: bool,
    report: &mut Report,
) {
    let bind = bind.map_or(&[][..], |bind| &bind.0);
    let bound: BTreeSet<&str> = bind.iter().map(|(name, _)| &***name).collect();
    let mut used = BTreeSet::new();
    for text in texts {
        let [places, others @ ..] = Dialect::ALL.map(|dialect| script_placeholders(text, dialect));
        used.extend(places.iter().chain(others.iter().flatten()).map(|at| &text[at.start + 1..at.end]));
        let is_certain =
            |start| others.iter().all(|it| it.binary_search_by_key(&start, |at| at.start).is_ok());
        let unbound =
            places.iter().find(|at| !bound.contains(&text[at.start + 1..at.end]) && is_certain(at.start));
        if let Some(at) = unbound.filter(|_| !is_call && report.is_clean()) {
            let place = report.narrow(text.place, text, at.start);
            let help = "give it one under `bind`";
            report.advise(place, format!("{} has no value", quote(&text[at.clone()])), help);
        }
    }
    for (name, _) in bind.iter().filter(|(name, _)| !texts.is_empty() && !used.contains(&***name)) {
        let help = format!("write :{} there, outside any quotes", &***name);
        report.advise(name.place, format!("the SQL does not use {}", quote(name)), help);
    }
}
