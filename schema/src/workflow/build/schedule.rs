//! Checks a workflow's `schedule`.

use jiff::{Timestamp, civil};

use super::bodies::required;
use crate::name::quote;
use crate::workflow::diagnostic::Report;
use crate::workflow::file::triggers::ScheduleForm;
use crate::workflow::param::Param;
use crate::workflow::read::{At, Text};
use crate::workflow::{Schedule, read_moment};

pub(super) fn build(
    form: &At<ScheduleForm>,
    timezone: &str,
    params: &[Param],
    report: &mut Report,
) -> Option<Schedule> {
    let (text, keys) = match &form.value {
        ScheduleForm::Cron(text) => (text, &Default::default()),
        ScheduleForm::Full(keys) => (required(keys.cron.as_ref(), "cron", form.place, report)?, keys),
    };
    if let Some(param) = params.iter().map(Param::describe).find(|param| param.required) {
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
