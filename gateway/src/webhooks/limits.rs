//! What one gateway takes for each workflow's webhook, so that no sender can crowd out another.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use porpoise_engine::DELIVERIES_KEPT;

/// GitHub's and GitLab's own limit, whether they mean MB or MiB.
pub(crate) const MAX_BODY_BYTES: usize = 25 << 20;
/// The memory that one body may take once it is parsed.
pub(crate) const MAX_PARSED_BYTES: usize = 256 << 20;
/// Verified ones. Forgeries are not counted, or they could shut the true sender out.
pub(crate) const MAX_PER_SECOND: u32 = 10_000;

/// Only workflows that have had a webhook get an entry.
#[derive(Default)]
pub(crate) struct RateLimits(Mutex<BTreeMap<String, Count>>);

#[derive(Default)]
struct Count {
    second: i64,
    verified: u32,
    last_refusal: i64,
    recorded: usize,
}

impl RateLimits {
    fn with<T>(&self, workflow: &str, act: impl FnOnce(&mut Count) -> T) -> T {
        act(self.0.lock().entry(workflow.into()).or_default())
    }

    /// Counts a verified delivery, and says whether it is within the rate.
    pub fn admit(&self, workflow: &str, second: i64) -> bool {
        self.with(workflow, |count| {
            count.verified =
                if std::mem::replace(&mut count.second, second) == second { count.verified + 1 } else { 1 };
            count.verified <= MAX_PER_SECOND
        })
    }

    /// Anyone can cause a refusal, so only one a second is written to the store.
    pub fn may_record_refusal(&self, workflow: &str, second: i64) -> bool {
        self.with(workflow, |count| std::mem::replace(&mut count.last_refusal, second) != second)
    }

    /// Counts a record, and says whether it is time to trim them, as it is at the first after a start.
    pub fn is_trim_due(&self, workflow: &str) -> bool {
        self.with(workflow, |count| {
            count.recorded += 1;
            count.recorded % DELIVERIES_KEPT == 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_workflow_at_its_limits_does_not_limit_another() {
        let limits = RateLimits::default();
        assert!((0..MAX_PER_SECOND).all(|_| limits.admit("a", 7)));
        assert_eq!([limits.admit("a", 7), limits.admit("b", 7), limits.admit("a", 8)], [false, true, true]);
    }
}
