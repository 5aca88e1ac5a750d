//! The periods of the calendar that a dependent looks at.

use jiff::{SignedDuration, Span, Timestamp, ToSpan, ZonedDateTime, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::Unit::{Day, Hour, Month, Week};
use super::syntax::{At, Report, choices, form, keys};
use crate::expr;

/// How many periods a window may be from its run.
const MAX_DISTANCE: u32 = 10_000;

/// A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Hour = 0,
    Day = 1,
    Week = 2,
    Month = 3,
}

/// The periods from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub each: Unit,
    first: Edge,
    last: Edge,
}

/// Go to the start of the run's unit, move by so many of those, and then by so many periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Edge(Unit, i32, i32);

const fn days(first: Edge, last: Edge) -> Window {
    Window { each: Day, first, last }
}

const fn day(edge: Edge) -> Window {
    days(edge, edge)
}

pub(super) const TODAY: Window = day(Edge(Day, 0, 0));

const NAMED: [(&str, Window); 19] = [
    ("this_hour", Window::counted(Hour, Hour, 0, 0)),
    ("last_hour", Window::counted(Hour, Hour, -1, -1)),
    ("today", TODAY),
    ("yesterday", day(Edge(Day, -1, 0))),
    ("this_week", days(Edge(Week, 0, 0), Edge(Day, 0, 0))),
    ("last_week", days(Edge(Week, -1, 0), Edge(Week, 0, -1))),
    ("last_monday", day(Edge(Week, -1, 0))),
    ("last_tuesday", day(Edge(Week, -1, 1))),
    ("last_wednesday", day(Edge(Week, -1, 2))),
    ("last_thursday", day(Edge(Week, -1, 3))),
    ("last_friday", day(Edge(Week, -1, 4))),
    ("last_saturday", day(Edge(Week, -1, 5))),
    ("last_sunday", day(Edge(Week, -1, 6))),
    ("this_month", days(Edge(Month, 0, 0), Edge(Day, 0, 0))),
    ("this_month_start", day(Edge(Month, 0, 0))),
    ("this_month_end", day(Edge(Month, 1, -1))),
    ("last_month", days(Edge(Month, -1, 0), Edge(Month, 0, -1))),
    ("last_month_start", day(Edge(Month, -1, 0))),
    ("last_month_end", day(Edge(Month, 0, -1))),
];

impl Unit {
    pub const ALL: [Self; 4] = [Hour, Day, Week, Month];

    /// No period is longer, whatever the clocks do.
    pub fn longest(self) -> SignedDuration {
        SignedDuration::from_hours([1, 26, 7 * 24 + 2, 31 * 24 + 2][self as usize])
    }

    /// The start of the period that is `count` after the one that holds `time`.
    fn start(self, time: &ZonedDateTime, count: i32) -> Result<ZonedDateTime, jiff::Error> {
        let (date, count) = (time.date(), i64::from(count));
        let first_day: Date = match self {
            Hour => {
                let past = time.time().duration_since(jiff::civil::time(time.hour(), 0, 0, 0));
                return time.checked_add(SignedDuration::from_hours(count) - past);
            }
            Day => date.checked_add(Span::new().try_days(count)?)?,
            Week => {
                let monday = date.checked_sub(time.weekday().to_monday_zero_offset().days())?;
                monday.checked_add(Span::new().try_weeks(count)?)?
            }
            Month => date.first_of_month().checked_add(Span::new().try_months(count)?)?,
        };
        first_day.to_zoned_datetime(time.time_zone().clone())
    }

    /// The period that begins at `start`, as people name it.
    pub fn name(self, start: Timestamp, zone: &str) -> String {
        let format = ["%Y-%m-%dT%H:%M%:z", "%Y-%m-%d", "the week of %Y-%m-%d", "%Y-%m"][self as usize];
        start.to_zoned_datetime(expr::zone(zone).unwrap_or(TimeZone::UTC)).strftime(format).to_string()
    }
}

impl Window {
    const fn counted(each: Unit, counted_from: Unit, from: i32, to: i32) -> Self {
        Self { each, first: Edge(counted_from, 0, from), last: Edge(counted_from, 0, to) }
    }

    /// The most periods that it has for any run.
    pub(super) fn most_periods(&self) -> usize {
        let (Edge(unit, shift, from), Edge(last_unit, last_shift, to)) = (self.first, self.last);
        if (unit, shift) == (last_unit, last_shift) { to.abs_diff(from) as usize + 1 } else { 31 }
    }

    /// The start and the end of each period for a run of `time`, oldest first.
    pub fn periods(&self, time: Timestamp, zone: &str) -> Result<Vec<(Timestamp, Timestamp)>, jiff::Error> {
        let time = time.to_zoned_datetime(expr::zone(zone).unwrap_or(TimeZone::UTC));
        let at = |Edge(unit, shift, periods)| self.each.start(&unit.start(&time, shift)?, periods);
        let (mut start, last, mut periods) = (at(self.first)?, at(self.last)?, Vec::new());
        while start <= last && periods.len() < self.most_periods() {
            let end = self.each.start(&start, 1)?;
            periods.push((start.timestamp(), end.timestamp()));
            start = end;
        }
        Ok(periods)
    }
}

keys! {
    #[schemars(rename = "Window", extend("required" = ["each"]))]
    WindowKeys {
        /// The length of a period.
        each: Unit,
        /// The first period. 0 holds `run.time`, and -1 is the one before. The default is `to`, or 0.
        from: i32,
        /// The last period. The default is `from`.
        to: i32,
        /// Makes 0 the first period of the run's day, week or month.
        counted_from: Unit,
    }
}

form!(WindowForm {
    Full(WindowKeys),
    Named(#[schemars(with = "String", extend("enum" = NAMED.map(|(name, _)| name)))] Window),
});
choices!(Window = NAMED);
choices!(Unit: "hour" => Hour, "day" => Day, "week" => Week, "month" => Month);

pub(super) fn check(form: &At<WindowForm>, report: &mut Report) -> Option<Window> {
    let keys = match &form.value {
        WindowForm::Named(window) => return Some(*window),
        WindowForm::Full(keys) => keys,
    };
    let each = report.required(keys.each, "each", form.place)?;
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
