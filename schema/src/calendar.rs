//! Business days.

use jiff::civil::{Date, Weekday};
use serde::{Deserialize, Serialize};

use crate::name::quote;

/// The most days off and working days of one calendar, together.
pub const MAX_DATES: usize = 5000;
/// The most business days that one shift moves by.
const MAX_SHIFT: u64 = 10_000;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const USUAL_WEEKEND: [i8; 2] = [5, 6];

/// It covers whole years, from its first date's to its last's, and has no answer for any other. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar {
    /// Empty for [`Self::weekdays`].
    name: String,
    /// Both are ascending.
    days_off: Vec<Date>,
    working_days: Vec<Date>,
    /// Counted from 0 for Monday.
    weekend: Vec<i8>,
}

impl Calendar {
    /// `working_days` are exceptions to `weekend`, which names days of the week, and is by default Saturday and Sunday.
    pub fn new(
        name: &str,
        mut days_off: Vec<Date>,
        mut working_days: Vec<Date>,
        weekend: Option<&[String]>,
    ) -> Result<Self, String> {
        let mut weekend = match weekend {
            None => USUAL_WEEKEND.into(),
            Some(names) => names.iter().map(|name| weekday(name)).collect::<Result<Vec<_>, _>>()?,
        };
        weekend.sort_unstable();
        weekend.dedup();
        for dates in [&mut days_off, &mut working_days] {
            dates.sort_unstable();
            dates.dedup();
        }
        let count = days_off.len() + working_days.len();
        if !(1..=MAX_DATES).contains(&count) {
            return Err(format!("a calendar has from 1 to {MAX_DATES} dates, and this has {count}"));
        }
        if let Some(both) = working_days.iter().find(|date| days_off.binary_search(date).is_ok()) {
            return Err(format!("{both} is both a day off and a working day"));
        }
        Ok(Self { name: name.into(), days_off, working_days, weekend })
    }

    /// Monday to Friday, in every year.
    pub fn weekdays() -> Self {
        Self::missing("")
    }

    /// Stands for one that nobody has set. It covers no year.
    pub fn missing(name: &str) -> Self {
        Self {
            name: name.into(),
            days_off: Vec::new(),
            working_days: Vec::new(),
            weekend: USUAL_WEEKEND.into(),
        }
    }

    pub fn days_off(&self) -> &[Date] {
        &self.days_off
    }

    pub fn working_days(&self) -> &[Date] {
        &self.working_days
    }

    pub fn weekend(&self) -> Vec<String> {
        self.weekend.iter().map(|&day| WEEKDAYS[day as usize].to_owned()).collect()
    }

    /// The first and the last that it covers, unless it has no dates.
    pub fn years(&self) -> Option<(i16, i16)> {
        let ends = [&self.days_off, &self.working_days].map(|dates| [dates.first(), dates.last()]);
        let years = ends.into_iter().flatten().flatten().map(|date| date.year());
        years.clone().min().zip(years.max())
    }

    /// Fails with what to do, if it does not cover the date.
    pub fn check(&self, date: Date) -> Result<(), String> {
        let why = match self.years() {
            None if self.name.is_empty() => return Ok(()),
            None => return Err(no_calendar(&self.name)),
            Some((_, last)) if date.year() > last => format!("has run out: it ends with {last}"),
            Some((first, _)) if date.year() < first => format!("begins with {first}"),
            Some(_) => return Ok(()),
        };
        let (name, year) = (quote(&self.name), date.year());
        Err(format!("the calendar {name} {why}; add the dates of {year} with `porpoise calendar set`"))
    }

    pub fn is_business_day(&self, date: Date) -> Result<bool, String> {
        self.check(date)?;
        let is_weekend = self.weekend.contains(&Weekday::to_monday_zero_offset(date.weekday()));
        Ok(self.working_days.binary_search(&date).is_ok()
            || !is_weekend && self.days_off.binary_search(&date).is_err())
    }

    /// In the month of `date`, counted from 1 for its first or from -1 for its last. `None` if it has too few.
    pub fn business_day(&self, date: Date, nth: i64) -> Result<Option<Date>, String> {
        self.check(date)?;
        let month = (1..=date.days_in_month()).map(|day| jiff::civil::date(date.year(), date.month(), day));
        let mut days = month.filter(|&day| self.is_business_day(day) == Ok(true));
        let passed = (nth.unsigned_abs() as usize).wrapping_sub(1);
        Ok(if nth > 0 { days.nth(passed) } else { days.nth_back(passed) })
    }

    /// The business day that is so many after `date`, or before it.
    pub fn shift(&self, mut date: Date, days: i64) -> Result<Date, String> {
        let mut left = days.unsigned_abs();
        if left > MAX_SHIFT {
            return Err(format!("a shift is limited to {MAX_SHIFT} business days"));
        }
        while left > 0 {
            date = if days > 0 { date.tomorrow() } else { date.yesterday() }
                .map_err(|error| error.to_string())?;
            left -= u64::from(self.is_business_day(date)?);
        }
        Ok(date)
    }
}

pub fn no_calendar(name: &str) -> String {
    format!("there is no calendar {}: add it with `porpoise calendar set`", quote(name))
}

fn weekday(name: &str) -> Result<i8, String> {
    let given = name.trim().to_lowercase();
    let found = WEEKDAYS.iter().position(|day| given.len() >= 3 && day.starts_with(&given));
    found.map(|day| day as i8).ok_or_else(|| format!("{} is not a day of the week, such as sat", quote(name)))
}
