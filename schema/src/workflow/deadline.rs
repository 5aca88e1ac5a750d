//! A workflow's `deadline`.

use std::time::Duration;

use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

use super::syntax::{At, Report, Text};
use crate::expr;
use crate::name::quote;
use crate::units::parse_duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deadline {
    After(Duration),
    At(civil::Time),
}

impl Deadline {
    /// A duration counts from `started`. A time of day is the first that follows the run's logical `time`.
    pub fn instant(self, time: Timestamp, started: Timestamp, zone: &str) -> Option<Timestamp> {
        match self {
            Self::After(duration) => started.checked_add(duration).ok(),
            Self::At(clock) => {
                let zone = expr::zone(zone)?;
                let on = |date: civil::Date| zone.to_timestamp(date.to_datetime(clock)).ok();
                let today = zone.to_datetime(time).date();
                on(today).filter(|&deadline| deadline > time).or_else(|| on(today.tomorrow().ok()?))
            }
        }
    }
}

pub(super) fn check(text: &At<Text>, report: &mut Report) -> Option<Deadline> {
    let clock =
        ["%H:%M", "%H:%M:%S"].iter().find_map(|format| civil::Time::strptime(format, text.trim()).ok());
    let duration = || parse_duration(text).ok().filter(|duration| !duration.is_zero());
    clock.map(Deadline::At).or_else(|| duration().map(Deadline::After)).or_else(|| {
        let help = r#"write a time of day such as "06:00", or a duration such as 90m"#;
        report.refuse(text.place, format!("{} is not a deadline", quote(text)), help)
    })
}
