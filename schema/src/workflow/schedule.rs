//! A workflow's `schedule`.

use jiff::{Timestamp, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cron::{Cron, Dialect};
use crate::expr;
use crate::name::quote;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// As it was written.
    pub text: String,
    pub dialect: Dialect,
    pub(super) cron: Cron,
    pub timezone: String,
    pub missed: Missed,
    pub enabled: bool,
    /// The first and the last moment at which it may fire.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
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
