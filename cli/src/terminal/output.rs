//! Writing to standard output and error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use console::{measure_text_width, style};
use serde::Serialize;

use super::text;
use crate::error::{Context, Result};

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Returns whether anyone still reads. A closed pipe is no error, so the exit code stays the command's own.
pub fn bytes(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

pub fn line(line: impl Display) -> Result<()> {
    bytes(format!("{line}\n").as_bytes()).map(drop)
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(text::clean_json(&serde_json::to_string_pretty(value).context("cannot write JSON")?))
}

/// Prints a command's result: the value as JSON, or else the line for people.
pub fn either(as_json: bool, value: &impl Serialize, for_people: impl Display) -> Result<()> {
    if as_json { json(value) } else { line(for_people) }
}

/// Prints the items as JSON, or else as a [`table`].
pub fn list<T: Serialize, const N: usize>(
    as_json: bool,
    items: &[T],
    header: [&str; N],
    row: impl Fn(&T) -> [String; N],
    if_empty: &str,
) -> Result<()> {
    if as_json { json(&items) } else { table(header, items.iter().map(row).collect(), if_empty) }
}

/// A line on standard error, where a failure to write has nowhere to be reported.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints aligned columns, or notes that there is nothing to list.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>, if_empty: &str) -> Result<()> {
    if rows.is_empty() {
        note(if_empty);
        return Ok(());
    }
    let header = header.map(|title| style(title).dim().to_string());
    line(columns(&std::iter::once(header).chain(rows).collect::<Vec<_>>()))
}

pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        let padded =
            cells.map(|(at, (cell, width))| if at + 1 < N { pad(cell, width + 2) } else { cell.clone() });
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Pads to a width on the screen, which colours and wide characters make differ from the length.
pub fn pad(text: &str, width: usize) -> String {
    console::pad_str(text, width, console::Alignment::Left, None).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_characters_line_up() {
        let rows = [["销售", "a"], ["x", "b"], ["y", ""]].map(|row| row.map(String::from));
        assert_eq!(super::columns(&rows), "销售  a\nx     b\ny");
    }
}
