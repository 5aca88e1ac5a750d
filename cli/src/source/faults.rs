//! What is wrong with a workflow file, and how it is shown.

use std::{env, path::Path};

use console::{measure_text_width, style};
use porpoise_schema::{api, workflow};
use serde::Serialize;

use crate::terminal::{output, text};

/// How many characters of a source line are shown on each side of a fault.
const CONTEXT: usize = 70;

/// What is wrong with a file. A fault on line 0 is about the file as a whole.
#[derive(Serialize)]
pub struct Invalid {
    pub(super) file: String,
    pub(super) errors: Vec<Fault>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Fault {
    /// Set if it is in a file that this one includes or imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(flatten)]
    pub fault: api::Fault,
    #[serde(skip)]
    source_line: Option<String>,
}

impl Fault {
    pub fn new(fault: api::Fault, source: &[u8]) -> Self {
        let source = String::from_utf8_lossy(source);
        let mut lines = source.trim_start_matches('\u{feff}').lines();
        let source_line = fault.line.checked_sub(1).and_then(|index| lines.nth(index)).map(Into::into);
        Self { file: None, fault, source_line }
    }

    /// For a `source` that may hold included files. `folder` is that of the workflow's own.
    pub fn in_workflow(fault: api::Fault, source: &[u8], folder: &Path) -> Self {
        let mut own = Self::new(fault, source);
        if let Some((path, line)) = workflow::locate_included(source, own.fault.line) {
            let path = folder.join(path);
            (own.file, own.fault.line) = (Some(shown(&path.canonicalize().unwrap_or(path))), line);
        }
        own
    }
}

/// From the current folder, if it is below that.
pub(super) fn shown(path: &Path) -> String {
    path.strip_prefix(env::current_dir().unwrap_or_default()).unwrap_or(path).display().to_string()
}

impl Invalid {
    /// A fault of the file as a whole.
    pub(super) fn whole(file: &str, message: String, help: Option<String>) -> Self {
        let fault = Fault::new(api::Fault { line: 0, column: 0, message, help }, &[]);
        Self { file: file.to_owned(), errors: vec![fault] }
    }

    pub fn print(&self) {
        for Fault { file, fault, source_line } in &self.errors {
            output::note(render(file.as_ref().unwrap_or(&self.file), fault, source_line.as_deref()));
        }
    }
}

fn render(file: &str, fault: &api::Fault, source_line: Option<&str>) -> String {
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
        let fault = api::Fault { line: 12, column, message: "wrong".into(), help: Some("fix it".into()) };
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
}
