//! What one gateway takes for each workflow's webhook, so that no sender can crowd out another.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use porpoise_engine::DELIVERIES_KEPT;

/// GitHub's and GitLab's own limit, whether they mean MB or MiB.
pub(crate) const MAX_BODY_BYTES: usize = 25 << 20;
/// Of the bodies that are arriving or being dealt with: one workflow's, and all of them.
const MAX_HELD_EACH: usize = 64 << 20;
const MAX_HELD: usize = 256 << 20;
/// Verified ones. Forgeries are not counted, or they could shut the true sender out.
pub(crate) const MAX_A_SECOND: u32 = 10_000;

#[derive(Default)]
pub(crate) struct Limits(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    held: usize,
    /// Only workflows that have had a webhook get an entry.
    hooks: BTreeMap<String, Count>,
}

#[derive(Default)]
struct Count {
    held: usize,
    second: i64,
    verified: u32,
    last_refusal: i64,
    recorded: usize,
}

/// Bytes of one body, which are counted until it is dropped.
pub(crate) struct Held<'a> {
    limits: &'a Limits,
    workflow: &'a str,
    bytes: usize,
}

impl Limits {
    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, workflow: &str, act: impl FnOnce(&mut Count, &mut usize) -> T) -> T {
        let Counts { held, hooks } = &mut *self.lock();
        act(hooks.entry(workflow.into()).or_default(), held)
    }

    pub fn hold<'a>(&'a self, workflow: &'a str) -> Held<'a> {
        Held { limits: self, workflow, bytes: 0 }
    }

    /// Counts a verified delivery, and says whether it is within the rate.
    pub fn admit(&self, workflow: &str, second: i64) -> bool {
        self.with(workflow, |count, _| {
            count.verified =
                if std::mem::replace(&mut count.second, second) == second { count.verified + 1 } else { 1 };
            count.verified <= MAX_A_SECOND
        })
    }

    /// Anyone can cause a refusal, so only one a second is written to the store.
    pub fn may_record_refusal(&self, workflow: &str, second: i64) -> bool {
        self.with(workflow, |count, _| std::mem::replace(&mut count.last_refusal, second) != second)
    }

    /// Counts a record, and says whether it is time to trim them, as it is at the first after a start.
    pub fn is_trim_due(&self, workflow: &str) -> bool {
        self.with(workflow, |count, _| {
            count.recorded += 1;
            count.recorded % DELIVERIES_KEPT == 1
        })
    }
}

impl Held<'_> {
    /// False if there is no room.
    pub fn grow(&mut self, bytes: usize) -> bool {
        self.limits.with(self.workflow, |count, all| {
            let fits = count.held + bytes <= MAX_HELD_EACH && *all + bytes <= MAX_HELD;
            for total in [&mut count.held, all, &mut self.bytes].into_iter().filter(|_| fits) {
                *total += bytes;
            }
            fits
        })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.limits.with(self.workflow, |count, all| {
            (count.held, *all) = (count.held - self.bytes, *all - self.bytes)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_workflow_at_its_limits_leaves_room_for_another() {
        let limits = Limits::default();
        let mut greedy = limits.hold("a");
        assert!(
            greedy.grow(MAX_HELD_EACH) && !limits.hold("a").grow(1) && limits.hold("b").grow(MAX_BODY_BYTES)
        );
        drop(greedy);
        assert!(limits.hold("a").grow(MAX_HELD_EACH));

        assert!((0..MAX_A_SECOND).all(|_| limits.admit("a", 7)));
        assert_eq!([limits.admit("a", 7), limits.admit("b", 7), limits.admit("a", 8)], [false, true, true]);
    }
}
