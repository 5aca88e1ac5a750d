//! Rows on their way to a table.

use std::ops::Range;

/// Only JSON has numbers and booleans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    Text,
    Number,
    Boolean,
}

#[derive(Default)]
pub(crate) struct Batch {
    text: String,
    fields: Vec<(Kind, Range<usize>)>,
    /// The line on which each row starts, and its fields.
    rows: Vec<(u64, Range<usize>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub line: u64,
    text: &'a str,
    fields: &'a [(Kind, Range<usize>)],
}

impl<'a> Row<'a> {
    pub fn fields(self) -> impl Iterator<Item = (Kind, &'a str)> {
        self.fields.iter().map(move |(kind, range)| (*kind, &self.text[range.clone()]))
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// About what it takes to send.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.fields.len()
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let row = |(line, fields): &(u64, Range<usize>)| Row {
            line: *line,
            text: &self.text,
            fields: &self.fields[fields.clone()],
        };
        self.rows.iter().map(row)
    }

    /// Adds to the field that is being read.
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub(super) fn end_field(&mut self, kind: Kind) {
        let start = self.fields.last().map_or(0, |(_, last)| last.end);
        self.fields.push((kind, start..self.text.len()));
    }

    /// Gives the number of its fields.
    pub(super) fn end_row(&mut self, line: u64) -> usize {
        let start = self.rows.last().map_or(0, |(_, last)| last.end);
        self.rows.push((line, start..self.fields.len()));
        self.fields.len() - start
    }

    /// In the text format that PostgreSQL's `copy` and MySQL's `load data` share. `truth` spells false and true.
    pub fn as_tab_separated(&self, truth: [&str; 2]) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes() + self.bytes() / 8);
        let escape = |byte: &u8| match byte {
            b'\\' => Some(b'\\'),
            b'\t' => Some(b't'),
            b'\n' => Some(b'n'),
            b'\r' => Some(b'r'),
            _ => None,
        };
        for row in self.rows() {
            for (kind, text) in row.fields() {
                match kind {
                    Kind::Null => out.extend_from_slice(b"\\N"),
                    Kind::Boolean => out.extend_from_slice(truth[usize::from(text == "true")].as_bytes()),
                    _ if text.as_bytes().iter().all(|byte| escape(byte).is_none()) => {
                        out.extend_from_slice(text.as_bytes())
                    }
                    _ => text.as_bytes().iter().for_each(|byte| match escape(byte) {
                        Some(letter) => out.extend([b'\\', letter]),
                        None => out.push(*byte),
                    }),
                }
                out.push(b'\t');
            }
            out.pop();
            out.push(b'\n');
        }
        out
    }
}
