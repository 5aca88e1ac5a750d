//! Date-times. To an expression they are RFC 3339 strings, in the workflow's time zone.

use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, State, Value};

use super::value::invalid;
use crate::name::quote;

pub(super) const SHIFT_UNITS: &[&str] = &["years", "months", "weeks", "days", "hours", "minutes", "seconds"];

/// Where the filters find the zone's name. No expression can spell it.
pub(super) const ZONE_VARIABLE: &str = "time zone";
const MAX_FORMAT_BYTES: usize = 256;

/// Looks only in the database that is compiled in, so that every gateway agrees.
pub fn zone(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown())
}

pub(super) fn write(time: &ZonedDateTime) -> String {
    match time.offset() {
        offset if offset.is_zero() => time.timestamp().to_string(),
        offset => time.timestamp().display_with_offset(offset).to_string(),
    }
}

/// Reads an instant, or a date or date-time on the workflow's clock.
pub(super) fn read(state: &State, value: &Value) -> Result<ZonedDateTime, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let zone = state.lookup(ZONE_VARIABLE).and_then(|name| zone(name.as_str()?));
    let zone = zone.ok_or_else(|| invalid("unknown time zone"))?;
    let text =
        value.as_str().ok_or_else(|| invalid(format!("expected a date-time, not a {}", value.kind())))?;
    match text.parse::<Timestamp>() {
        Ok(instant) => Ok(instant.to_zoned_datetime(zone)),
        Err(_) => {
            text.parse::<civil::DateTime>().and_then(|time| time.to_zoned_datetime(zone)).map_err(|_| {
                invalid(format!(
                    "{} is not a date-time such as 2030-01-31 or 2030-01-31T08:00:00Z",
                    quote(text)
                ))
            })
        }
    }
}

/// Days and larger units move along the calendar and keep the time of day; smaller ones are exact.
pub(super) fn shift(state: &State, value: &Value, amounts: &Kwargs) -> Result<String, Error> {
    let mut time = read(state, value)?;
    for &unit in SHIFT_UNITS {
        if !amounts.has(unit) {
            continue;
        }
        let amount: i64 = amounts.get(unit)?;
        let span = match unit {
            "years" => Span::new().try_years(amount),
            "months" => Span::new().try_months(amount),
            "weeks" => Span::new().try_weeks(amount),
            "days" => Span::new().try_days(amount),
            "hours" => Span::new().try_hours(amount),
            "minutes" => Span::new().try_minutes(amount),
            _ => Span::new().try_seconds(amount),
        };
        time = span.and_then(|span| time.checked_add(span)).map_err(invalid)?;
    }
    amounts.assert_all_used()?;
    Ok(write(&time))
}

pub(super) fn first_day(state: &State, value: &Value, period: &str) -> Result<String, Error> {
    move_within(state, value, period, |day, _| 1 - day)
}

pub(super) fn last_day(state: &State, value: &Value, period: &str) -> Result<String, Error> {
    move_within(state, value, period, |day, length| length - day)
}

/// `days` gets the day's number in its period, from 1, and the period's length.
fn move_within(
    state: &State,
    value: &Value,
    period: &str,
    days: fn(i16, i16) -> i16,
) -> Result<String, Error> {
    let time = read(state, value)?;
    let days = match period {
        "week" => days(time.weekday().to_monday_one_offset().into(), 7),
        "month" => days(time.day().into(), time.days_in_month().into()),
        "year" => days(time.day_of_year(), time.days_in_year()),
        _ => return Err(invalid(format!("{} is not one of week, month and year", quote(period)))),
    };
    Ok(write(&time.checked_add(Span::new().days(days)).map_err(invalid)?))
}

pub(super) fn date(
    state: &State,
    value: &Value,
    format: Option<&str>,
    in_zone: Option<&str>,
) -> Result<String, Error> {
    let format = format.unwrap_or("%Y-%m-%d");
    if format.len() > MAX_FORMAT_BYTES {
        return Err(invalid(format!("a date format is limited to {MAX_FORMAT_BYTES} bytes")));
    }
    let mut time = read(state, value)?;
    if let Some(name) = in_zone {
        let zone = zone(name).ok_or_else(|| invalid(format!("{} is not a time zone", quote(name))))?;
        time = time.timestamp().to_zoned_datetime(zone);
    }
    jiff::fmt::strtime::format(format, &time).map_err(invalid)
}
