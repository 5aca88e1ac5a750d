//! The file of a `load`, as batches of rows. Each database's own module sends them on.

mod batch;
mod csv;
mod json;
mod lines;

use porpoise_proto::TableLoad;

use self::batch::Row;
pub(super) use self::batch::{Batch, Kind};
use self::{csv::Csv, json::Json, lines::Lines};
use crate::runner::{Failure, Result, fail};

/// A batch ends with the row that takes it past this.
const BATCH_BYTES: usize = 256 << 10;

pub(super) struct Source<'a> {
    task: &'a TableLoad,
    lines: Lines,
    format: Format,
    /// As the file or the task spells them.
    names: Vec<String>,
    /// The rows that have been read.
    pub count: u64,
    has_empty_rows: bool,
}

enum Format {
    Csv(Csv),
    Json(Json),
}

impl<'a> Source<'a> {
    pub fn open(task: &'a TableLoad) -> Result<Self> {
        let name = task.path.to_ascii_lowercase();
        let ending = name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default();
        let mut lines = Lines::open(&task.path)?;
        let (format, names) = if ["jsonl", "ndjson", "json"].contains(&ending) {
            if !(task.columns.is_empty() && task.delimiter.is_empty() && task.null_text.is_empty()) {
                return fail("`columns`, `delimiter` and `null_text` are for CSV, and this is JSON Lines");
            }
            let names = json::keys(Lines::open(&task.path)?)?;
            (Format::Json(Json::new(&names)), names)
        } else {
            let delimiter =
                task.delimiter.bytes().next().unwrap_or(if ending == "tsv" { b'\t' } else { b',' });
            let csv = Csv { delimiter, null_text: task.null_text.clone() };
            let names = if task.columns.is_empty() { csv.header(&mut lines)? } else { task.columns.clone() };
            (Format::Csv(csv), names)
        };
        Ok(Self { task, lines, format, names, count: 0, has_empty_rows: false })
    }

    pub fn table(&self) -> &'a str {
        &self.task.table
    }

    /// A query that gives the table's columns.
    pub fn probe(&self) -> String {
        format!("select * from {} where 1 = 0", self.task.table)
    }

    /// For each field of a row, its place among the table's `columns`.
    pub fn places(&self, columns: &[&str]) -> Result<Vec<usize>> {
        places(&self.names, columns).map_err(|why| Failure(format!("the table {} {why}", self.task.table)))
    }

    /// The columns that take the fields, as a list in SQL. It is empty if there are no rows.
    pub fn column_list(&self, columns: &[&str], quote: &str) -> Result<String> {
        let quoted = |at: usize| format!("{quote}{}{quote}", columns[at].replace(quote, &quote.repeat(2)));
        Ok(Vec::from_iter(self.places(columns)?.into_iter().map(quoted)).join(", "))
    }

    /// A statement that inserts so many rows.
    pub fn insert(&self, column_list: &str, rows: usize) -> String {
        let row = format!("({})", vec!["?"; self.width()].join(", "));
        format!("insert into {} ({column_list}) values {}", self.task.table, vec![row; rows].join(", "))
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// `None` at the end of the file.
    pub fn next(&mut self, most_rows: usize) -> Result<Option<Batch>> {
        let (mut batch, width) = (Batch::default(), self.width());
        while batch.len() < most_rows && batch.bytes() < BATCH_BYTES {
            let is_read = match &self.format {
                Format::Csv(csv) => csv.row(&mut self.lines, width, &mut batch)?,
                Format::Json(json) => json.row(&mut self.lines, &mut batch)?,
            };
            if !is_read {
                break;
            }
        }
        self.count += batch.len() as u64;
        let is_empty = |row: &Row| width > 1 && row.fields().all(|(kind, _)| matches!(kind, Kind::Null));
        if let Some(row) =
            batch.rows().find(is_empty).filter(|_| !std::mem::replace(&mut self.has_empty_rows, true))
        {
            println!("[porpoise: line {} has no values; such a line is loaded as a row of NULLs]", row.line);
        }
        Ok(Some(batch).filter(|batch| batch.len() > 0))
    }

    /// The line on which a row starts, both counted from 1. It reads the file again.
    pub fn line_of(&self, row: u64) -> Option<u64> {
        let mut again = Self { has_empty_rows: true, ..Self::open(self.task).ok()? };
        loop {
            let batch = again.next((row.checked_sub(again.count)?).try_into().ok()?).ok()??;
            if again.count == row {
                return batch.rows().last().map(|row| row.line);
            }
        }
    }

    /// Says where in the file the database has refused a row.
    pub fn blame(&self, line: u64, failure: impl Into<Failure>) -> Failure {
        self.lines.fault(line, &failure.into().0)
    }
}

/// A name is matched as it is, or else without regard to letter case and the spaces around it.
fn places(names: &[String], columns: &[&str]) -> std::result::Result<Vec<usize>, String> {
    let loose = Vec::from_iter(columns.iter().map(|column| column.to_lowercase()));
    let (mut places, mut takers) = (Vec::new(), vec![None; columns.len()]);
    for name in names {
        let wanted = name.trim().to_lowercase();
        let alike = Vec::from_iter((0..columns.len()).filter(|&at| loose[at] == wanted));
        let place = match (columns.iter().position(|column| column == name), &alike[..]) {
            (Some(place), _) | (None, &[place]) => place,
            (None, []) => {
                let is_unsplit = names.len() == 1 && name.contains([';', '\t', '|', ',']);
                let advice = if is_unsplit { "; set `delimiter` to the file's own" } else { "" };
                return Err(format!("has no column {name:.100?}, only {}{advice}", columns.join(", ")));
            }
            (None, _) => {
                return Err(format!("has several columns like {name:?}: match the letter case of one"));
            }
        };
        if let Some(other) = takers[place].replace(name) {
            return Err(format!("has one column {}, for both {other:?} and {name:?}", columns[place]));
        }
        places.push(place);
    }
    Ok(places)
}

#[cfg(test)]
mod tests;
