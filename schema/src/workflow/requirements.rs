//! A task's `requirements`: the packages that its Python must have.

use porpoise_proto as proto;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::literals::inner_path;
use super::syntax::{At, Content, Node, Read, Report, Text};
use crate::expr::has_expression;
use crate::name::quote;
use crate::units::format_size;

/// The size of the lines that one task lists.
pub const MAX_REQUIREMENTS_BYTES: usize = 64 << 10;

/// What a comparison of versions starts with.
const COMPARISONS: [char; 5] = ['<', '>', '=', '!', '~'];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirements {
    /// Each is a line of a requirements file. There is at least one.
    Lines(Vec<String>),
    /// The path of a requirements file among the workflow's files.
    File(String),
}

impl Requirements {
    pub fn file(&self) -> Option<&str> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub fn to_message(&self) -> proto::Requirements {
        match self {
            Self::Lines(lines) => proto::Requirements { lines: lines.clone(), file: String::new() },
            Self::File(path) => proto::Requirements { lines: Vec::new(), file: path.clone() },
        }
    }

    pub(super) fn texts(&self) -> &[String] {
        match self {
            Self::Lines(lines) => lines,
            Self::File(path) => std::slice::from_ref(path),
        }
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum RequirementsForm {
    /// Lines as in a requirements file, such as `pandas==2.2.3`.
    Lines(Vec<At<Text>>),
    /// The path of a requirements file, relative to this file.
    File(At<Text>),
}

impl Read for RequirementsForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Null | Content::List(_) => Read::read(node, report).map(Self::Lines),
            Content::Plain(_) | Content::Quoted(_) => Read::read(node, report).map(Self::File),
            Content::Mapping(_) => {
                let message = "expected a list or the path of a file, found a mapping";
                report.refuse(node.place, message, "write a list such as [pandas==2.2.3]")
            }
        }
    }
}

/// An empty list gives none, which is how a task sets the default aside.
pub(super) fn check(form: &At<RequirementsForm>, report: &mut Report) -> Option<Requirements> {
    match &form.value {
        RequirementsForm::File(path) => check_path(literal(path, report)?, report).map(Requirements::File),
        RequirementsForm::Lines(lines) => {
            if lines.iter().map(|line| line.len() + 1).sum::<usize>() > MAX_REQUIREMENTS_BYTES {
                let limit = format_size(MAX_REQUIREMENTS_BYTES as u64);
                let message = format!("a list of `requirements` is limited to {limit}");
                return report.refuse(form.place, message, "put them in a file, and give its path");
            }
            let lines = lines.iter().filter_map(|line| check_line(literal(line, report)?, report));
            Some(Vec::from_iter(lines)).filter(|lines| !lines.is_empty()).map(Requirements::Lines)
        }
    }
}

fn literal<'a>(text: &'a At<Text>, report: &mut Report) -> Option<&'a At<Text>> {
    if has_expression(text) {
        let help = "they are installed once for all runs, so write them out";
        return report.refuse(text.place, "`requirements` cannot hold an expression", help);
    }
    Some(text)
}

fn check_line(text: &At<Text>, report: &mut Report) -> Option<String> {
    let line = text.trim();
    let help = if line.is_empty() {
        "remove it"
    } else if line.contains(char::is_control) {
        "give each requirement an entry of its own in the list"
    } else if line.starts_with(COMPARISONS) {
        r#"put a requirement that holds a comma in quotes, as in ["pandas>=2,<3"]"#
    } else if line.ends_with(".txt") && !line.contains([' ', '#', '=']) && !line.starts_with('-') {
        "name a requirements file without a list, as in `requirements: requirements.txt`"
    } else {
        return Some(line.to_owned());
    };
    report.refuse(text.place, format!("{} is not a requirement", quote(line)), help)
}

fn check_path(text: &At<Text>, report: &mut Report) -> Option<String> {
    let help = match inner_path("requirements", text) {
        _ if text.contains(COMPARISONS) || text.contains('\n') => {
            "write packages as a list, as in [pandas==2.2.3]"
        }
        _ if text.contains('\\') => "separate its parts with `/`",
        Ok(path) if path.ends_with(".toml") || path.ends_with("uv.lock") || path.ends_with("poetry.lock") => {
            "export it in the format of requirements.txt"
        }
        Ok(path) => return Some(path),
        Err(_) => "name a file beside or below the workflow file, without `..`",
    };
    report.refuse(text.place, format!("{} is not the path of a requirements file", quote(text)), help)
}
