//! Cron expressions, and the instants at which they fire in a time zone.

mod parse;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The calendar repeats itself after this many years.
const CYCLE_YEARS: i16 = 400;
const ALL_HOURS: u64 = (1 << 24) - 1;

/// How a cron expression is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "CronDialect")]
pub enum Dialect {
    /// Five fields, or six with the second first. Sunday is 0 or 7.
    #[default]
    Unix,
    /// Six fields with the second first, or seven with the year last. Sunday is 1.
    Quartz,
}

/// Which of the instants that passed while no gateway was running get a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    Skip,
    #[default]
    Latest,
    All,
}

/// It is stored as it is, so that no later parser can read it differently. Each set has bit `n` for `n`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cron {
    seconds: u64,
    minutes: u64,
    hours: u64,
    days: Days,
    months: u64,
    weekdays: Days,
    /// A day needs only one of `days` and `weekdays`.
    either: bool,
    /// Ascending. Empty for all.
    years: Vec<i16>,
}

/// Weekdays count from 0 for Sunday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Days {
    OfMonth(u64),
    OfWeek(u64),
    /// So many days before the month's last, or the working day nearest to that.
    Last {
        before: i8,
        working: bool,
    },
    /// The day from Monday to Friday that is nearest to this one, within its month.
    Working(i8),
    Nth {
        weekday: i8,
        nth: i8,
    },
    LastOf(i8),
}

fn has(set: u64, member: i8) -> bool {
    set >> member & 1 == 1
}

/// The members from `least` up.
fn from(set: u64, least: i8) -> impl Iterator<Item = i8> {
    (least..60).filter(move |&member| has(set, member))
}

impl Days {
    fn holds(self, date: Date) -> bool {
        let (day, last, weekday) = (date.day(), date.days_in_month(), date.weekday().to_sunday_zero_offset());
        let is_nearest = |wanted: i8| {
            let moved = match (weekday + wanted - day).rem_euclid(7) {
                6 if wanted == 1 => 2,
                6 => -1,
                0 if wanted == last => -2,
                0 => 1,
                _ => 0,
            };
            (1..=last).contains(&wanted) && day == wanted + moved
        };
        match self {
            Self::OfMonth(set) => has(set, day),
            Self::OfWeek(set) => has(set, weekday),
            Self::Last { before, working: false } => day == last - before,
            Self::Last { before, working: true } => is_nearest(last - before),
            Self::Working(wanted) => is_nearest(wanted),
            Self::Nth { weekday: wanted, nth } => weekday == wanted && (day - 1) / 7 + 1 == nth,
            Self::LastOf(wanted) => weekday == wanted && day + 7 > last,
        }
    }
}

impl Cron {
    /// An error says what is wrong, which may be that it never matches.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, String> {
        parse::cron(text, dialect)
    }

    /// The first instant later than `after`.
    ///
    /// An expression for every hour follows true time through a change of the clocks. Any other keeps to the
    /// wall: a time that is skipped fires as the clocks jump, and one that is repeated fires the first time.
    pub fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let is_fixed = self.hours != ALL_HOURS;
        let next_second = |time: Timestamp| time.checked_add(SignedDuration::from_secs(1)).ok();
        let after =
            Timestamp::from_second(after.as_second() - i64::from(after.subsec_nanosecond() < 0)).ok()?;
        let (mut at, mut offset, mut changes) =
            (next_second(after)?, zone.to_offset(after), zone.following(after).peekable());
        loop {
            let wall = self.first_from(offset.to_datetime(at))?;
            let instant = offset.to_timestamp(wall).ok()?;
            match changes.next_if(|change| change.timestamp() <= instant) {
                Some(change) if is_fixed && wall < change.offset().to_datetime(change.timestamp()) => {
                    return Some(change.timestamp());
                }
                Some(change) => (at, offset) = (change.timestamp(), change.offset()),
                None => match zone.to_ambiguous_timestamp(wall).offset() {
                    AmbiguousOffset::Fold { after: second, .. } if is_fixed && second == offset => {
                        at = next_second(instant)?
                    }
                    _ => return Some(instant),
                },
            }
        }
    }

    fn first_from(&self, start: DateTime) -> Option<DateTime> {
        let last_year = self.years.last().copied().unwrap_or(start.year().saturating_add(CYCLE_YEARS));
        let (mut date, mut earliest) = (start.date(), [start.hour(), start.minute(), start.second()]);
        while date.year() <= last_year {
            let is_in_season = has(self.months, date.month())
                && (self.years.is_empty() || self.years.binary_search(&date.year()).is_ok());
            let matches = || [self.days, self.weekdays].iter().filter(|rule| rule.holds(date)).count();
            if !is_in_season {
                date = date.last_of_month();
            } else if matches() >= if self.either { 1 } else { 2 }
                && let Some([hour, minute, second]) = self.time_from(earliest)
            {
                return Some(date.at(hour, minute, second, 0));
            }
            (date, earliest) = (date.tomorrow().ok()?, [0; 3]);
        }
        None
    }

    fn time_from(&self, [hour, minute, second]: [i8; 3]) -> Option<[i8; 3]> {
        from(self.hours, hour).find_map(|h| {
            from(self.minutes, if h == hour { minute } else { 0 }).find_map(|m| {
                from(self.seconds, if [h, m] == [hour, minute] { second } else { 0 })
                    .next()
                    .map(|s| [h, m, s])
            })
        })
    }
}
