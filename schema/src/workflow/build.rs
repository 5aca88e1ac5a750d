//! Turns the keys of a file into a workflow, checking all that no single key can show.

mod bodies;
mod dependent;
mod expressions;
mod for_each;
mod http;
mod params;
mod process;
mod runs;
mod schedule;
mod sql;
mod tasks;
mod webhook;

use std::time::Duration;

use super::diagnostic::Report;
use super::file::WorkflowKeys;
use super::node::{Content, Node};
use super::read::{At, Read, Span, Text};
use super::{DEFAULT_GROUP, Workflow};
use crate::expr;
use crate::name::{self, quote};

/// What this returns is sound only if the report is still clean.
pub(super) fn workflow(root: &Node, report: &mut Report) -> Option<Workflow> {
    let keys = WorkflowKeys::read(root, report)?;
    // A key that was misspelled or refused has been reported, and is not missing as well.
    if report.is_clean() {
        if keys.name.is_none() {
            report.advise(root.place, "the workflow has no `name`", "add one, as in `name: nightly-sales`");
        }
        if keys.tasks.as_ref().is_none_or(|tasks| tasks.0.is_empty()) {
            report.advise(
                root.place,
                "the workflow has no `tasks`",
                "add one, as in `tasks: {hello: {shell: echo hello}}`",
            );
        }
    }
    let name = keys.name.and_then(|name| legal_name(&name, report));
    let timezone = keys.timezone.and_then(|zone| timezone(&zone, report)).unwrap_or_else(|| "UTC".to_owned());
    let files = keys.files.iter().flatten().filter_map(|path| relative_path(path, report)).collect();
    let timeout = keys.timeout.and_then(|span| timeout(&span, report));
    let group = keys.group.and_then(|name| literal_name("group", &name, report));
    let group = group.unwrap_or_else(|| DEFAULT_GROUP.to_owned());
    let deadline = keys.deadline.and_then(|text| runs::deadline(&text, report));
    let handlers = keys.handlers.unwrap_or_default();
    if let Some(late) = handlers.late.as_ref().filter(|_| deadline.is_none() && report.is_clean()) {
        report.advise(late.place, "no run can be late without a `deadline`", "add one to the workflow");
    }

    let declared = keys.params.map_or_else(Vec::new, |params| params.0);
    let param_names: Vec<_> = declared.iter().map(|(name, _)| name.value.clone()).collect();
    let params = params::build(declared, &param_names, report)?;
    let schedule = keys.schedule.and_then(|form| schedule::build(&form, &timezone, &params, report));
    let webhook = keys.webhook.and_then(|keys| webhook::build(&keys, &params, report));
    let concurrency = keys.concurrency.and_then(|form| runs::concurrency(&form, &param_names, report));
    let (tasks, handlers) =
        tasks::build(&keys.tasks?.0, handlers, keys.defaults.as_ref(), &group, &param_names, report)?;
    Some(Workflow {
        name: name?,
        description: keys.description.and_then(|prose| prose.to_text()),
        priority: keys.priority.unwrap_or_default(),
        timezone,
        schedule,
        webhook,
        files,
        on_failure: keys.on_failure.unwrap_or_default(),
        timeout,
        concurrency,
        deadline,
        params,
        tasks,
        handlers,
    })
}

fn legal_name(text: &At<Text>, report: &mut Report) -> Option<String> {
    name::check(text)
        .map_err(|error| report.add(text.place, format!("bad name {}: {error}", quote(text)), None))
        .ok()
}

fn literal_name(key: &str, text: &At<Text>, report: &mut Report) -> Option<String> {
    if expr::has_expression(text) {
        let help = format!("write the {key}'s name");
        return report.refuse(text.place, format!("`{key}` cannot hold an expression"), help);
    }
    legal_name(text, report)
}

fn timezone(text: &At<Text>, report: &mut Report) -> Option<String> {
    match expr::zone(text) {
        Some(zone) => Some(zone.iana_name().unwrap_or(text).to_owned()),
        None => report.refuse(
            text.place,
            format!("unknown time zone {}", quote(text)),
            "use an IANA name, such as Europe/Berlin or UTC",
        ),
    }
}

fn timeout(span: &At<Span>, report: &mut Report) -> Option<Duration> {
    if span.0.is_zero() {
        return report.refuse(span.place, "a `timeout` cannot be zero", "leave it out for no limit");
    }
    Some(span.0)
}

fn relative_path(path: &At<Text>, report: &mut Report) -> Option<String> {
    let help = if path.is_empty() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
        "name a file or folder beside or below the workflow file, without `..`"
    } else if path.contains(|c: char| c == '\\' || c.is_control()) {
        "separate its parts with `/`, and use no control characters"
    } else if expr::has_expression(path) {
        "files are uploaded before any run, so a path cannot hold an expression"
    } else {
        return Some(path.to_string());
    };
    report.refuse(path.place, format!("bad path {} in `files`", quote(path)), help)
}

/// Whether a shell could use the text as the name of a variable.
fn is_shell_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && text.len() <= name::MAX_BYTES
}

const SHELL_NAME_HELP: &str = "use up to 200 ASCII letters, digits and `_`, and do not start with a digit";

/// The keys of a mapping as they were written, whether or not their values were accepted.
fn written_keys(node: &Node) -> &[super::node::Entry] {
    match &node.content {
        Content::Mapping(entries) => entries,
        _ => &[],
    }
}
