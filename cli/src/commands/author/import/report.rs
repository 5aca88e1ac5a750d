//! Prints what an import made, and what is left to the user.

use std::path::Path;

use console::style;
use porpoise_importer::{File, Finding, Place, Report};
use serde_json::json;

use super::Change;
use crate::error::Result;
use crate::terminal::{output, text};

/// `--json` has them all.
const PLACES_SHOWN: usize = 8;

pub(super) fn print(
    folder: &Path,
    files: &[(&File, Change)],
    report: &Report,
    is_written: bool,
    json: bool,
) -> Result<()> {
    let path = |file: &File| folder.join(&file.file_name).display().to_string();
    if json {
        let workflows = files.iter().map(|(file, change)| {
            json!({"name": file.workflow, "file": path(file), "task_count": file.task_count, "change": change})
        });
        let Report { left_out, supply, unsupported, differences, passwords } = report;
        return output::json(&json!({
            "written": is_written, "workflows": Vec::from_iter(workflows), "left_out": left_out, "supply": supply,
            "unsupported": unsupported, "differences": differences, "passwords": passwords,
        }));
    }
    let rows = files.iter().map(|(file, change)| {
        let change = match (change, is_written) {
            (Change::Same, _) => "unchanged",
            (Change::New, true) => "written",
            (Change::New, false) => "not written",
            (Change::Differs, true) => "overwritten",
            (Change::Differs, false) => "differs",
        };
        [text::clean(&path(file)), text::count(file.task_count, "task"), change.into()]
    });
    output::line(output::columns(&Vec::from_iter(rows)))?;

    let needs = report.supply.iter().map(|need| {
        let kind = format!("{:?}", need.kind).to_lowercase();
        (format!("{kind} {}: {}", need.name, need.advice), &need.places[..])
    });
    heading("Left out", report.left_out.len())?;
    for workflow in &report.left_out {
        output::line(format_args!("- {}", text::clean(&workflow.to_string())))?;
    }
    // Each of these needs an edit of its own.
    section("Not carried over; these tasks fail if they run", findings(&report.unsupported), usize::MAX)?;
    section("To supply", needs.collect(), PLACES_SHOWN)?;
    section("Differences", findings(&report.differences), PLACES_SHOWN)?;
    section("These seem to hold a password; move it to a secret", findings(&report.passwords), usize::MAX)
}

fn findings(findings: &[Finding]) -> Vec<(String, &[Place])> {
    findings.iter().map(|finding| (finding.message.clone(), &finding.places[..])).collect()
}

fn heading(title: &str, items: usize) -> Result<()> {
    if items == 0 { Ok(()) } else { output::line(format_args!("\n{}", style(title).bold())) }
}

fn section(title: &str, items: Vec<(String, &[Place])>, shown: usize) -> Result<()> {
    heading(title, items.len())?;
    for (message, places) in items {
        let name = |Place { workflow, task }: &Place| {
            task.as_ref().map_or(workflow.clone(), |task| format!("{workflow}/{task}"))
        };
        let names = text::clean(&text::first_of(places.iter().map(name), shown));
        output::line(format_args!("- {}\n    {}", text::clean(&message), style(names).dim()))?;
    }
    Ok(())
}
