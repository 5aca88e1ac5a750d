//! Whether a dependent is satisfied, given the periods that it still lacks.

use std::collections::BTreeSet;

use porpoise_schema::RunState;
use porpoise_schema::record::{Period, Run};
use porpoise_schema::workflow::{Body, Dependent, IfFailed, Occasion, Rule, Upstream};

use crate::plan::{Plan, RUN};
use crate::{error::Result, time::timestamp};

/// How many periods of one upstream a reason names.
const NAMED: usize = 7;

/// With the upstreams and periods that are the cause, in words.
pub(crate) enum Progress {
    Met,
    Open(String),
    Failed(String),
}

/// All its periods for a run of `time`, upstream by upstream.
pub(crate) fn periods(dependent: &Dependent, time: i64, zone: &str) -> Result<Vec<Period>, String> {
    let mut all = Vec::new();
    for (spec, upstream) in dependent.upstreams.iter().zip(0..) {
        let periods = spec.window.periods(timestamp(time), zone);
        for (start, end) in periods.map_err(|error| format!("its window is off the calendar: {error}"))? {
            let (start, end) = (start.as_microsecond(), end.as_microsecond());
            all.push(Period {
                number: all.len() as u32,
                upstream,
                start,
                end,
                failed: false,
                circular: false,
            });
        }
    }
    Ok(all)
}

/// The state of a run as dependents see it. A handler's child run may depend on the run, directly or through
/// others, so a run that may be waiting for one counts by its verdict.
pub(crate) fn published_state(plan: &Plan, run: &Run) -> RunState {
    let starts_run = |occasion| {
        plan.handler(occasion).is_some_and(|handler| matches!(plan.task(handler).body, Body::Workflow(_)))
    };
    let awaits_child = match run.verdict.map(|_| run.verdict()) {
        None => false,
        Some(_) if run.late && starts_run(Occasion::Late) => true,
        Some(RunState::Succeeded) => starts_run(Occasion::Success),
        Some(RunState::Failed) => starts_run(Occasion::Failure),
        Some(_) => false,
    };
    if awaits_child { run.verdict() } else { run.state() }
}

/// Whether a run cannot have the success that `upstream` names until its `task` has ended.
pub(crate) fn blocks(plan: &Plan, task: u32, upstream: &Upstream) -> bool {
    if plan.is_handler(task) {
        return false;
    } else if upstream.task.is_empty() {
        return true;
    }
    let Ok(named) = plan.find(&upstream.task) else { return false };
    let (mut open, mut seen) = (vec![plan.item(task).map_or(task, |(owner, _)| owner)], BTreeSet::new());
    while let Some(task) = open.pop() {
        if task != RUN && seen.insert(task) {
            open.extend(plan.graph.successors(task));
        }
    }
    seen.contains(&named)
}

pub(crate) fn is_fatal(dependent: &Dependent, period: &Period) -> bool {
    period.circular
        || period.failed && dependent.upstreams[period.upstream as usize].if_failed == IfFailed::Fail
}

/// `missing` is in the order of [`periods`].
pub(crate) fn progress(dependent: &Dependent, missing: &[Period], zone: &str) -> Progress {
    Evaluation { dependent, missing, zone }.rule(&dependent.rule, false)
}

struct Evaluation<'a> {
    dependent: &'a Dependent,
    missing: &'a [Period],
    zone: &'a str,
}

impl Evaluation<'_> {
    fn rule(&self, rule: &Rule, is_nested: bool) -> Progress {
        let (parts, needs_all) = match rule {
            Rule::One(upstream) => return self.upstream(*upstream),
            Rule::All(parts) => (parts, true),
            Rule::Any(parts) => (parts, false),
        };
        let (mut open, mut failed) = (Vec::new(), Vec::new());
        for part in parts {
            match self.rule(part, true) {
                Progress::Met if needs_all => {}
                Progress::Met => return Progress::Met,
                Progress::Open(what) => open.push(what),
                Progress::Failed(what) => failed.push(what),
            }
        }
        let list = |parts: Vec<String>, word| match parts.join(word) {
            all if is_nested && parts.len() > 1 => format!("[{all}]"),
            all => all,
        };
        match (open.is_empty(), failed.is_empty()) {
            (true, true) => Progress::Met,
            (nothing_open, false) if needs_all || nothing_open => Progress::Failed(list(failed, " or ")),
            _ => Progress::Open(list(open, if needs_all { " and " } else { " or " })),
        }
    }

    fn upstream(&self, index: u32) -> Progress {
        let spec = &self.dependent.upstreams[index as usize];
        let from = |upstream| self.missing.partition_point(|period| period.upstream < upstream);
        let missing = &self.missing[from(index)..from(index + 1)];
        let fatal = Vec::from_iter(missing.iter().filter(|period| is_fatal(self.dependent, period)).copied());
        let words = |periods: &[Period], note| {
            let name = |it: &Period| {
                spec.window.each.name(timestamp(it.start), self.zone) + if it.failed { note } else { "" }
            };
            let mut names = Vec::from_iter(periods.iter().take(NAMED).map(name));
            names.extend((periods.len() > NAMED).then(|| format!("and {} more", periods.len() - NAMED)));
            let task = if spec.task.is_empty() { String::new() } else { format!("task {} of ", spec.task) };
            format!("{task}{} ({})", spec.workflow, names.join(", "))
        };
        match (missing.is_empty(), fatal.is_empty()) {
            (true, _) => Progress::Met,
            (false, true) => Progress::Open(words(missing, " after a failure")),
            (false, false) => Progress::Failed(words(&fatal, "")),
        }
    }
}
