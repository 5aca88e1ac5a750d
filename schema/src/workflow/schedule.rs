//! A workflow's `schedule`.

use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use super::is_default;
use super::literals::literal_name;
use super::param::Param;
use super::syntax::{At, OneOrMany, Report, Text, choices, form, keys};
use crate::calendar::Calendar;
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
    /// It fires only on the business days of this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calendar: Option<String>,
    /// And only on these of each month's, counted from 1 or from -1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub business_days: Vec<i32>,
    /// What `calendar` names, [once it is known](Self::on).
    #[serde(skip)]
    days: Option<Calendar>,
}

/// A schedule that passes over this many days in a row counts as ended.
const MAX_DAYS_PASSED: usize = 4000;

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
            calendar: None,
            business_days: Vec::new(),
            days: None,
        })
    }

    /// With the calendar that it names.
    pub fn on(&self, calendar: Calendar) -> Self {
        Self { days: Some(calendar), ..self.clone() }
    }

    /// Why an instant can get no run: its calendar does not cover it.
    pub fn fault(&self, instant: Timestamp) -> Option<String> {
        self.days.as_ref()?.check(expr::zone(&self.timezone)?.to_datetime(instant).date()).err()
    }

    fn fires_on(&self, date: civil::Date) -> bool {
        let calendar = match &self.days {
            Some(calendar) => calendar,
            None if self.calendar.is_some() || self.business_days.is_empty() => return true,
            None => &Calendar::weekdays(),
        };
        let is_nth = |&nth: &i32| calendar.business_day(date, nth.into()) == Ok(Some(date));
        let is_chosen = || self.business_days.is_empty() || self.business_days.iter().any(is_nth);
        calendar.is_business_day(date).map_or(true, |is_open| is_open && is_chosen())
    }

    /// Its instants that are later than `after`, whether or not it is enabled. They include those that have a
    /// [`fault`](Self::fault), and all of its expression's while it is not [`on`](Self::on) the calendar that it names.
    pub fn after(&self, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        let zone = expr::zone(&self.timezone);
        let just_before = |moment: Timestamp| moment.checked_sub(jiff::SignedDuration::from_nanos(1)).ok();
        let mut last = Some(self.start.and_then(just_before).map_or(after, |before| before.max(after)));
        std::iter::from_fn(move || {
            let (zone, mut from) = (zone.as_ref()?, last.take()?);
            for _ in 0..MAX_DAYS_PASSED {
                let next =
                    self.cron.next(from, zone).filter(|&next| self.end.is_none_or(|end| next <= end))?;
                let date = zone.to_datetime(next).date();
                if self.fires_on(date) {
                    last = Some(next);
                    break;
                }
                from = just_before(zone.to_timestamp(date.tomorrow().ok()?.into()).ok()?)?.max(next);
            }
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
        /// It fires only on the business days of this calendar.
        calendar: At<Text>,
        /// It fires only on these business days of each month: 1 is the first, and -1 the last. Without a `calendar` they are Monday to Friday.
        business_day: OneOrMany<At<i32>>,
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
    let business_days = keys.business_day.iter().flat_map(|days| &days.0);
    if let Some(day) = business_days.clone().find(|day| !(1..=31).contains(&day.value.unsigned_abs())) {
        let help = "count from 1 for a month's first, or from -1 for its last";
        report.advise(day.place, format!("no month has a business day {}", day.value), help);
    }
    let schedule = Schedule {
        calendar: keys.calendar.as_ref().and_then(|name| literal_name("calendar", name, report)),
        business_days: business_days.map(|day| day.value).collect(),
        missed: keys.missed.unwrap_or_default(),
        enabled: keys.enabled.unwrap_or(true),
        start,
        end,
        ..plain.ok()?
    };
    if report.is_clean() && schedule.after(Timestamp::UNIX_EPOCH).next().is_none() {
        let (when, help) = match schedule.business_days[..] {
            [] => ("between its `start` and its `end`", "widen them"),
            _ => ("on its `business_day`", "let its `cron` match every day"),
        };
        report.advise(form.place, format!("the schedule never fires {when}"), help);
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
