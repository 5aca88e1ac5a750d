//! What governs a workflow's runs as wholes: `concurrency`, `deadline`, and the events that handlers are for.

use std::time::Duration;

use jiff::{Timestamp, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::expr::{self, Error, Evaluator, Position, Scope};

/// The largest `concurrency.limit`.
pub const MAX_CONCURRENCY: u32 = 1_000_000;
/// The largest with `when_full: replace`, which looks at every run that is under way.
pub const MAX_REPLACED: u32 = 100;
/// The size of a run's concurrency key.
pub const MAX_KEY_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concurrency {
    pub limit: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_full: WhenFull,
}

/// What a new run does when the limit is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// It waits its turn.
    #[default]
    Wait,
    /// It ends as skipped.
    Skip,
    /// It cancels the oldest run, and begins when that has ended.
    Replace,
    /// It waits, and older runs that wait end as skipped.
    Latest,
}

impl Concurrency {
    pub fn key(&self, scope: &Scope) -> Result<String, Error> {
        let fault = |cause| Error(format!("the `key` of `concurrency`: {cause}"));
        match Evaluator::new().text(&self.key, Position::Data, scope).map_err(|error| fault(error.0))? {
            key if key.len() > MAX_KEY_BYTES => {
                Err(fault(format!("it is over the limit of {MAX_KEY_BYTES} bytes")))
            }
            key => Ok(key),
        }
    }
}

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

/// What a handler is for. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Late = 0,
    Failure = 1,
    Success = 2,
}

impl Occasion {
    pub const ALL: [Self; 3] = [Self::Late, Self::Failure, Self::Success];

    /// The name of its handler, which no other task can have.
    pub fn task_name(self) -> &'static str {
        ["handlers[late]", "handlers[failure]", "handlers[success]"][self as usize]
    }
}
