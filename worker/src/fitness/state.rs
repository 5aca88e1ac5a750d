//! Whether the worker can run tasks at all, and when it next checks. Times are on the monotonic clock.

use std::{collections::BTreeSet, time::Duration};

use super::fault::{Fault, Need};

pub(crate) const CHECK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// How long a script may take to end after it has met a shortage.
const SHARED_FOR: Duration = Duration::from_secs(10);
/// After this long without a fault, backoffs start from the shortest again.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// A fault makes the worker unfit, and only a check that began after it makes the worker fit again.
#[derive(Default)]
pub(crate) struct Fitness {
    unfit: Option<Unfit>,
    /// The last backoff after a fault that no check confirmed.
    backoff: Duration,
    fit_since: Duration,
    /// The last fault of the disk, which attempts share, and when it was met.
    shortage: Option<(Duration, Fault)>,
}

#[derive(Default)]
struct Unfit {
    cause: String,
    needs: BTreeSet<Need>,
    check_at: Duration,
    is_backing_off: bool,
    failing_since: Option<Duration>,
}

impl Fitness {
    /// Why the worker is unfit, if it is.
    pub fn cause(&self) -> Option<&str> {
        self.unfit.as_ref().map(|unfit| unfit.cause.as_str())
    }

    /// For how long every check has failed.
    pub fn failing_for(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.unfit.as_ref()?.failing_since?))
    }

    /// What to check, if a check is due.
    pub fn poll_check(&self, now: Duration) -> Option<BTreeSet<Need>> {
        self.unfit.as_ref().filter(|unfit| unfit.check_at <= now).map(|unfit| unfit.needs.clone())
    }

    /// The shortage that an attempt which has just failed may have met too. The attempt that found it has freed
    /// what it held, so this one's supervisor may have found nothing.
    pub fn shortage_since(&self, started: Duration, now: Duration) -> Option<Fault> {
        let (met, fault) = self.shortage.as_ref()?;
        (started <= *met && now <= *met + SHARED_FOR).then(|| fault.clone())
    }

    /// A fault at the moment when an attempt meets it.
    pub fn handle_attempt_fault(&mut self, now: Duration, fault: &Fault) {
        if fault.need == Need::Disk {
            self.shortage = Some((now, fault.clone()));
        }
        self.handle_fault(now, fault);
    }

    pub fn handle_fault(&mut self, now: Duration, fault: &Fault) {
        if self.unfit.is_none() && self.fit_since + FORGET_AFTER <= now {
            self.backoff = Duration::ZERO;
        }
        let unfit =
            self.unfit.get_or_insert_with(|| Unfit { cause: fault.cause.clone(), ..Unfit::default() });
        unfit.needs.insert(fault.need);
        unfit.check_at = unfit.check_at.max(now + CHECK_EVERY);
    }

    /// A fault that went with its attempt, as when a task's files do not fit. The same task would bring it
    /// back, so the worker leaves it to others for longer each time.
    pub fn handle_transient_fault(&mut self, now: Duration, fault: &Fault) {
        self.handle_fault(now, fault);
        if let Some(unfit) = self.unfit.as_mut().filter(|unfit| !unfit.is_backing_off) {
            self.backoff = (self.backoff * 2).clamp(CHECK_EVERY, LONGEST_BACKOFF);
            (unfit.check_at, unfit.is_backing_off, unfit.failing_since) = (now + self.backoff, true, None);
        }
    }

    pub fn handle_check(&mut self, began: Duration, result: Result<(), Fault>) {
        let Some(unfit) = &mut self.unfit else { return };
        match result {
            Ok(()) if unfit.check_at <= began => (self.unfit, self.fit_since) = (None, began),
            Ok(()) => {}
            Err(fault) => {
                unfit.needs.insert(fault.need);
                unfit.cause = fault.cause;
                unfit.failing_since.get_or_insert(began);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn only_a_check_that_began_after_every_fault_makes_it_fit() {
        let mut fitness = Fitness::default();
        fitness.handle_fault(secs(0), &Fault::new(Need::Disk, "full"));
        assert_eq!((fitness.cause(), fitness.poll_check(secs(0))), (Some("full"), None));
        fitness.handle_check(secs(1), Err(Fault::new(Need::Disk, "read-only")));
        assert_eq!((fitness.cause(), fitness.failing_for(secs(4))), (Some("read-only"), Some(secs(3))));

        fitness.handle_fault(secs(5), &Fault::new(Need::Shell, "gone"));
        fitness.handle_check(secs(4), Ok(()));
        assert_eq!(fitness.poll_check(secs(6)), Some([Need::Disk, Need::Shell].into()));
        fitness.handle_check(secs(6), Ok(()));
        assert_eq!((fitness.cause(), fitness.failing_for(secs(6))), (None, None));
    }

    #[test]
    fn a_shortage_is_shared_by_the_attempts_that_ran_through_it_and_end_soon() {
        let (mut fitness, full) = (Fitness::default(), Fault::new(Need::Disk, "full"));
        fitness.handle_attempt_fault(secs(5), &full);
        fitness.handle_attempt_fault(secs(6), &Fault::new(Need::Shell, "gone"));
        let shared =
            [(4, 15), (4, 16), (6, 7)].map(|(from, to)| fitness.shortage_since(secs(from), secs(to)));
        assert_eq!(shared, [Some(full), None, None]);
    }

    #[test]
    fn backoffs_double_with_each_round_of_transient_faults_and_are_forgotten() {
        let (mut fitness, mut now, fault) = (Fitness::default(), 0, Fault::new(Need::Disk, "full"));
        let backoffs = [0, 0, 0, 0, 0, 59, 60].map(|fit_for| {
            now += fit_for;
            for _attempt in 0..3 {
                fitness.handle_transient_fault(secs(now), &fault);
            }
            let backoff = (0..).find(|backoff| fitness.poll_check(secs(now + backoff)).is_some()).unwrap();
            now += backoff;
            fitness.handle_check(secs(now), Ok(()));
            backoff
        });
        assert_eq!(backoffs, [1, 2, 4, 8, 16, 16, 1]);
    }
}
