//! Holds a busy worker's reports for a moment, so that they travel, and are committed, together.
//!
//! A message and a commit each cost as much as several quick tasks. Holding reports costs nothing while the worker has
//! other work for all its cores, and it holds none otherwise.

use std::{mem, time::Duration};

use porpoise_proto::{Load, Outcome, Report};

const LONGEST: Duration = Duration::from_millis(4);
const BUSY_PERCENT: f32 = 90.0;
/// So many attempts for each core keep it busy.
const ATTEMPTS_PER_CORE: usize = 4;

/// What the worker has besides the reports.
pub(crate) struct Backlog {
    pub attempts: usize,
    /// Those among them that wait for a host.
    pub waiting: usize,
}

#[derive(Default)]
pub(crate) struct ReportDelay {
    held: Vec<Report>,
    since: Duration,
    /// How many attempts keep the machine busy, if it is.
    enough_attempts: Option<usize>,
}

impl ReportDelay {
    pub fn handle_load(&mut self, load: &Load) {
        self.enough_attempts =
            (load.cpu_percent >= BUSY_PERCENT).then_some(ATTEMPTS_PER_CORE * load.cores as usize);
    }

    pub fn handle_ended(&mut self, now: Duration, report: Report) {
        if self.held.is_empty() {
            self.since = now;
        }
        self.held.push(report);
    }

    pub fn deadline(&self) -> Option<Duration> {
        (!self.held.is_empty()).then(|| self.since + LONGEST)
    }

    /// The reports to send now: all, or none.
    pub fn poll_reports(&mut self, now: Duration, backlog: impl FnOnce() -> Backlog) -> Vec<Report> {
        let Some(deadline) = self.deadline() else { return Vec::new() };
        let Backlog { attempts, waiting } = backlog();
        let is_busy =
            waiting > self.held.len() || self.enough_attempts.is_some_and(|enough| attempts >= enough);
        let all_succeeded = self.held.iter().all(|report| report.outcome() == Outcome::Succeeded);
        if is_busy && all_succeeded && now < deadline { Vec::new() } else { mem::take(&mut self.held) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::ended;

    /// The millisecond at which one report is sent.
    fn sent_at(outcome: Outcome, cpu_percent: f32, attempts: usize, waiting: usize) -> Option<u64> {
        let mut delay = ReportDelay::default();
        delay.handle_load(&Load { cores: 2, cpu_percent, ..Load::default() });
        delay.handle_ended(Duration::ZERO, ended(outcome, ""));
        (0..100).find(|&ms| {
            !delay.poll_reports(Duration::from_millis(ms), || Backlog { attempts, waiting }).is_empty()
        })
    }

    #[test]
    fn only_a_worker_with_other_work_for_its_cores_holds_a_success() {
        assert_eq!(sent_at(Outcome::Succeeded, 10.0, 50, 0), Some(0));
        assert_eq!(sent_at(Outcome::Succeeded, 100.0, 7, 0), Some(0));
        assert_eq!(sent_at(Outcome::Failed, 100.0, 50, 40), Some(0));
        assert_eq!(sent_at(Outcome::Succeeded, 100.0, 8, 0), Some(4));
        assert_eq!(sent_at(Outcome::Succeeded, 10.0, 6, 2), Some(4));
    }
}
