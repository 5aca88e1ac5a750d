//! Checks a task's `dependent`.

use super::bodies::required;
use super::literal_name;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::dependent::{DependentKeys, WindowForm};
use crate::workflow::read::At;
use crate::workflow::window::{TODAY, Unit};
use crate::workflow::{Dependent, MAX_PERIODS, Rule, Upstream, Window};

/// How many periods a window may be from its run.
const MAX_DISTANCE: u32 = 10_000;

pub(super) fn build(keys: &At<Box<DependentKeys>>, report: &mut Report) -> Dependent {
    let mut upstreams = Vec::new();
    let rule = rule(At { value: &keys.value, place: keys.place }, &mut upstreams, report);
    if upstreams.iter().map(|upstream| upstream.window.most_periods()).sum::<usize>() > MAX_PERIODS {
        let message = format!("a dependent is limited to {MAX_PERIODS} periods in all");
        report.advise(keys.place, message, "use longer periods, or several tasks");
    }
    Dependent { upstreams, rule: rule.unwrap_or(Rule::All(Vec::new())) }
}

fn rule(keys: At<&DependentKeys>, upstreams: &mut Vec<Upstream>, report: &mut Report) -> Option<Rule> {
    let is_one =
        keys.workflow.is_some() || keys.task.is_some() || keys.window.is_some() || keys.if_failed.is_some();
    let (combine, parts): (fn(_) -> _, _) = match (&keys.all, &keys.any) {
        (None, None) => {
            upstreams.push(upstream(&keys, report)?);
            return Some(Rule::One(upstreams.len() as u32 - 1));
        }
        (Some(parts), None) if !is_one => (Rule::All, parts),
        (None, Some(parts)) if !is_one => (Rule::Any, parts),
        _ => {
            let help = "move each `workflow`, with its settings, into one list";
            return report.refuse(keys.place, "`all` and `any` take no other key beside them", help);
        }
    };
    if parts.is_empty() {
        return report.refuse(parts.place, "the list is empty", "add one such as `{workflow: load-orders}`");
    }
    let parts =
        parts.iter().filter_map(|part| rule(At { value: &part.value, place: part.place }, upstreams, report));
    Some(combine(parts.collect()))
}

fn upstream(keys: &At<&DependentKeys>, report: &mut Report) -> Option<Upstream> {
    let workflow = required(keys.workflow.as_ref(), "workflow", keys.place, report)?;
    Some(Upstream {
        workflow: literal_name("workflow", workflow, report)?,
        task: keys.task.as_ref().and_then(|task| literal_name("task", task, report)).unwrap_or_default(),
        window: keys.window.as_ref().map_or(Some(TODAY), |form| window(form, report))?,
        if_failed: keys.if_failed.as_ref().map(|it| it.value).unwrap_or_default(),
    })
}

fn window(form: &At<WindowForm>, report: &mut Report) -> Option<Window> {
    let keys = match &form.value {
        WindowForm::Named(window) => return Some(*window),
        WindowForm::Full(keys) => keys,
    };
    let each = required(keys.each, "each", form.place, report)?;
    let (from, counted_from) = (keys.from.or(keys.to).unwrap_or(0), keys.counted_from.unwrap_or(each));
    let (message, help) = match keys.to.unwrap_or(from) {
        to if to < from => {
            ("`from` is after `to`".into(), "-1 is the period before the run's, and -2 is earlier")
        }
        to if from.unsigned_abs().max(to.unsigned_abs()) > MAX_DISTANCE => {
            (format!("a window reaches at most {MAX_DISTANCE} periods either way"), "use longer periods")
        }
        _ if counted_from < each || (each, counted_from) == (Unit::Week, Unit::Month) => {
            ("`counted_from` is not made up of such periods".into(), "count hours or days, or leave it out")
        }
        to => return Some(Window::counted(each, counted_from, from, to)),
    };
    report.refuse(form.place, message, help)
}
