//! JSON Lines. A number keeps its digits, and a list or an object stays JSON.

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::batch::{Batch, Kind};
use super::lines::Lines;
use crate::runner::Result;

/// Above the columns that any database gives a table.
const MAX_KEYS: usize = 5000;

type Object<'a> = IndexMap<String, &'a RawValue>;

pub(super) struct Json {
    keys: Vec<String>,
}

/// Those of all its rows, since writers leave out a key whose value is null.
pub(super) fn keys(mut lines: Lines) -> Result<Vec<String>> {
    let mut keys = IndexSet::new();
    while advance(&mut lines)? {
        keys.extend(object(&lines)?.into_keys());
        if !(1..=MAX_KEYS).contains(&keys.len()) {
            return Err(lines.fault(lines.number, &format!("the rows must have from 1 to {MAX_KEYS} keys")));
        }
    }
    Ok(keys.into_iter().collect())
}

impl Json {
    pub fn new(keys: &[String]) -> Self {
        Self { keys: keys.into() }
    }

    /// False at the end.
    pub fn row(&self, lines: &mut Lines, batch: &mut Batch) -> Result<bool> {
        if !advance(lines)? {
            return Ok(false);
        }
        let object = object(lines)?;
        for key in &self.keys {
            let written = object.get(key).map_or("null", |value| value.get());
            let kind = match written.as_bytes()[0] {
                b'n' => Kind::Null,
                b't' | b'f' => Kind::Boolean,
                b'"' | b'[' | b'{' => Kind::Text,
                _ => Kind::Number,
            };
            if written.starts_with('"') {
                let text = serde_json::from_str::<String>(written);
                batch
                    .push(&text.map_err(|_| {
                        lines.fault(lines.number, &format!("{key:?} holds half a character"))
                    })?);
            } else {
                batch.push(written);
            }
            batch.end_field(kind);
        }
        batch.end_row(lines.number);
        Ok(true)
    }
}

/// Past blank lines.
fn advance(lines: &mut Lines) -> Result<bool> {
    while lines.advance()? {
        if !lines.text.trim_ascii().is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn object(lines: &Lines) -> Result<Object<'_>> {
    serde_json::from_str(lines.text.trim_ascii_end()).map_err(|error| {
        let why = error.to_string().replace(" at line 1 column ", " at column ");
        lines.fault(lines.number, &format!("JSON Lines has one whole object on each line: {why:.200}"))
    })
}
