//! The RRULE of an all-day event.

use jiff::{ToSpan, civil::Date, civil::date};

const WEEKDAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
/// Outlook starts some rules in 1601.
const FIRST_YEAR: i16 = 1900;

#[derive(Clone, Copy, Default, PartialEq)]
enum Period {
    #[default]
    Year,
    Month,
    Week,
    Day,
}

#[derive(Default)]
pub(super) struct Rule {
    period: Period,
    interval: i32,
    count: Option<usize>,
    until: Option<Date>,
    week_start: i32,
    months: Vec<i32>,
    month_days: Vec<i32>,
    /// Which of them in the month or the year, or 0 for each, and the day from 0 for Monday.
    weekdays: Vec<(i32, i32)>,
    positions: Vec<i32>,
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rule = Self { interval: 1, ..Self::default() };
        for part in text.to_ascii_uppercase().split(';').filter(|part| !part.is_empty()) {
            rule.add(part)
                .ok_or_else(|| format!("repeats by {part:.40}, which is not understood: list its dates"))?;
        }
        Ok(rule)
    }

    fn add(&mut self, part: &str) -> Option<()> {
        let (name, value) = part.split_once('=')?;
        let numbers =
            || value.split(',').map(|it| it.parse::<i16>().ok().map(i32::from)).collect::<Option<_>>();
        let weekday = |name: &str| WEEKDAYS.iter().position(|&it| it == name).map(|day| day as i32);
        let nth_weekday = |text: &str| {
            let (nth, name) = text.split_at_checked(text.len().checked_sub(2)?)?;
            Some((if nth.is_empty() { 0 } else { nth.parse().ok()? }, weekday(name)?))
        };
        match (name, value) {
            ("FREQ", "YEARLY") => self.period = Period::Year,
            ("FREQ", "MONTHLY") => self.period = Period::Month,
            ("FREQ", "WEEKLY") => self.period = Period::Week,
            ("FREQ", "DAILY") => self.period = Period::Day,
            ("INTERVAL", _) => self.interval = value.parse().ok().filter(|&it| it > 0)?,
            ("COUNT", _) => self.count = Some(value.parse().ok()?),
            ("UNTIL", _) => self.until = Some(Date::strptime("%Y%m%d", value.get(..8)?).ok()?),
            ("WKST", _) => self.week_start = weekday(value)?,
            ("BYMONTH", _) => self.months = numbers()?,
            ("BYMONTHDAY", _) => self.month_days = numbers()?,
            ("BYSETPOS", _) => self.positions = numbers()?,
            ("BYDAY", _) => self.weekdays = value.split(',').map(nth_weekday).collect::<Option<_>>()?,
            _ => return None,
        }
        Some(())
    }

    /// Up to the end of `last_year`.
    pub fn dates(&self, start: Date, last_year: i16) -> Vec<Date> {
        // A period's first days count for BYSETPOS, even if they come before the start.
        let days = date(start.year().max(FIRST_YEAR) - 1, 12, 25)
            .series(1.day())
            .take_while(|day| day.year() <= last_year);
        let in_turn = |&day: &Date| (self.period_of(day) - self.period_of(start)) % self.interval == 0;
        let fitting = Vec::from_iter(days.filter(in_turn).filter(|&day| self.fits(day, start)));
        let chosen =
            fitting.chunk_by(|&one, &next| self.period_of(one) == self.period_of(next)).flat_map(|days| {
                let is_chosen = |at: usize| is_among(&self.positions, at as i32 + 1, days.len() as i32);
                (0..days.len()).filter(move |&at| is_chosen(at)).map(|at| days[at])
            });
        let within = chosen.filter(|&day| day >= start && self.until.is_none_or(|until| day <= until));
        within.take(self.count.unwrap_or(usize::MAX)).collect()
    }

    fn period_of(&self, day: Date) -> i32 {
        let since_a_monday = || (day - date(2001, 1, 1)).get_days();
        match self.period {
            Period::Year => day.year().into(),
            Period::Month => i32::from(day.year()) * 12 + i32::from(day.month()),
            Period::Week => (since_a_monday() - self.week_start).div_euclid(7),
            Period::Day => since_a_monday(),
        }
    }

    fn fits(&self, day: Date, start: Date) -> bool {
        let in_month = (i32::from(day.day()), i32::from(day.days_in_month()));
        let counts_in_year = self.period == Period::Year && self.months.is_empty();
        let (number, length) =
            if counts_in_year { (day.day_of_year().into(), day.days_in_year().into()) } else { in_month };
        let is_weekday = |&(nth, weekday): &(i32, i32)| {
            weekday == i32::from(day.weekday().to_monday_zero_offset())
                && [0, (number + 6) / 7, -(length - number) / 7 - 1].contains(&nth)
        };
        // What the rule leaves open is as at its start.
        let is_as_start = match self.period {
            _ if !self.month_days.is_empty() || !self.weekdays.is_empty() => true,
            Period::Year => day.day() == start.day() && (!counts_in_year || day.month() == start.month()),
            Period::Month => day.day() == start.day(),
            Period::Week => day.weekday() == start.weekday(),
            Period::Day => true,
        };
        is_as_start
            && is_among(&self.months, day.month().into(), 12)
            && is_among(&self.month_days, in_month.0, in_month.1)
            && (self.weekdays.is_empty() || self.weekdays.iter().any(is_weekday))
    }
}

/// `wanted` count from 1, or from -1 for the last of `all`. None wants every one.
fn is_among(wanted: &[i32], number: i32, all: i32) -> bool {
    wanted.is_empty() || wanted.contains(&number) || wanted.contains(&(number - all - 1))
}
