//! Whether the worker can run tasks at all, and when it next looks. Times are on the monotonic clock.

pub(crate) mod probe;

use std::{collections::BTreeSet, fmt::Display, io, time::Duration};

use prost::{Enumeration, Message};
use rustix::io::Errno;

pub(crate) const CHECK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// How long a script may take to end after it has met a shortage.
const SHARED_FOR: Duration = Duration::from_secs(10);
/// After this long without a fault, pauses start from the shortest again.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// Something that attempts need of their worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub(crate) enum Need {
    /// A work folder that takes their files.
    Disk = 0,
    /// Processes, memory and file descriptors.
    Processes = 1,
    /// A work folder whose files may be executed.
    Exec = 2,
    Shell = 3,
    Python = 4,
    Spark = 5,
    Flink = 6,
    Hadoop = 7,
}

/// A failure that is the worker's and not a task's.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Fault {
    #[prost(enumeration = "Need", tag = "1")]
    pub need: i32,
    /// It is shown with the worker, so it holds nothing that a secret could be in.
    #[prost(string, tag = "2")]
    pub cause: String,
}

impl Fault {
    pub fn new(need: Need, cause: impl Into<String>) -> Self {
        Self { need: need.into(), cause: cause.into() }
    }

    pub fn disk(doing: impl Display, error: &io::Error) -> Self {
        let need = if is_shortage(error) { Need::Processes } else { Need::Disk };
        Self::new(need, format!("cannot {doing}: {error}"))
    }

    pub fn process(error: &io::Error) -> Self {
        Self::new(Need::Processes, format!("cannot start a process: {error}"))
    }
}

/// Whether the machine has run out of processes, memory or file descriptors.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE))
}

/// Why an attempt cannot go on.
#[derive(Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// The reason why it fails.
    Task(String),
    Worker(Fault),
}

impl From<String> for Obstacle {
    fn from(reason: String) -> Self {
        Self::Task(reason)
    }
}

impl From<Fault> for Obstacle {
    fn from(fault: Fault) -> Self {
        Self::Worker(fault)
    }
}

/// A fault makes the worker unfit, and only a check that began after it makes the worker fit again.
#[derive(Default)]
pub(crate) struct Fitness {
    trouble: Option<Trouble>,
    /// The last pause after a fault that no check confirmed.
    pause: Duration,
    fit_since: Duration,
    /// The last fault of the disk, which attempts share, and when it was met.
    shortage: Option<(Duration, Fault)>,
}

#[derive(Default)]
struct Trouble {
    cause: String,
    needs: BTreeSet<Need>,
    check_at: Duration,
    is_pausing: bool,
    failing_since: Option<Duration>,
}

impl Fitness {
    /// Why the worker is unfit, if it is.
    pub fn cause(&self) -> Option<&str> {
        self.trouble.as_ref().map(|trouble| trouble.cause.as_str())
    }

    /// For how long every check has failed.
    pub fn failing_for(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.trouble.as_ref()?.failing_since?))
    }

    /// What to check, if a check is due.
    pub fn poll_check(&self, now: Duration) -> Option<BTreeSet<Need>> {
        self.trouble.as_ref().filter(|trouble| trouble.check_at <= now).map(|trouble| trouble.needs.clone())
    }

    /// The shortage that an attempt which has just failed may have met too. The attempt that found it has freed
    /// what it held, so this one's supervisor may have found nothing.
    pub fn shortage_since(&self, started: Duration, now: Duration) -> Option<Fault> {
        let (met, fault) = self.shortage.as_ref()?;
        (started <= *met && now <= *met + SHARED_FOR).then(|| fault.clone())
    }

    /// A fault at the moment when an attempt meets it.
    pub fn handle_sighting(&mut self, now: Duration, fault: &Fault) {
        if fault.need() == Need::Disk {
            self.shortage = Some((now, fault.clone()));
        }
        self.handle_fault(now, fault);
    }

    pub fn handle_fault(&mut self, now: Duration, fault: &Fault) {
        if self.trouble.is_none() && self.fit_since + FORGET_AFTER <= now {
            self.pause = Duration::ZERO;
        }
        let trouble =
            self.trouble.get_or_insert_with(|| Trouble { cause: fault.cause.clone(), ..Trouble::default() });
        trouble.needs.insert(fault.need());
        trouble.check_at = trouble.check_at.max(now + CHECK_EVERY);
    }

    /// A fault that went with its attempt, as when a task's files do not fit. The same task would bring it
    /// back, so the worker leaves it to others for longer each time.
    pub fn handle_passing_fault(&mut self, now: Duration, fault: &Fault) {
        self.handle_fault(now, fault);
        if let Some(trouble) = self.trouble.as_mut().filter(|trouble| !trouble.is_pausing) {
            self.pause = (self.pause * 2).clamp(CHECK_EVERY, LONGEST_PAUSE);
            (trouble.check_at, trouble.is_pausing, trouble.failing_since) = (now + self.pause, true, None);
        }
    }

    pub fn handle_check(&mut self, began: Duration, result: Result<(), Fault>) {
        let Some(trouble) = &mut self.trouble else { return };
        match result {
            Ok(()) if trouble.check_at <= began => (self.trouble, self.fit_since) = (None, began),
            Ok(()) => {}
            Err(fault) => {
                trouble.needs.insert(fault.need());
                trouble.cause = fault.cause;
                trouble.failing_since.get_or_insert(began);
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

        fitness.handle_fault(secs(5), &Fault::new(Need::Python, "gone"));
        fitness.handle_check(secs(4), Ok(()));
        assert_eq!(fitness.poll_check(secs(6)), Some([Need::Disk, Need::Python].into()));
        fitness.handle_check(secs(6), Ok(()));
        assert_eq!((fitness.cause(), fitness.failing_for(secs(6))), (None, None));
    }

    #[test]
    fn a_shortage_is_shared_by_the_attempts_that_ran_through_it_and_end_soon() {
        let (mut fitness, full) = (Fitness::default(), Fault::new(Need::Disk, "full"));
        fitness.handle_sighting(secs(5), &full);
        fitness.handle_sighting(secs(6), &Fault::new(Need::Python, "gone"));
        let shared =
            [(4, 15), (4, 16), (6, 7)].map(|(from, to)| fitness.shortage_since(secs(from), secs(to)));
        assert_eq!(shared, [Some(full), None, None]);
    }

    #[test]
    fn pauses_double_with_each_round_of_passing_faults_and_are_forgotten() {
        let (mut fitness, mut now, fault) = (Fitness::default(), 0, Fault::new(Need::Disk, "full"));
        let pauses = [0, 0, 0, 0, 0, 59, 60].map(|fit_for| {
            now += fit_for;
            for _attempt in 0..3 {
                fitness.handle_passing_fault(secs(now), &fault);
            }
            let pause = (0..).find(|pause| fitness.poll_check(secs(now + pause)).is_some()).unwrap();
            now += pause;
            fitness.handle_check(secs(now), Ok(()));
            pause
        });
        assert_eq!(pauses, [1, 2, 4, 8, 16, 16, 1]);
    }
}
