//! Pools and concurrency limits. Each is a semaphore: a limit, the holders of its slots, and a wait queue in the
//! order of claims.

use std::collections::BTreeSet;

use porpoise_schema::record::{Halt, Run, Semaphore};
use porpoise_schema::workflow::{Concurrency, WhenFull};
use porpoise_schema::{RunId, keys::Rank};

use super::job::Job;

/// The most of a wait queue that is admitted or searched at once, apart from those who have just joined it.
pub(crate) const QUEUE_PAGE: usize = 512;

/// What a task or a run asks of a semaphore. Each gives up what it had there before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Request {
    Release,
    Wait,
    /// It is skipped unless a slot is free.
    Try,
    /// It waits, and all but the `kept` newest waiters are skipped. If `cancels`, as many holders are cancelled.
    Displace {
        kept: u32,
        cancels: bool,
    },
}

/// A request, and what its maker had before.
#[derive(Clone, Copy)]
pub(crate) struct Requester {
    pub rank: Rank,
    pub request: Request,
    pub held: bool,
    pub waited: bool,
}

/// What changes at a semaphore, once the entries that its requesters had are cleared.
#[derive(Default)]
pub(crate) struct Settlement {
    pub record: Semaphore,
    /// These join the wait queue.
    pub queued: BTreeSet<Rank>,
    /// These were stored in the wait queue, and leave it.
    pub dequeued: Vec<Rank>,
    pub admitted: Vec<Rank>,
    pub jobs: Vec<(RunId, Job)>,
    /// Slots are left that the wait queue could fill.
    pub has_more: bool,
}

pub(crate) fn run_request(run: &Run, rule: &Concurrency) -> Request {
    match rule.when_full {
        // Someone has asked for this very run, and not for it to end another.
        _ if run.backfill.is_some() || run.generation > 1 => Request::Wait,
        // No other run would be started for its updates.
        _ if run.trigger == "asset" => Request::Wait,
        WhenFull::Wait => Request::Wait,
        WhenFull::Skip => Request::Try,
        WhenFull::Latest => Request::Displace { kept: 1, cancels: false },
        WhenFull::Replace => Request::Displace { kept: rule.limit, cancels: true },
    }
}

/// One transaction's requests to one semaphore.
pub(crate) struct Round<'a> {
    /// Its counts already include the requests.
    record: Semaphore,
    requesters: &'a [Requester],
    free: usize,
    most_admitted: usize,
}

impl<'a> Round<'a> {
    /// It admits up to `share`, or as many as there are requests.
    pub(crate) fn new(mut record: Semaphore, requesters: &'a [Requester], share: usize) -> Self {
        for it in requesters {
            record.held = record.held.saturating_sub(it.held.into());
            record.waiting =
                record.waiting.saturating_sub(it.waited.into()) + u64::from(it.request != Request::Release);
        }
        let free = record.limit().saturating_sub(record.held) as usize;
        Self { record, requesters, free, most_admitted: free.min(share.max(requesters.len())) }
    }

    /// How many of the first stored waiters, and of the oldest stored holders, [`Self::settle`] must be given.
    pub(crate) fn lookahead(&self) -> (usize, usize) {
        let (mut waiters, mut holders, own) = (self.most_admitted, 0, self.requesters.len());
        if let Some((kept, cancels)) = self.requesters.iter().filter_map(displacement).max() {
            waiters += QUEUE_PAGE + own;
            holders = if cancels { (self.record.waiting as usize).min(kept as usize) + own } else { 0 };
        }
        let waited = self.requesters.iter().filter(|it| it.waited).count();
        (if waiters > 0 { waiters + waited } else { 0 }, holders)
    }

    pub(crate) fn settle(self, waiters: &[Rank], holders: &[(RunId, u32)]) -> Settlement {
        let joining = self.requesters.iter().filter(|it| it.request != Request::Release);
        let queued = BTreeSet::from_iter(joining.clone().map(|it| it.rank));
        let mut queue = BTreeSet::from_iter(waiters.iter().copied());
        self.requesters.iter().for_each(|it| _ = queue.remove(&it.rank));
        queue.extend(&queued);

        let mut done = Settlement { record: self.record.clone(), queued, ..Settlement::default() };
        done.admitted = std::iter::from_fn(|| queue.pop_first()).take(self.most_admitted).collect();
        done.record.held += done.admitted.len() as u32;
        for rank in done.admitted.clone() {
            done.dequeue(rank, Job::Admitted { node: rank.task });
        }
        if done.admitted.len() < self.free {
            done.has_more = done.admitted.len() == self.most_admitted && done.record.waiting > 0;
            return done;
        }

        // It is full, so `when_full` applies to the runs that have just been left waiting.
        let (left, limit) =
            (Vec::from_iter(joining.filter(|it| queue.contains(&it.rank))), done.record.limit());
        for it in left.iter().filter(|it| it.request == Request::Try) {
            let reason = format!("its concurrency limit of {limit} was reached, and when_full is skip");
            done.dismiss(it.rank, reason);
            queue.remove(&it.rank);
        }
        let displacing = left.iter().filter_map(|it| Some((it.rank.run, displacement(it)?)));
        let Some((_, (kept, cancels))) = displacing.max() else { return done };
        let mut by_age = Vec::from_iter(queue.into_iter().take(QUEUE_PAGE + left.len()));
        by_age.sort_unstable_by_key(|rank| rank.run);
        let newest = by_age.last().expect("the run that displaces others is waiting").run;
        for &rank in &by_age[..by_age.len().saturating_sub(kept as usize)] {
            done.dismiss(rank, format!("run {newest} took its place in line"));
        }
        let mut holders = BTreeSet::from_iter(holders.iter().copied());
        self.requesters.iter().for_each(|it| _ = holders.remove(&(it.rank.run, it.rank.task)));
        holders.extend(done.admitted.iter().map(|rank| (rank.run, rank.task)));
        let count = if cancels { (done.record.waiting as usize).min(kept as usize) } else { 0 };
        let reason = Some(format!("replaced by run {newest}"));
        let cancel = Job::Halt { halt: Halt::Cancel, generation: None, reason };
        done.jobs.extend(holders.into_iter().take(count).map(|(run, _)| (run, cancel.clone())));
        done
    }
}

fn displacement(requester: &Requester) -> Option<(u32, bool)> {
    let Request::Displace { kept, cancels } = requester.request else { return None };
    Some((kept, cancels))
}

impl Settlement {
    fn dequeue(&mut self, rank: Rank, job: Job) {
        if !self.queued.remove(&rank) {
            self.dequeued.push(rank);
        }
        self.record.waiting = self.record.waiting.saturating_sub(1);
        self.jobs.push((rank.run, job));
    }

    fn dismiss(&mut self, rank: Rank, reason: String) {
        self.dequeue(rank, Job::Dismissed { reason: Some(reason) });
    }
}

#[cfg(test)]
mod tests {
    use porpoise_schema::Priority::Medium;

    use super::*;

    /// Runs are named by their ages. Returns the jobs, and then the counts of holders and waiters.
    fn settle(limit: u32, holders: &[u8], waiters: &[u8], requests: &[(u8, Request)]) -> String {
        let rank =
            |&age: &u8| Rank { run_priority: Medium, run: RunId([age; 16]), task_priority: Medium, task: 0 };
        let requesters = Vec::from_iter(requests.iter().map(|(age, request)| Requester {
            rank: rank(age),
            request: *request,
            held: holders.contains(age),
            waited: waiters.contains(age),
        }));
        let (held, waiting) = (holders.len() as u32, waiters.len() as u64);
        let round =
            Round::new(Semaphore { limit: Some(limit), held, waiting, ..Default::default() }, &requesters, 2);
        let ahead = round.lookahead();
        let holders = Vec::from_iter(holders.iter().take(ahead.1).map(|age| (rank(age).run, 0)));
        let done = round.settle(&Vec::from_iter(waiters.iter().take(ahead.0).map(rank)), &holders);
        let kind = |job| format!("{job:?}").split(' ').next().unwrap().to_owned();
        let jobs =
            String::from_iter(done.jobs.iter().map(|(run, job)| format!("{} {}, ", kind(job), run.0[0])));
        format!(
            "{jobs}{}+{}{}",
            done.record.held,
            done.record.waiting,
            if done.has_more { ", more" } else { "" }
        )
    }

    #[test]
    fn a_freed_slot_goes_to_the_best_of_those_who_waited_and_those_who_come() {
        use Request::{Release, Wait};
        assert_eq!(settle(1, &[1], &[3], &[(1, Release), (2, Wait)]), "Admitted 2, 1+1");
        assert_eq!(settle(1, &[1], &[2, 3], &[(1, Release), (2, Release), (4, Wait)]), "Admitted 3, 1+1");
        assert_eq!(settle(9, &[], &[1, 2, 3], &[]), "Admitted 1, Admitted 2, 2+1, more");
        assert_eq!(settle(1, &[1, 2], &[3], &[(1, Release)]), "1+1", "a smaller limit admits nobody");
    }

    #[test]
    fn when_full_applies_only_to_a_run_that_finds_no_slot() {
        let displace = |kept, cancels| Request::Displace { kept, cancels };
        assert_eq!(
            settle(1, &[], &[], &[(1, Request::Try), (2, Request::Try)]),
            "Admitted 1, Dismissed 2, 1+0"
        );
        assert_eq!(settle(1, &[1], &[2], &[(3, displace(1, false))]), "Dismissed 2, 1+1");
        assert_eq!(settle(2, &[1, 2], &[], &[(3, displace(2, true))]), "Halt 1, 2+1");
        assert_eq!(settle(2, &[1], &[], &[(3, displace(2, true))]), "Admitted 3, 2+0");
    }
}
