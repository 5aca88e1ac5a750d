//! What is wrong with a file, and where.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::units::format_size;
use crate::workflow::limits::MAX_SOURCE_BYTES;

/// Checking stops at this many problems.
pub const MAX_DIAGNOSTICS: usize = 20;

/// One problem in a workflow file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// From 1.
    pub line: usize,
    /// From 1, in characters. A byte-order mark does not count.
    pub column: usize,
    pub message: String,
    /// The likely fix.
    pub help: Option<String>,
}

/// The problems of a file, in the order of their places. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// A range of bytes in the file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub start: u32,
    pub end: u32,
}

/// Collects the problems of one file. Whatever returns `None` for bad input has added one first.
#[derive(Default)]
pub(crate) struct Report<'s> {
    source: &'s str,
    problems: Vec<(u32, String, Option<String>)>,
    count: usize,
    /// The vars that the file's expressions name, each with whether any of them lacks a fallback.
    pub vars: BTreeMap<String, bool>,
    /// The calendars that they name.
    pub calendars: BTreeSet<String>,
    /// The keys of the file's `state`.
    pub state: Vec<String>,
    /// The SQL files that come with the source, by their paths.
    pub sql_files: BTreeMap<String, (Place, &'s str)>,
}

impl<'s> Report<'s> {
    pub fn new(source: &'s str) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }

    /// How many problems were added, repeats included.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Repeats count, or a mistake in the defaults would be found again, at full cost, for every task.
    pub fn is_full(&self) -> bool {
        self.count >= MAX_DIAGNOSTICS
    }

    pub fn add(&mut self, place: Place, message: impl Into<String>, help: Option<String>) {
        // An alias or a default brings its one mistake to every task that uses it.
        let problem = (place.start, message.into(), help);
        if !self.is_full() && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
        self.count += 1;
    }

    /// Adds a problem and its likely fix.
    pub fn advise(&mut self, place: Place, message: impl Into<String>, help: impl Into<String>) {
        self.add(place, message, Some(help.into()));
    }

    /// Adds a problem in place of a value.
    pub fn refuse<T>(
        &mut self,
        place: Place,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.advise(place, message, help);
        None
    }

    /// A key that was misspelled or refused has been reported, and is not missing as well.
    pub fn required<T>(&mut self, value: Option<T>, key: &str, place: Place) -> Option<T> {
        if value.is_none() && self.is_clean() {
            self.add(place, format!("`{key}` is missing"), None);
        }
        value
    }

    /// The place of what stands `offset` bytes into the value of the scalar at `place`.
    ///
    /// Indentation, folding and quotes set a value apart from its source, but they keep its words in
    /// order: the nth occurrence of a word in one is the nth in the other.
    pub fn narrow(&self, place: Place, value: &str, offset: usize) -> Place {
        let found = value.get(offset..).filter(|_| !self.is_full()).and_then(|rest| {
            let rest = rest.trim_start();
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let word = &rest[..word.max(rest.chars().next()?.len_utf8())];
            let earlier = value[..value.len() - rest.len()].matches(word).count();
            self.source.get(place.start as usize..place.end as usize)?.match_indices(word).nth(earlier)
        });
        Place { start: place.start + found.map_or(0, |(at, _)| at as u32), ..place }
    }

    pub fn finish<T>(mut self, value: Option<T>) -> Result<T, Diagnostics> {
        if self.is_clean() {
            return Ok(value.expect("a refusal adds a problem"));
        }
        self.problems.sort_by_key(|&(offset, ..)| offset);
        let diagnostics = self.problems.into_iter().map(|(offset, message, help)| {
            let (line, column) =
                position_after(&self.source[..self.source.floor_char_boundary(offset as usize)]);
            Diagnostic { line, column, message, help }
        });
        Err(Diagnostics(diagnostics.collect()))
    }
}

/// The text of a file, without its byte-order mark.
pub(crate) fn decode(source: &[u8]) -> Result<&str, Diagnostics> {
    let refuse = |(line, column), message, help: &str| {
        Diagnostics(vec![Diagnostic { line, column, message, help: Some(help.to_owned()) }])
    };
    if source.len() > MAX_SOURCE_BYTES {
        let message = format!("a workflow file is limited to {}", format_size(MAX_SOURCE_BYTES as u64));
        return Err(refuse((1, 1), message, "move long scripts and data into `files`"));
    }
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    // No text file holds a NUL, and UTF-16 is full of them.
    let valid = source.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = valid.split_once('\0').map_or(valid, |(before, _)| before);
    if text.len() < source.len() {
        return Err(refuse(
            position_after(text),
            "the file is not UTF-8 text".to_owned(),
            "save it as UTF-8",
        ));
    }
    Ok(text)
}

pub(crate) fn position_after(text: &str) -> (usize, usize) {
    let breaks = text.matches('\n').count() + text.matches('\r').count() - text.matches("\r\n").count();
    (breaks + 1, text.chars().rev().take_while(|c| !matches!(c, '\n' | '\r')).count() + 1)
}
