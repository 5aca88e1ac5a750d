//! What all the parts of one simulation share: time, chance, the judge and the record of events.

use std::{
    collections::BTreeMap,
    fmt,
    ops::RangeInclusive,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tokio::time::Instant;

use crate::{
    Check, Violation,
    judge::{Judge, Verdict},
    link::Weather,
    scenario::Scenario,
};

/// How often each kind of thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// What came of one seed.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// The first broken promise, and the virtual time at which it broke.
    pub violation: Option<(Duration, Violation)>,
    pub tally: Tally,
    /// Every event up to the violation, if a trace was asked for.
    pub trace: Vec<String>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Chance(Mutex<Xoshiro256PlusPlus>);

impl Chance {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    pub fn seed(&self) -> u64 {
        lock(&self.0).random()
    }

    pub fn within(&self, range: RangeInclusive<u64>) -> u64 {
        lock(&self.0).random_range(range)
    }

    pub fn percent(&self, chance: u64) -> bool {
        self.within(0..=99) < chance
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.within(0..=choices.len() as u64 - 1) as usize]
    }

    /// In whole milliseconds, which is as fine as tokio's timers go.
    pub fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_millis(self.within(0..=longest.as_millis() as u64))
    }
}

pub(crate) struct World {
    pub scenario: Arc<Scenario>,
    pub chance: Chance,
    pub weather: Mutex<Weather>,
    began: Instant,
    tracing: bool,
    judge: Mutex<Judge>,
    report: Mutex<Report>,
}

impl World {
    pub fn new(scenario: Scenario, chance: Chance, tracing: bool) -> Arc<Self> {
        let scenario = Arc::new(scenario);
        let judge = Mutex::new(Judge::new(scenario.clone()));
        let (weather, report) = Default::default();
        Arc::new(Self { scenario, chance, weather, began: Instant::now(), tracing, judge, report })
    }

    /// The true time, which no simulated clock's skew touches.
    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub async fn sleep_until(&self, time: Option<Duration>) {
        match time {
            Some(time) => tokio::time::sleep_until(self.began + time).await,
            None => std::future::pending().await,
        }
    }

    /// A panic in `part` is a violation.
    pub fn spawn(self: &Arc<Self>, part: impl Future<Output = ()> + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            if let Err(panic) = AssertUnwindSafe(part).catch_unwind().await {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
                world.fail(Violation { check: Check::NoCrash, detail: text.unwrap_or("a panic").into() });
            }
        });
    }

    pub fn trace(&self, event: fmt::Arguments) {
        if self.tracing && !self.has_failed() {
            let line = format!("{:8.3} {event}", self.now().as_secs_f64());
            lock(&self.report).trace.push(line);
        }
    }

    pub fn count(&self, what: &'static str) {
        *lock(&self.report).tally.entry(what).or_default() += 1;
    }

    pub fn judge(&self) -> MutexGuard<'_, Judge> {
        lock(&self.judge)
    }

    /// Shows the judge an event, and keeps the first violation.
    pub fn check(&self, event: impl FnOnce(&mut Judge) -> Verdict) {
        let verdict = event(&mut self.judge());
        if let Err(violation) = verdict {
            self.fail(violation);
        }
    }

    pub fn fail(&self, violation: Violation) {
        lock(&self.report).violation.get_or_insert((self.now(), violation));
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.report).violation.is_some()
    }

    pub fn take_report(&self) -> Report {
        self.judge().outcomes().for_each(|what| self.count(what));
        std::mem::take(&mut lock(&self.report))
    }
}
