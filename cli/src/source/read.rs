//! Reads a workflow file, and shows what is wrong with it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use console::{measure_text_width, style};
use porpoise_schema::api::Fault;
use porpoise_schema::workflow::{self, MAX_SOURCE_BYTES, Workflow};
use serde::Serialize;

use super::uploads::{self, Collector, Upload};
use crate::error::{Error, Result};
use crate::terminal::{output, text};

/// How many characters of a source line are shown on each side of a fault.
const CONTEXT: usize = 70;

/// A valid workflow file and the files that it names.
pub struct Source {
    pub bytes: Vec<u8>,
    pub workflow: Workflow,
    /// The one that holds the file, with no link left in its path.
    pub folder: PathBuf,
    pub uploads: Vec<Upload>,
}

/// What is wrong with a file. A fault on line 0 is about the file as a whole.
#[derive(Serialize)]
pub struct Invalid {
    file: String,
    errors: Vec<Fault>,
    #[serde(skip)]
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> std::result::Result<Self, Invalid> {
        let invalid = |errors, bytes: &[u8]| Invalid {
            file: path.display().to_string(),
            errors,
            text: String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned(),
        };
        let unreadable = |error| {
            let message = format!("cannot read the file: {error}");
            invalid(vec![Fault { line: 0, column: 0, message, help: None }], &[])
        };
        let bytes = read_limited(path, MAX_SOURCE_BYTES).map_err(unreadable)?;
        let workflow = workflow::parse(&bytes).map_err(|diagnostics| {
            let faults = diagnostics.0.into_iter();
            let faults =
                faults.map(|d| Fault { line: d.line, column: d.column, message: d.message, help: d.help });
            invalid(faults.collect(), &bytes)
        })?;

        let folder = Path::new(".").join(path.parent().unwrap_or(path)).canonicalize().map_err(unreadable)?;
        let mut collector = Collector::new(folder.clone());
        let mut errors = Vec::new();
        for entry in &workflow.files {
            let Err(fault) = collector.add(entry) else { continue };
            let (line, column) = position_of_entry(&String::from_utf8_lossy(&bytes), entry);
            let help = fault.help().map(Into::into);
            errors.push(Fault { line, column, message: fault.to_string(), help });
            if matches!(fault, uploads::Fault::TooMany) {
                break;
            }
        }
        if !errors.is_empty() {
            return Err(invalid(errors, &bytes));
        }
        Ok(Self { bytes, workflow, folder, uploads: collector.finish() })
    }

    /// Reads every file, or prints the faults of all that have any.
    pub fn read_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let read = paths.iter().map(|path| Self::read(path.as_ref()).inspect_err(Invalid::print));
        let sources: Vec<_> = read.flatten().collect();
        if sources.len() == paths.len() { Ok(sources) } else { Err(Error::InvalidFile) }
    }
}

impl Invalid {
    pub fn print(&self) {
        let lines: Vec<_> = self.text.lines().collect();
        for fault in &self.errors {
            let line = fault.line.checked_sub(1).and_then(|index| lines.get(index));
            output::note(render(&self.file, fault, line.copied()));
        }
    }
}

/// Reads at most one byte past the limit, which is enough for a parser to refuse the file for its size.
pub fn read_limited(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Where an entry of `files`, or a requirements file, is written, or (0, 0) if escapes hide it: a checked workflow keeps no positions.
fn position_of_entry(source: &str, entry: &str) -> (usize, usize) {
    let lines = source.lines().zip(1..);
    let is_key =
        |line: &str| line.starts_with("files") || line.contains("\"files\"") || line.contains("requirements");
    let mut from_key = lines.skip_while(|(line, _)| !is_key(line));
    let place = from_key.find_map(|(line, number)| {
        let starts_value = |&(at, _): &(usize, &str)| line[..at].ends_with([' ', '[', ',', '"', '\'', '/']);
        let (at, _) = line.match_indices(entry).find(starts_value)?;
        Some((number, line[..at].chars().count() + 1))
    });
    place.unwrap_or((0, 0))
}

fn render(file: &str, fault: &Fault, source_line: Option<&str>) -> String {
    let place = match fault.line {
        0 => format!("{}:", text::clean(file)),
        line => format!("{}:{line}:{}:", text::clean(file), fault.column),
    };
    let error = style("error:").red().bold().for_stderr();
    let mut shown = format!("{} {error} {}\n", style(place).bold().for_stderr(), text::clean(&fault.message));
    let margin = " ".repeat(fault.line.to_string().len());
    if let Some(line) = source_line {
        let at = fault.column.saturating_sub(1);
        let hidden = at.saturating_sub(CONTEXT);
        let mut rest = line.chars().skip(hidden);
        let before = text::clean(&rest.by_ref().take(at - hidden).collect::<String>());
        let after = text::clean(&rest.by_ref().take(CONTEXT).collect::<String>());
        let before = if hidden > 0 { format!("...{before}") } else { before };
        let more = if rest.next().is_some() { "..." } else { "" };
        let indent = " ".repeat(measure_text_width(&before));
        let caret = style("^").red().bold().for_stderr();
        shown += &format!(" {} | {before}{after}{more}\n {margin} | {indent}{caret}\n", fault.line);
    }
    if let Some(help) = &fault.help {
        shown += &format!(" {margin} {} {}\n", style("help:").cyan().bold().for_stderr(), text::clean(help));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &str, column: usize) -> String {
        let fault = Fault { line: 12, column, message: "wrong".into(), help: Some("fix it".into()) };
        console::strip_ansi_codes(&render("a.yaml", &fault, Some(line))).into_owned()
    }

    #[test]
    fn the_caret_stands_under_the_fault() {
        let expected = "a.yaml:12:5: error: wrong\n 12 | 销售: x\n    |       ^\n    help: fix it\n";
        assert_eq!(shown("销售: x", 5), expected);
    }

    #[test]
    fn a_long_line_is_shown_around_the_fault() {
        let shown = shown(&format!("{0}!{0}", "a".repeat(10_000)), 10_001);
        let lines: Vec<_> = shown.lines().collect();
        assert!(lines[1].len() < 3 * CONTEXT);
        assert_eq!(lines[1].find('!'), lines[2].find('^'));
    }

    #[test]
    fn an_entry_is_found_after_its_key() {
        assert_eq!(position_of_entry("name: data\nfiles:\n  - metadata\n  - data\n", "data"), (4, 5));
        assert_eq!(position_of_entry("{\"files\": [\"\\u0061\"]}", "a"), (0, 0));
    }
}
