//! The paths in `files` and `include`, which are relative to the file that names them.

use super::syntax::{At, Report, Text};
use crate::expr;
use crate::name::quote;

pub(super) fn check(key: &str, path: &At<Text>, report: &mut Report) -> Option<String> {
    let climbs_later =
        path.split('/').skip_while(|part| matches!(*part, ".." | ".")).any(|part| part == "..");
    let help = if path.is_empty() || path.starts_with('/') {
        "give a path that is relative to this file"
    } else if climbs_later || path.split('/').any(|part| part == "..") && placed(path).is_empty() {
        "write `..` only at its start, and name a file or folder after that"
    } else if path.contains(|c: char| c == '\\' || c.is_control()) {
        "separate its parts with `/`, and use no control characters"
    } else if expr::has_expression(path) {
        "files are read before any run, so a path cannot hold an expression"
    } else {
        return Some(path.to_string());
    };
    report.refuse(path.place, format!("bad path {} in `{key}`", quote(path)), help)
}

/// Where an attempt finds an entry of `files`: `../lib` is `lib`.
pub fn placed(entry: &str) -> String {
    Vec::from_iter(entry.split('/').filter(|part| !matches!(*part, "" | "." | ".."))).join("/")
}

/// What `path` leads to from beside `file`, in its shortest spelling.
pub(super) fn beside(file: &str, path: &str) -> String {
    let mut parts = Vec::from_iter(file.split('/'));
    parts.pop();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}
