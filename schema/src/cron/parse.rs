//! Reads a cron expression.

use jiff::civil::date;

use super::{Cron, Days, Dialect};
use crate::name::quote;

const MAX_BYTES: usize = 1024;
const NICKNAMES: [(&str, &str); 7] = [
    ("@HOURLY", "0 * * * *"),
    ("@DAILY", "0 0 * * *"),
    ("@MIDNIGHT", "0 0 * * *"),
    ("@WEEKLY", "0 0 * * SUN"),
    ("@MONTHLY", "0 0 1 * *"),
    ("@YEARLY", "0 0 1 1 *"),
    ("@ANNUALLY", "0 0 1 1 *"),
];
const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

struct Field {
    name: &'static str,
    least: i16,
    greatest: i16,
    /// For the values from `least` on.
    words: &'static [&'static str],
}

const SECOND: Field = Field { name: "second", least: 0, greatest: 59, words: &[] };
const MINUTE: Field = Field { name: "minute", ..SECOND };
const HOUR: Field = Field { name: "hour", greatest: 23, ..SECOND };
const DAY: Field = Field { name: "day of the month", least: 1, greatest: 31, words: &[] };
const MONTH: Field = Field { name: "month", least: 1, greatest: 12, words: MONTHS };
const UNIX_WEEKDAY: Field = Field { name: "day of the week", least: 0, greatest: 7, words: WEEKDAYS };
const QUARTZ_WEEKDAY: Field = Field { least: 1, ..UNIX_WEEKDAY };
const YEAR: Field = Field { name: "year", least: 1970, greatest: 2199, words: &[] };

impl Field {
    fn value(&self, text: &str) -> Result<i16, String> {
        let Self { name, least, greatest, words } = *self;
        let word = (least..).zip(words).find(|(_, word)| **word == text).map(|(value, _)| value);
        let value = word.or(text.parse().ok()).filter(|value| (least..=greatest).contains(value));
        value.ok_or_else(|| format!("the {name} is from {least} to {greatest}, not {}", quote(text)))
    }

    /// A list of values and ranges, each with an optional step. A range may go round the end, as `22-2` does.
    fn values(&self, text: &str) -> Result<Vec<i16>, String> {
        let (mut values, span) = (Vec::new(), self.greatest - self.least + 1);
        for part in text.split(',') {
            let (range, step) =
                part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (first, last) = match range.split_once('-') {
                _ if range == "*" => (self.least, self.greatest),
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None => (self.value(range)?, if step.is_some() { self.greatest } else { self.value(range)? }),
            };
            let step = step.map_or(Ok(1), |step| {
                Field { name: "step", least: 1, greatest: span, words: &[] }.value(step)
            })?;
            // Unix has two numbers for Sunday, which are one day on the way round.
            let round = if self.words == WEEKDAYS { 7 } else { span };
            let last = if last < first { last + round } else { last };
            let wrap = |value| if value > self.greatest { value - round } else { value };
            values.extend((first..=last).step_by(step as usize).map(wrap));
        }
        values.sort_unstable();
        Ok(values)
    }

    fn set(&self, text: &str) -> Result<u64, String> {
        Ok(self.values(text)?.into_iter().fold(0, |set, value| set | 1 << value))
    }
}

fn days(text: &str) -> Result<Days, String> {
    let (rest, working) = text.strip_suffix('W').map_or((text, false), |rest| (rest, true));
    Ok(match rest.strip_prefix("L-") {
        _ if rest == "L" => Days::Last { before: 0, working },
        Some(before) => Days::Last { before: Field { greatest: 30, ..DAY }.value(before)? as i8, working },
        None if working => Days::Working(DAY.value(rest)? as i8),
        None => Days::OfMonth(DAY.set(text)?),
    })
}

fn weekdays(text: &str, field: &Field) -> Result<Days, String> {
    let from_sunday = |value: i16| ((value - field.least) % 7) as i8;
    Ok(match (text.strip_suffix('L'), text.split_once('#')) {
        (Some(""), _) => Days::OfWeek(1 << 6),
        (Some(day), _) => Days::LastOf(from_sunday(field.value(day)?)),
        (_, Some((day, nth))) => {
            let nth = Field { name: "number after `#`", greatest: 5, ..DAY }.value(nth)? as i8;
            Days::Nth { weekday: from_sunday(field.value(day)?), nth }
        }
        _ => {
            Days::OfWeek(field.values(text)?.into_iter().fold(0, |set, value| set | 1 << from_sunday(value)))
        }
    })
}

pub(super) fn cron(text: &str, dialect: Dialect) -> Result<Cron, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is over the limit of {MAX_BYTES} bytes"));
    }
    let text = text.trim().to_ascii_uppercase();
    if let Some((_, meaning)) = NICKNAMES.iter().find(|(nickname, _)| *nickname == text) {
        return cron(meaning, Dialect::Unix);
    }
    let fields: Vec<_> = text.split_whitespace().collect();
    let [second, minute, hour, day, month, weekday, year] = match (dialect, &fields[..]) {
        (Dialect::Unix, &[a, b, c, d, e]) => ["0", a, b, c, d, e, "*"],
        (_, &[a, b, c, d, e, f]) => [a, b, c, d, e, f, "*"],
        (Dialect::Quartz, &[a, b, c, d, e, f, g]) => [a, b, c, d, e, f, g],
        (Dialect::Unix, _) => {
            return Err(format!(
                "it has {} fields, not 5 or 6; a year needs `dialect: quartz`",
                fields.len()
            ));
        }
        (Dialect::Quartz, _) => {
            return Err(format!("it has {} fields, and Quartz has 6 or 7", fields.len()));
        }
    };
    if dialect == Dialect::Unix
        && day == "?"
        && weekday.split(',').any(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    {
        return Err(
            "`?` is Quartz's, where weekdays have other numbers: add `dialect: quartz`, or write `*`".into(),
        );
    }
    let [day, weekday] = [day, weekday].map(|field| if field == "?" { "*" } else { field });
    if dialect == Dialect::Quartz && day != "*" && weekday != "*" {
        return Err("Quartz takes a day of the month or of the week: make one of them `?`".into());
    }
    let cron = Cron {
        seconds: SECOND.set(second)?,
        minutes: MINUTE.set(minute)?,
        hours: HOUR.set(hour)?,
        days: days(day)?,
        months: MONTH.set(month)?,
        weekdays: weekdays(weekday, if dialect == Dialect::Unix { &UNIX_WEEKDAY } else { &QUARTZ_WEEKDAY })?,
        // As in Vixie's cron, a field that starts with a star restricts the other, even with a step.
        either: !day.starts_with('*') && !weekday.starts_with('*'),
        years: if year == "*" { Vec::new() } else { YEAR.values(year)? },
    };
    match cron.first_from(date(YEAR.least, 1, 1).into()) {
        Some(_) => Ok(cron),
        None => Err("it never matches: none of its months has that day".into()),
    }
}
