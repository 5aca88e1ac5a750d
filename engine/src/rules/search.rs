//! What runs are found by, and whether one is what was asked for.

use std::{collections::BTreeSet, str::FromStr};

use jiff::{Timestamp, civil};
use porpoise_schema::keys::Term;
use porpoise_schema::{Project, RunId, RunState, api, expr, name, record::Run, workflow::Workflow};
use serde_json::{Map, Value};

use crate::time::timestamp;

/// The most days of logical time in one search.
const MAX_DAYS: usize = 366;
/// Most runs have this trigger, so it is not worth a term.
const USUAL_TRIGGER: &str = "manual";

/// A run must fit every part that is given. Texts are [normalised](name::normalize).
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// Its plain name.
    pub workflow: Option<String>,
    /// A part of that, in lower case.
    pub name: Option<String>,
    pub state: Option<RunState>,
    pub failing: bool,
    /// It is under way, and past its deadline.
    pub late: bool,
    /// It was started at `since` or later, and before `until`.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub time: Option<LogicalTime>,
    /// Each value is a string itself, or any other as JSON.
    pub params: Vec<(String, String)>,
    pub tags: Vec<String>,
    pub trigger: Option<String>,
}

/// To the second. All but an instant are on the clock of each run's workflow.
#[derive(Clone, Debug, PartialEq)]
pub enum LogicalTime {
    Instant(Timestamp),
    Clock(civil::DateTime),
    /// Ascending, and at least one.
    Days(Vec<civil::Date>),
}

impl FromStr for LogicalTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day =
            |text: &str| text.parse::<civil::Date>().ok().filter(|_| !text.contains(['T', 't', ' ', '[']));
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        if let Some((first, last)) = day(first).zip(day(last)) {
            let days = std::iter::successors(Some(first), |day| day.tomorrow().ok());
            let days = Vec::from_iter(days.take_while(|&day| day <= last).take(MAX_DAYS + 1));
            let fits = (1..=MAX_DAYS).contains(&days.len());
            return fits.then_some(Self::Days(days)).ok_or(format!("a range has from 1 to {MAX_DAYS} days"));
        }
        // jiff would drop a bracketed zone from a time on a clock without a word.
        let clock = || text.parse().ok().filter(|_| !text.contains('[')).map(Self::Clock);
        let expected =
            "expected 2026-03-01, 2026-03-01..2026-03-07, 2026-03-01T02:00 or 2026-03-01T02:00:00Z";
        text.parse().ok().map(Self::Instant).or_else(clock).ok_or(expected.into())
    }
}

fn on_clock(time: Timestamp, workflow: &Workflow) -> civil::DateTime {
    expr::zone(&workflow.timezone).unwrap_or(jiff::tz::TimeZone::UTC).to_datetime(time)
}

/// One spelling for JSON that means the same, such as `[2.0, 3]` and `[2,3]`.
fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(canonical)).join(",")),
        Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, it)| format!("{}:{}", canonical(&key.as_str().into()), canonical(it)));
            format!("{{{}}}", Vec::from_iter(BTreeSet::from_iter(entries)).join(","))
        }
        other => name::normalize(&other.to_string()),
    }
}

/// A search does not know a param's type, so a string that reads as JSON shares its term with that value.
fn as_json(text: &str) -> String {
    serde_json::from_str(text).map_or_else(|_| name::normalize(text), |value| canonical(&value))
}

fn has_value(param: &Value, text: &str) -> bool {
    param.as_str().map_or_else(|| canonical(param) == as_json(text), |own| name::normalize(own) == text)
}

/// What the id of a run tells has no term, so a plain run in UTC has none at all. `params` are as people see them.
pub(crate) fn terms(run: &Run, workflow: &Workflow, params: &Map<String, Value>) -> Vec<Term> {
    let (project, time) = (&run.project(), timestamp(run.time));
    let mut terms =
        Vec::from_iter(params.iter().map(|(name, it)| {
            Term::param(project, name, &it.as_str().map_or_else(|| canonical(it), as_json))
        }));
    terms.extend(workflow.tags.iter().map(|tag| Term::tag(project, tag)));
    terms.extend((run.trigger != USUAL_TRIGGER).then(|| Term::trigger(project, &run.trigger)));
    if run.is_dated() || workflow.timezone != "UTC" {
        terms.push(Term::day(project, on_clock(time, workflow).date()));
    }
    terms.extend(run.is_dated().then(|| Term::second(project, time.as_second())));
    terms
}

/// The ids of the runs that were made from `since` until `until`.
fn ids(since: Option<Timestamp>, until: Option<Timestamp>) -> std::ops::Range<RunId> {
    let at =
        |time: Timestamp, more: i64| RunId::first_at((time.as_millisecond() + more).max(0).unsigned_abs());
    since.map_or(RunId([0; 16]), |it| at(it, 0))..until.map_or(RunId([0xff; 16]), |it| at(it, 1))
}

impl RunFilter {
    pub(crate) fn ids(&self) -> std::ops::Range<RunId> {
        ids(self.since, self.until)
    }

    pub(crate) fn states(&self) -> Vec<RunState> {
        let fits = |state: &RunState| {
            self.state.is_none_or(|it| it == *state) && !((self.failing || self.late) && state.has_ended())
        };
        RunState::ALL.iter().copied().filter(fits).collect()
    }

    /// A run that fits has all of these.
    pub(crate) fn terms(&self, project: &Project) -> Vec<Term> {
        let params = self.params.iter().map(|(name, text)| Term::param(project, name, &as_json(text)));
        let trigger =
            self.trigger.iter().filter(|it| *it != USUAL_TRIGGER).map(|it| Term::trigger(project, it));
        params.chain(self.tags.iter().map(|tag| Term::tag(project, tag))).chain(trigger).collect()
    }

    /// A run that fits its logical time has one of these terms, or one of these ids.
    pub(crate) fn times(&self, project: &Project) -> Option<(Vec<Term>, std::ops::Range<RunId>)> {
        let in_utc = |time| jiff::tz::TimeZone::UTC.to_timestamp(time).ok();
        let second = |time: Timestamp| {
            let at = |more: i64| Timestamp::from_second(time.as_second() + more).ok();
            ids(at(0), at(1))
        };
        Some(match self.time.as_ref()? {
            LogicalTime::Instant(time) => (vec![Term::second(project, time.as_second())], second(*time)),
            LogicalTime::Clock(time) => {
                (vec![Term::day(project, time.date())], second(in_utc(*time).unwrap_or(Timestamp::MAX)))
            }
            LogicalTime::Days(days) => {
                let (first, last) = (days.first()?, days.last()?);
                let span = ids(in_utc(first.at(0, 0, 0, 0)), in_utc(last.at(23, 59, 59, 999_999_999)));
                (days.iter().map(|&day| Term::day(project, day)).collect(), span)
            }
        })
    }

    /// Whether [`Self::fits`] looks at the workflow.
    pub(crate) fn needs_workflow(&self) -> bool {
        !self.tags.is_empty() || matches!(self.time, Some(LogicalTime::Clock(_) | LogicalTime::Days(_)))
    }

    pub(crate) fn fits_name(&self, workflow: &str) -> bool {
        self.workflow.as_ref().is_none_or(|it| it == workflow)
            && self.name.as_ref().is_none_or(|part| workflow.to_lowercase().contains(part))
    }

    /// `workflow` is the run's own version.
    pub(crate) fn fits(&self, run: &api::Run, workflow: Option<&Workflow>) -> bool {
        let clock = || workflow.map(|it| on_clock(run.time, it));
        let fits_time = |time: &LogicalTime| match time {
            LogicalTime::Instant(time) => time.as_second() == run.time.as_second(),
            LogicalTime::Clock(time) => clock().is_some_and(|it| {
                it.duration_since(*time).abs().as_secs() == 0 && it.second() == time.second()
            }),
            LogicalTime::Days(days) => clock().is_some_and(|it| days.binary_search(&it.date()).is_ok()),
        };
        // A damaged run may have lost its name, and is still listed under its workflow.
        (run.workflow.is_empty() && self.name.is_none() || self.fits_name(&run.workflow))
            // The parts of a run are listed only when they are asked for.
            && (!porpoise_schema::name::is_of_part(&run.workflow) || self.workflow.is_some() || self.trigger.is_some())
            && self.state.is_none_or(|state| state == run.state)
            && (!self.failing || run.failing)
            && (!self.late || run.late && !run.state.has_ended())
            && self.since.is_none_or(|since| run.created_at >= since)
            && self.until.is_none_or(|until| run.created_at < until)
            && self.trigger.as_ref().is_none_or(|trigger| *trigger == run.trigger)
            && self.time.as_ref().is_none_or(fits_time)
            && self
                .params
                .iter()
                .all(|(name, text)| run.params.get(name).is_some_and(|it| has_value(it, text)))
            && self.tags.iter().all(|tag| workflow.is_some_and(|it| it.tags.contains(tag)))
    }
}

/// Each list has the newest ids, up to `size`, of an index that holds all the runs that fit. Gives the one that gets furthest
/// back, or with the fewest to the very end.
pub(crate) fn sparsest(lists: Vec<Vec<RunId>>, size: usize) -> Vec<RunId> {
    lists.into_iter().min_by_key(|ids| (ids.get(size - 1).copied(), ids.len())).unwrap_or_default()
}
