//! The `load` of an `sql` task.

use porpoise_proto as proto;
use serde::{Deserialize, Serialize};

use crate::expr::{Error, Evaluator, Position, Scope, has_expression};
use crate::name::quote;
use crate::workflow::checker::Checker;
use crate::workflow::literals::inner_path;
use crate::workflow::syntax::{At, Report, Text, as_part, keys};

keys! {
    #[schemars(transform = as_part)]
    LoadKeys {
        /// A CSV or JSON Lines file whose rows go into `table`: in the task's folder, or an absolute path on the worker. Any `query` runs first.
        load: At<Text>,
        /// The table that takes them, as SQL writes it.
        table: At<Text>,
        /// For a CSV file without a header, the columns of its fields.
        columns: At<Vec<At<Text>>>,
        /// The character between two fields. The default is a comma, or a tab in a .tsv file.
        delimiter: At<Text>,
        /// The text that stands for NULL where it has no quotes. The default is the empty one.
        null_text: At<Text>,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Load {
    path: String,
    table: String,
    columns: Vec<String>,
    delimiter: String,
    null_text: String,
}

impl Load {
    pub fn check(keys: &LoadKeys, checker: &mut Checker, report: &mut Report) -> Option<Box<Self>> {
        let Some(path) = &keys.load else {
            let texts =
                [&keys.table, &keys.delimiter, &keys.null_text].into_iter().flatten().map(|it| it.place);
            let place =
                texts.chain(keys.columns.as_ref().map(|it| it.place)).next().filter(|_| report.is_clean())?;
            return report.refuse(
                place,
                "this key is for a task with `load`",
                "name the file there, or remove it",
            );
        };
        if let Err(error) = checked_path(path, path) {
            report.add(path.place, error.to_string(), None);
        }
        let is_one = |text: &str| matches!(text.as_bytes(), [byte] if !b"\"\r\n".contains(byte));
        if let Some(text) = keys.delimiter.as_ref().filter(|text| !is_one(text)) {
            let help = r#"write one such as ";", or "\t" in double quotes for a tab"#;
            report.advise(text.place, format!("{} is not one character of ASCII", quote(text)), help);
        }
        let table = report.required(keys.table.as_ref(), "table", path.place)?;
        let literal =
            |text: &Option<At<Text>>| text.as_ref().map(|text| text.to_string()).unwrap_or_default();
        Some(Box::new(Self {
            path: checker.string(path, report),
            table: checker.string(table, report),
            columns: keys.columns.iter().flat_map(|list| list.iter()).map(|name| name.to_string()).collect(),
            delimiter: literal(&keys.delimiter),
            null_text: literal(&keys.null_text),
        }))
    }

    pub fn render(&self, evaluator: &mut Evaluator, scope: &Scope) -> Result<proto::TableLoad, Error> {
        let Self { path, table, columns, delimiter, null_text } = self.clone();
        Ok(proto::TableLoad {
            path: checked_path(&path, &evaluator.text(&path, Position::Data, scope)?)?,
            table: evaluator.text(&table, Position::Sql, scope)?,
            columns,
            delimiter,
            null_text,
        })
    }
}

/// Only the author can make a path absolute, and no value leads up from what they wrote.
fn checked_path(written: &str, expanded: &str) -> Result<String, Error> {
    match expanded.strip_prefix('/').filter(|_| written.starts_with('/')) {
        Some(_) if !has_expression(written) => Ok(expanded.into()),
        Some(rest) => inner_path("load", rest).map(|rest| format!("/{rest}")),
        None => inner_path("load", expanded),
    }
}
