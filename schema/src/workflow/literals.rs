//! Checks of values that are used as they are written, and so hold no expression.

use std::time::Duration;

use super::syntax::{At, Place, Report, Text, TimeSpan};
use crate::expr::{self, Error};
use crate::name::{self, quote};
use crate::project;

pub(super) fn legal_name(text: &At<Text>, report: &mut Report) -> Option<String> {
    name::check(text)
        .map_err(|error| report.add(text.place, format!("bad name {}: {error}", quote(text)), None))
        .ok()
}

/// `NAME` or `PROJECT/NAME`.
pub(super) fn workflow_reference(text: &At<Text>, report: &mut Report) -> Option<String> {
    if expr::has_expression(text) {
        return literal_name("workflow", text, report);
    }
    project::check_reference(text)
        .map_err(|error| report.add(text.place, format!("bad name {}: {error}", quote(text)), None))
        .ok()
}

pub(super) fn literal_name(key: &str, text: &At<Text>, report: &mut Report) -> Option<String> {
    if expr::has_expression(text) {
        let help = format!("write the {key}'s name");
        return report.refuse(text.place, format!("`{key}` cannot hold an expression"), help);
    }
    legal_name(text, report)
}

pub(super) fn timeout(span: &At<TimeSpan>, report: &mut Report) -> Option<Duration> {
    if span.0.is_zero() {
        return report.refuse(span.place, "a `timeout` cannot be zero", "leave it out for no limit");
    }
    Some(span.0)
}

/// Whether a shell could use the text as the name of a variable.
pub(super) fn is_shell_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && text.len() <= name::MAX_BYTES
}

pub(super) const SHELL_NAME_HELP: &str =
    "use up to 200 ASCII letters, digits and `_`, and do not start with a digit";

pub(super) fn literal_key(key: &str, place: Place, report: &mut Report) {
    if expr::has_expression(key) {
        report.advise(place, "a key cannot hold an expression", "only values are expanded");
    }
}

/// A path beneath the task's folder, without its empty and `.` parts.
pub(super) fn inner_path(key: &str, path: &str) -> Result<String, Error> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.is_empty() || path.starts_with('/') || parts.contains(&"..") || path.contains(char::is_control) {
        return Err(Error(format!("{} in `{key}` is not a path inside the task's folder", quote(path))));
    }
    Ok(parts.join("/"))
}
