//! A workflow's `schedule`.

use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use super::param::Param;
use super::syntax::{At, Report, Text, choices, form, keys};
use crate::cron::{Cron, Dialect, Missed};
use crate::expr;
use crate::name::quote;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// As it was written.
    pub text: String,
    pub dialect: Dialect,
    cron: Cron,
    pub timezone: String,
    pub missed: Missed,
    pub enabled: bool,
    /// The first and the last moment at which it may fire.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

/// An instant, or a time on the clock of `timezone`. A date alone is taken at `time_of_day`.
pub fn read_moment(text: &str, time_of_day: civil::Time, timezone: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        // jiff would drop a bracketed zone without a word.
        let time: civil::DateTime = text.parse().ok().filter(|_| !text.contains('['))?;
        let time = if text.contains(['T', 't', ' ']) { time } else { time.date().to_datetime(time_of_day) };
        expr::zone(timezone)?.to_timestamp(time).ok()
    })
}

impl Schedule {
    /// One that is on, with no `start` or `end`.
    pub fn new(text: &str, dialect: Dialect, timezone: &str) -> Result<Self, String> {
        Ok(Self {
            text: text.trim().into(),
            dialect,
            cron: Cron::parse(text, dialect).map_err(|why| format!("bad cron {}: {why}", quote(text)))?,
            timezone: timezone.into(),
            missed: Missed::default(),
            enabled: true,
            start: None,
            end: None,
        })
    }

    /// Its instants that are later than `after`, whether or not it is enabled.
    pub fn after(&self, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        let zone = expr::zone(&self.timezone);
        let before_start =
            self.start.and_then(|start| start.checked_sub(jiff::SignedDuration::from_nanos(1)).ok());
        let mut last = Some(before_start.map_or(after, |before| before.max(after)));
        std::iter::from_fn(move || {
            last =
                self.cron.next(last?, zone.as_ref()?).filter(|&next| self.end.is_none_or(|end| next <= end));
            last
        })
    }
}

keys! {
    /// Starts a run at each instant of a cron expression, in the workflow's time zone.
    #[schemars(rename = "Schedule", extend("required" = ["cron"]))]
    ScheduleKeys {
        /// Such as "0 2 * * *".
        cron: At<Text>,
        /// The default is unix.
        dialect: Dialect,
        /// The default is latest.
        missed: Missed,
        /// If false, it starts no runs.
        enabled: bool,
        /// The first date or time at which it may fire.
        start: At<Text>,
        /// The last. A date includes its whole day.
        end: At<Text>,
    }
}

form!(ScheduleForm { Full(ScheduleKeys), Cron(At<Text>) });
choices!(Dialect: "unix" => Unix, "quartz" => Quartz);
choices!(Missed: "skip" => Skip, "latest" => Latest, "all" => All);

pub(super) fn check(
    form: &At<ScheduleForm>,
    timezone: &str,
    params: &[Param],
    report: &mut Report,
) -> Option<Schedule> {
    let (text, keys) = match &form.value {
        ScheduleForm::Cron(text) => (text, &Default::default()),
        ScheduleForm::Full(keys) => (report.required(keys.cron.as_ref(), "cron", form.place)?, keys),
    };
    if let Some(param) = params.iter().find(|param| param.required) {
        let message = format!("a scheduled run has no value for the required param {}", quote(&param.name));
        report.advise(form.place, message, "give it a `default` in place of `required`");
    }
    let plain = Schedule::new(text, keys.dialect.unwrap_or_default(), timezone)
        .map_err(|why| report.add(text.place, why, None));
    let start = keys.start.as_ref().and_then(|text| moment(text, civil::Time::MIN, timezone, report));
    let end = keys.end.as_ref().and_then(|text| moment(text, civil::time(23, 59, 59, 0), timezone, report));
    let schedule = Schedule {
        missed: keys.missed.unwrap_or_default(),
        enabled: keys.enabled.unwrap_or(true),
        start,
        end,
        ..plain.ok()?
    };
    if report.is_clean() && schedule.after(Timestamp::UNIX_EPOCH).next().is_none() {
        report.advise(form.place, "the schedule never fires between its `start` and its `end`", "widen them");
    }
    Some(schedule)
}

fn moment(
    text: &At<Text>,
    time_of_day: civil::Time,
    timezone: &str,
    report: &mut Report,
) -> Option<Timestamp> {
    read_moment(text, time_of_day, timezone).or_else(|| {
        let help = "write one such as 2030-01-31, 2030-01-31T08:00 or 2030-01-31T08:00:00Z";
        report.refuse(text.place, format!("{} is not a date or a time", quote(text)), help)
    })
}
