//! Puts each workflow's file together, and checks it as `porpoise check` would.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::units::format_size;
use porpoise_schema::workflow::{self, MAX_SOURCE_BYTES};

use crate::branches::Branches;
use crate::catalog::{Catalog, drop_repeats};
use crate::entry::Entry;
use crate::export::{Ancestry, Export};
use crate::file::File;
use crate::mapping::Options;
use crate::outputs::Outputs;
use crate::report::{Error, Findings, Kind, LeftOut, Notes, Report};
use crate::task::{self, Converted, WorkflowFacts};
use crate::yaml::{Map, Yaml};
use crate::{passwords, schedule};

/// A check names up to 20 problems, so this many find 200 tasks that the format refuses.
const MAX_CHECKS: usize = 11;

/// The same exports and options always give the same bytes. A workflow that cannot be imported is in the report,
/// and is an error only if no other can be.
pub fn convert(exports: Vec<Export>, options: &Options) -> Result<(Vec<File>, Report), Error> {
    let mut left_out = Vec::new();
    let readable = exports.into_iter().filter_map(|export| export.0.map_err(|it| left_out.push(it)).ok());
    let mut readable = Vec::from_iter(readable);
    drop_repeats(&mut readable);
    let catalog = Catalog::new(&readable, options);
    let (mut files, mut findings) = (Vec::new(), Findings::default());
    for entry in &catalog.entries {
        match convert_one(entry, &catalog, &mut findings) {
            Ok(file) => files.push(file),
            Err(reason) => {
                let (place, workflow) = (entry.place.into(), entry.flow.name.clone());
                left_out.push(LeftOut { place, workflow, reason });
            }
        }
    }
    if files.is_empty() && !left_out.is_empty() {
        return Err(Error::of_all(&left_out));
    }
    Ok((files, Report { left_out, ..findings.finish() }))
}

/// The file, or why there can be none.
fn convert_one(entry: &Entry, catalog: &Catalog, findings: &mut Findings) -> Result<File, String> {
    if entry.params.is_exhausted {
        return Err("its parameters name each other too often".into());
    }
    let ancestry = &Ancestry::of(&entry.flow.tasks);
    let branches = &Branches::new(entry, ancestry);
    let facts = WorkflowFacts {
        catalog,
        entry,
        ancestry,
        branches,
        outputs: &Outputs::new(entry, ancestry, branches),
    };
    let (mut tasks, mut bytes) = (Vec::new(), 0);
    for position in 0..entry.flow.tasks.len() {
        tasks.push(task::convert(&facts, position));
        bytes += tasks[position].text.len();
        if bytes > MAX_SOURCE_BYTES {
            return Err(format!("a workflow file is limited to {}", format_size(MAX_SOURCE_BYTES as u64)));
        }
    }
    let mut reason = String::new();
    for _ in 0..MAX_CHECKS {
        let (mut text, notes) = head(entry, catalog, &tasks);
        let (mut line, mut first_lines) = (1 + text.matches('\n').count(), Vec::new());
        for (position, task) in tasks.iter().enumerate() {
            first_lines.push(line);
            let gap = if position > 0 { "\n" } else { "" };
            line += gap.len() + task.text.matches('\n').count();
            text.extend([gap, &task.text]);
        }
        let Err(problems) = workflow::parse(text.as_bytes()) else {
            findings.add(&entry.name, None, notes);
            let task_count = tasks.len().max(1);
            for (task, name) in tasks.into_iter().zip(&entry.task_names) {
                findings.add(&entry.name, Some(name), task.notes);
            }
            return Ok(File {
                file_name: entry.file_name.clone(),
                workflow: entry.name.clone(),
                task_count,
                text,
            });
        };
        let mut refused = BTreeMap::new();
        for problem in problems.0 {
            let position = first_lines.partition_point(|&first| first <= problem.line).checked_sub(1);
            reason.clone_from(&problem.message);
            refused.entry(position.ok_or_else(|| reason.clone())?).or_insert(problem.message);
        }
        for (position, reason) in refused {
            tasks[position] = task::stand_in(&facts, position, &reason);
        }
    }
    Err(reason)
}

/// All that comes before the first task.
fn head(entry: &Entry, catalog: &Catalog, tasks: &[Converted]) -> (String, Notes) {
    let (flow, mut notes) = (entry.flow, entry.params.notes.clone());
    flow.remarks.iter().for_each(|remark| notes.differs(remark));
    if entry.name != flow.name {
        notes.differs(format!("the workflow {:?} is called {:?} here", flow.name, entry.name));
    }
    let mut keys = Map::default().with("name", &entry.name);
    keys.describe(&flow.description);
    keys.put_any("timezone", if entry.zone.name == "UTC" { "" } else { &entry.zone.name });
    schedule::put(&mut keys, flow, &entry.zone, &mut notes);
    keys.put_any("priority", task::priority(&flow.schedule.priority, &mut notes));
    keys.put_any("group", task::group(&flow.schedule.group, catalog, &mut notes));
    put_run_rules(&mut keys, entry, &mut notes);
    let files = BTreeSet::from_iter(tasks.iter().flat_map(|task| &task.files));
    let (present, missing): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| (catalog.options.has_file)(path));
    keys.put_any("files", Yaml::list(present));
    if !missing.is_empty() {
        keys.comment("Put these beside this file, and name them under `files`:");
        missing.into_iter().for_each(|path| keys.comment(format!("- {path}")));
    }
    let mut text = String::new();
    keys.write(&mut text, 0);

    let mut params = Map::default();
    for param in entry.params.declared.values().filter(|param| !param.is_inlined) {
        if param.name != param.original.name {
            params.comment(format!("Was {}", param.original.name));
        }
        params.put(&param.name, param.default.data());
    }
    if !params.is_empty() {
        params.write_under("params", &mut text, 0);
    }
    passwords::in_params(&flow.globals, &mut notes);
    if tasks.iter().any(|task| task.sets_values) {
        text.push('\n');
        task::set_value_helper().write(&mut text, 0);
    }
    if entry.zone.is_guessed && (notes.reads_the_clock || tasks.iter().any(|task| task.notes.reads_the_clock))
    {
        let advice = "assumed for dates and schedules, since the export names no zone; give the servers' with --timezone";
        notes.supply(Kind::Timezone, &entry.zone.name, advice);
    }
    text.push_str("\ntasks:\n");
    if tasks.is_empty() {
        notes.differs("the workflow has no task, so it gets one that does nothing");
        text.push_str("  nothing:\n    noop: {}\n");
    }
    (text, notes)
}

/// What holds for a run as a whole.
fn put_run_rules(keys: &mut Map, entry: &Entry, notes: &mut Notes) {
    let flow = entry.flow;
    if flow.schedule.failure_strategy == "END" {
        keys.put("on_failure", "stop");
    }
    let when_full = |choice| Yaml::Map(Map::default().with("limit", Yaml::bare(1)).with("when_full", choice));
    match flow.execution_type.as_str() {
        "" | "PARALLEL" => {}
        "SERIAL_WAIT" => keys.put("concurrency", Yaml::bare(1)),
        "SERIAL_DISCARD" => keys.put("concurrency", when_full("skip")),
        "SERIAL_PRIORITY" => {
            keys.put("concurrency", when_full("replace"));
            notes.differs("a run that replaces another begins once that has stopped, not at once");
        }
        other => notes.differs(format!("the execution type {other} is unknown, so runs may overlap")),
    }
    if flow.timeout_minutes > 0 {
        keys.put("deadline", Yaml::minutes(flow.timeout_minutes));
        notes.supply(
            Kind::Alert,
            "late",
            format!("the workflow's timeout is its `deadline`; {}", alert_advice("late")),
        );
    }
    let warning = flow.schedule.warning_type.as_str();
    let warns_of = |event: &str| warning == "ALL" || warning.eq_ignore_ascii_case(event);
    if warns_of("success") {
        notes.supply(Kind::Alert, "success", "no alert rule is on success; add `handlers.success`");
    }
    if warns_of("failure") {
        notes.supply(
            Kind::Alert,
            "failure",
            format!("exports hold no alert groups; {}", alert_advice("failure")),
        );
    }
    if !matches!(flow.tenant.as_str(), "" | "default") {
        notes.differs(
            "tasks run in YARN's default queue, and not as the tenant unless their worker has --project-user for it",
        );
    }
}

fn alert_advice(event: &str) -> String {
    format!(
        "make a channel of each alert instance with `porpoise channel set NAME URL`, and then \
         `porpoise alert set NAME --on {event} --match GLOB --to CHANNEL`"
    )
}
