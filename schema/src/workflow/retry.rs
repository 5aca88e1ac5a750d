//! A task's `retry`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::MAX_RETRIES;
use super::syntax::{At, Content, Node, Read, Report, TimeSpan, keys};

/// How often a failed task is tried again, and after how long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// The attempts after the first.
    pub times: u32,
    pub delay: Duration,
    /// At least 1.
    pub backoff: f64,
    pub max_delay: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { times: 0, delay: Duration::ZERO, backoff: 1.0, max_delay: Duration::from_secs(3600) }
    }
}

impl Retry {
    /// The wait that follows a task's nth failure, counted from 1.
    pub fn delay_after(&self, failures: u32) -> Duration {
        // Kept finite, so that no delay stays no delay.
        let factor = self.backoff.powf(f64::from(failures.saturating_sub(1))).min(f64::MAX);
        Duration::try_from_secs_f64(self.delay.as_secs_f64() * factor)
            .map_or(self.max_delay, |wait| wait.min(self.max_delay))
    }
}

keys! {
    #[schemars(rename = "Retry", extend("required" = ["times"]))]
    RetryKeys {
        /// The number of attempts after the first.
        times: At<u32>,
        /// The wait before the first retry. The default is none.
        delay: TimeSpan,
        /// What each wait is multiplied by to give the next. The default is 1.
        backoff: At<f64>,
        /// The longest wait. The default is 1h, or `delay` if that is longer.
        max_delay: At<TimeSpan>,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum RetryForm {
    Full(RetryKeys),
    Times(At<u32>),
}

impl Read for RetryForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        if !matches!(node.content, Content::Mapping(_)) {
            return At::read(node, report).map(Self::Times);
        }
        let keys = RetryKeys::read(node, report)?;
        if keys.times.is_none() && report.is_clean() {
            let help = "add the number of attempts after the first";
            return report.refuse(node.place, "`retry` has no `times`", help);
        }
        Some(Self::Full(keys))
    }
}

pub(super) fn check(form: &RetryForm, report: &mut Report) -> Option<Retry> {
    let (times, keys) = match form {
        RetryForm::Times(times) => (times, &RetryKeys::default()),
        RetryForm::Full(keys) => (keys.times.as_ref()?, keys),
    };
    if **times > MAX_RETRIES {
        let help = "lower the number";
        return report.refuse(times.place, format!("a task is limited to {MAX_RETRIES} retries"), help);
    }
    if let Some(backoff) = keys.backoff.as_ref().filter(|backoff| backoff.value < 1.0) {
        let help = "1 keeps the delay constant, and 2 doubles it each time";
        return report.refuse(backoff.place, "`backoff` must be at least 1", help);
    }
    let usual = Retry::default();
    let delay = keys.delay.map_or(usual.delay, |span| span.0);
    if let Some(cap) = keys.max_delay.as_ref().filter(|cap| cap.0 < delay) {
        return report.refuse(cap.place, "`max_delay` is shorter than `delay`", "raise it, or leave it out");
    }
    Some(Retry {
        times: **times,
        delay,
        backoff: keys.backoff.as_ref().map_or(usual.backoff, |backoff| backoff.value),
        max_delay: keys.max_delay.as_ref().map_or(usual.max_delay.max(delay), |cap| cap.0),
    })
}
