//! How many of one caller's refusals a gateway records one by one. The rest are counted.

use std::collections::BTreeMap;
use std::{mem, time::Duration};

use parking_lot::Mutex;
use porpoise_engine::{Change, Now, Refusal};
use porpoise_schema::Project;

const PERIOD: Duration = Duration::from_secs(600);
const MAX_A_PERIOD: u32 = 60;
/// A caller with a role for all projects can name any number of them. Past this many, their counts are the install's.
const MAX_COUNTS: usize = 8;

/// Only a caller whom the gateway knows can be refused, so strangers cannot make it grow. Each has one period for its own
/// projects and one for all else, so that what a project's admins can read depends on nothing that they cannot.
#[derive(Default)]
pub(crate) struct RefusalLimits(Mutex<BTreeMap<(String, bool), Period>>);

struct Period {
    /// On the steady clock.
    ends: i64,
    recorded: u32,
    /// By the project whose admins may read the count.
    left_out: BTreeMap<Option<Project>, Count>,
}

struct Count {
    first: Refusal,
    count: u64,
    has_risen: bool,
}

impl RefusalLimits {
    /// Whether it is to be recorded by itself.
    pub fn admit(&self, refusal: &Refusal) -> bool {
        let mut periods = self.0.lock();
        let new = || Period { ends: refusal.at.after(PERIOD).steady, recorded: 0, left_out: BTreeMap::new() };
        let period = periods.entry((refusal.by.name.clone(), refusal.is_member)).or_insert_with(new);
        if period.recorded < MAX_A_PERIOD {
            period.recorded += 1;
            return true;
        }
        let has_room =
            period.left_out.len() < MAX_COUNTS || period.left_out.contains_key(&refusal.change.project);
        let project = refusal.change.project.clone().filter(|_| refusal.is_member && has_room);
        let first = || {
            let change = Change::new("audit.limit", project.as_ref(), &refusal.by.name);
            Count { first: Refusal { change, ..refusal.clone() }, count: 0, has_risen: false }
        };
        let count = period.left_out.entry(project.clone()).or_insert_with(first);
        (count.count, count.has_risen) = (count.count + 1, true);
        false
    }

    /// The entries whose counts have risen since the last call. It also ends the periods whose time is over.
    pub fn poll_counts(&self, now: Now) -> Vec<Refusal> {
        let mut periods = self.0.lock();
        let counts = periods.values_mut().flat_map(|period| period.left_out.values_mut());
        let risen =
            counts.filter_map(|count| mem::take(&mut count.has_risen).then(|| count.entry())).collect();
        periods.retain(|_, period| period.ends > now.steady);
        risen
    }
}

impl Count {
    fn entry(&self) -> Refusal {
        let minutes = PERIOD.as_secs() / 60;
        let detail = format!(
            "{} more refusals are left out: the limit is {MAX_A_PERIOD} in {minutes} minutes",
            self.count
        );
        Refusal { change: self.first.change.clone().with(detail), ..self.first.clone() }
    }
}

#[cfg(test)]
mod tests {
    use porpoise_schema::Actor;

    use super::*;

    const START: Now = Now { wall: 0, steady: 0 };

    fn refusal(by: &str, project: &str, is_member: bool) -> Refusal {
        let change = Change::new("secret.set", Some(&Project::from_stored(project)), "/v1/secrets/a");
        Refusal { by: Actor::named(by), at: START, change, is_member }
    }

    fn store(limits: &RefusalLimits, now: Now) -> Vec<(Option<String>, u64)> {
        let count = |Refusal { change, .. }| {
            (
                change.project.map(String::from),
                change.detail.unwrap().split(' ').next().unwrap().parse().unwrap(),
            )
        };
        limits.poll_counts(now).into_iter().map(count).collect()
    }

    #[test]
    fn a_caller_past_the_limit_is_counted_until_the_period_ends_and_limits_no_other() {
        let limits = RefusalLimits::default();
        assert!((0..MAX_A_PERIOD).all(|_| limits.admit(&refusal("eve", "own", true))));
        assert!((0..MAX_A_PERIOD).all(|_| limits.admit(&refusal("eve", "other", false))));
        for (project, is_member) in [("own", true), ("own", true), ("other", false)] {
            assert!(!limits.admit(&refusal("eve", project, is_member)));
        }
        assert!(limits.admit(&refusal("ana", "own", true)));
        assert_eq!(store(&limits, START), [(None, 1), (Some("own".into()), 2)]);
        assert!(!limits.admit(&refusal("eve", "own", true)));
        assert_eq!(store(&limits, START.after(PERIOD)), [(Some("own".into()), 3)]);
        assert!(limits.admit(&refusal("eve", "own", true)));
    }

    #[test]
    fn naming_many_projects_makes_few_counts() {
        let limits = RefusalLimits::default();
        (0..1000).for_each(|n| _ = limits.admit(&refusal("eve", &format!("p{n}"), true)));
        let counts = store(&limits, START);
        assert_eq!((counts.len(), counts.iter().map(|it| it.1).sum()), (MAX_COUNTS + 1, 940));
    }
}
