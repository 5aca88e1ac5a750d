//! The body of an `sql` or `procedure` task, and the statements that it becomes.

mod lexer;
mod placeholders;
mod split;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::lexer::{Dialect, Token};
pub(super) use self::placeholders::placeholders;
use self::placeholders::with_spaced_labels;
pub use self::split::{MAX_SCRIPT_STATEMENTS, Span, SplitError};
use super::is_default;
use super::script::inner_path;
use crate::expr::{Error, Evaluator, MAX_VALUE_BYTES, Position, Scope};
use crate::name::quote;
use crate::units::format_size;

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
}

pub struct Statement {
    /// Empty for a script that holds only comments.
    pub text: String,
    /// One for each of its `$n` or `?`, in order, or the data of a `copy ... from stdin`. None is a list or a mapping.
    pub values: Vec<Value>,
}

/// Whether a path names a kind of file that rows can be written to.
pub(super) fn takes_rows(path: &str) -> bool {
    [".csv", ".jsonl"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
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
            Error(format!("the secret {secret} is not a postgres://, mysql:// or sqlite:/// URL"))
        })?;
        if is_call && dialect == Dialect::Sqlite {
            return Err(Error("SQLite has no stored procedures".into()));
        }
        let bound = self.bind.iter().map(|(name, value)| Ok((name.as_str(), evaluator.json(value, scope)?)));
        let bound = bound.collect::<Result<_, Error>>()?;
        let mut binder = Binder { dialect, bound, is_call, values: 0, bytes: 0 };
        let mut statements = Vec::new();
        // Statements and placeholders are found first, so that no spliced value can end one or become one.
        for script in &self.statements {
            let spans = dialect.split_template(script).map_err(|error| Error(error.message))?;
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
        Ok(Query { url: url.to_owned(), statements, max_rows, into, autocommit, result, outputs })
    }
}

struct Binder<'a> {
    dialect: Dialect,
    bound: BTreeMap<&'a str, Value>,
    is_call: bool,
    values: usize,
    bytes: usize,
}

impl Binder<'_> {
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
                    Dialect::Postgres => text.push_str(&format!("${}", values.len())),
                    Dialect::Mysql | Dialect::Sqlite => text.push('?'),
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
