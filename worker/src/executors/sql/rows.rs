//! Where rows go: into the outputs, or through to a file. The last statement that gives rows counts.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};

use porpoise_proto::{MAX_OUTPUTS_BYTES, Sql};
use serde_json::{Map, Value, json};

use crate::runner::{Result, create, fail, too_large};

/// What the outputs take besides `rows` and `row`.
const FRAME_BYTES: usize = 80;

pub(super) struct Rows<'a> {
    pub task: &'a Sql,
    pub is_call: bool,
    /// Set for each statement in turn.
    pub is_muted: bool,
    columns: Vec<String>,
    /// `None` until a statement gives rows.
    sink: Option<Sink>,
    count: u64,
    changed: u64,
}

enum Sink {
    Outputs { rows: Vec<Value>, bytes: usize },
    Csv(Box<csv::Writer<File>>),
    Lines(BufWriter<File>),
}

impl<'a> Rows<'a> {
    pub fn new(task: &'a Sql, is_call: bool) -> Self {
        Self { task, is_call, is_muted: false, columns: Vec::new(), sink: None, count: 0, changed: 0 }
    }

    /// Starts a result, which replaces any before it.
    pub fn begin(&mut self, columns: Vec<String>) -> Result<()> {
        if self.is_muted {
            return Ok(());
        }
        let names = &self.task.outputs;
        let columns = distinct(if names.len() == columns.len() { names.clone() } else { columns });
        // What it has buffered must not reach the file after that is made anew.
        self.sink = None;
        self.sink = Some(match self.task.into.as_str() {
            "" => Sink::Outputs { rows: Vec::new(), bytes: FRAME_BYTES },
            into if into.to_ascii_lowercase().ends_with(".csv") => {
                let mut file = csv::Writer::from_writer(create(into)?);
                file.write_record(&columns)?;
                Sink::Csv(file.into())
            }
            into if into.to_ascii_lowercase().ends_with(".jsonl") => {
                Sink::Lines(BufWriter::new(create(into)?))
            }
            _ => return fail("rows go into a .csv or .jsonl file"),
        });
        (self.columns, self.count) = (columns, 0);
        Ok(())
    }

    pub fn push(&mut self, values: Vec<Value>) -> Result<()> {
        if self.is_muted {
            return Ok(());
        }
        self.count += 1;
        if self.is_call && self.count > 1 {
            return Ok(());
        }
        if let Some(limit) = self.task.max_rows.filter(|&limit| !self.is_call && self.count > limit.into()) {
            if self.task.is_sampled {
                return Ok(());
            }
            return fail(format!("the query gives more than `max_rows`, which is {limit}"));
        }
        let object = |values| Value::Object(self.columns.iter().cloned().zip(values).collect::<Map<_, _>>());
        match self.sink.as_mut().expect("a result begins before its rows") {
            Sink::Outputs { rows, bytes } => {
                let row = object(values);
                // The first is given as `row` too.
                *bytes += (row.to_string().len() + 1) * if rows.is_empty() { 2 } else { 1 };
                if *bytes <= MAX_OUTPUTS_BYTES {
                    rows.push(row);
                } else if !self.task.is_sampled || rows.is_empty() {
                    return Err(too_large());
                }
                Ok(())
            }
            Sink::Csv(file) => Ok(file.write_record(values.into_iter().map(|value| match value {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            }))?),
            Sink::Lines(file) => {
                serde_json::to_writer(&mut *file, &object(values))?;
                Ok(file.write_all(b"\n")?)
            }
        }
    }

    /// A statement that gives no rows has changed this many.
    pub fn changed(&mut self, rows: u64) {
        self.changed += if self.is_muted { 0 } else { rows };
    }

    /// Comes before the commit, so that a result that cannot be kept changes nothing.
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.sink {
            Some(Sink::Csv(file)) => Ok(file.flush()?),
            Some(Sink::Lines(file)) => Ok(file.flush()?),
            None if !self.task.into.is_empty() => fail("no statement gives rows to write `into` a file"),
            _ => Ok(()),
        }
    }

    pub fn outputs(self) -> Result<Value> {
        let (named, given) = (self.task.outputs.len(), self.columns.len());
        if named > 0 && named != given {
            return fail(format!("`outputs` names {named} values, and the procedure gave {given}"));
        }
        Ok(match self.sink {
            Some(Sink::Outputs { mut rows, .. }) if self.is_call => rows.pop().unwrap_or_else(|| json!({})),
            None if self.is_call => json!({}),
            Some(Sink::Outputs { rows, .. }) if (rows.len() as u64) < self.count => {
                json!({"count": self.count, "row": rows.first(), "rows": rows, "truncated": true})
            }
            Some(Sink::Outputs { rows, .. }) => {
                json!({"count": self.count, "row": rows.first(), "rows": rows})
            }
            None => json!({"count": self.changed, "row": null, "rows": []}),
            Some(_) => json!({"count": self.count}),
        })
    }
}

/// Numbers each name that came before, as `id_2`, so that no value is lost. No other column's name is taken.
fn distinct(mut columns: Vec<String>) -> Vec<String> {
    let (mut taken, mut counts) = (HashSet::<String>::from_iter(columns.clone()), HashMap::new());
    for column in &mut columns {
        let (name, count) = (column.clone(), counts.entry(column.clone()).or_insert(0));
        *count += 1;
        while *count > 1 {
            *column = format!("{name}_{count}");
            if taken.insert(column.clone()) {
                break;
            }
            *count += 1;
        }
    }
    columns
}
