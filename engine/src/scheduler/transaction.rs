//! The state of one scheduler transaction.

mod budget;
mod leases;
mod queue;
mod records;
mod shares;
mod upstream_events;

use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{any::Any, collections::BTreeMap, panic::AssertUnwindSafe};

use futures::FutureExt;
use porpoise_schema::keys::{self, Key, Rank, Term};
use porpoise_schema::record::{self, AuditEntry, End, Execution, Held, Run};
use porpoise_schema::{AttemptId, RunId, SessionId};
use porpoise_store::Transaction;
use prost::Message;

use self::{
    budget::Budget, leases::Leases, queue::QueueChanges, records::Records, shares::Shares,
    upstream_events::UpstreamEvents,
};
use super::Scheduler;
use crate::error::{Error, Result};
use crate::rules::job::{GlobalJob, Job};
use crate::rules::{semaphore::Request, shards::Shards};
use crate::storage::{self, alerts::Raised, format::format_in_force, search::INDEXED_SINCE};
use crate::telemetry::{Event, Notification};
use crate::time::Now;

/// The due time of work that is left over, which no clock can be behind.
pub(super) const AT_ONCE: i64 = 0;

/// It keeps the records that it has read, a work list of jobs, and the tasks that it has made ready, and writes them
/// all in [`Self::flush`]. Put jobs on the list, then [`run`](super::work::run) them, and claim if there are workers.
pub(crate) struct SchedulerTx<'a> {
    pub scheduler: &'a Scheduler,
    pub tx: &'a Transaction,
    pub now: Now,
    pub leases: Leases<'a>,
    pub shares: Shares<'a>,
    pub(super) shards: Arc<Shards>,
    pub(super) records: Records<'a>,
    pub(super) budget: Budget<'a>,
    pub(super) queue: QueueChanges<'a>,
    pub(super) upstream_events: UpstreamEvents<'a>,
    pub(super) semaphores: BTreeMap<Key, Requests>,
    /// The work list.
    pub(super) jobs: Vec<Listed>,
    /// These wait for an empty work list.
    pub(super) global_jobs: BTreeMap<RunId, GlobalJob>,
    /// What workers have said of the attempts that they report here.
    pub(super) executions: BTreeMap<AttemptId, Execution>,
    /// A task has been given to a worker here.
    pub(super) has_claimed: bool,
    /// The runs that failed an earlier try, with the cause, and the jobs deferred because of that.
    pub(super) broken: &'a BTreeMap<RunId, String>,
    pub(super) deferred: BTreeMap<RunId, Vec<Job>>,
    /// For the starts that this commit stores, whose entries share keys.
    pub(super) audited: Vec<AuditEntry>,
    /// The runs that it stores, if they have terms.
    pub(super) indexed: Vec<(RunId, Vec<Term>)>,
    /// The runs that have succeeded or failed here, in that order, and what else rules may send alerts for.
    pub(super) verdicts: Vec<RunId>,
    pub raised: Vec<Raised>,
    /// The tasks that have succeeded here, and whose assets are still to be updated.
    pub(super) produced: Vec<(RunId, u32)>,
    notifications: Vec<Notification>,
    has_set_timer: bool,
}

pub(super) struct Listed {
    pub run: RunId,
    pub job: Job,
    /// It was deferred by a quarantine, which ends if it can be done.
    pub was_quarantined: bool,
}

/// What is asked of one semaphore.
#[derive(Default)]
pub(super) struct Requests {
    /// The last request of each.
    pub by_rank: BTreeMap<Rank, Request>,
    /// For a concurrency limit: the workflow, and the limit that holds if that has been deleted.
    pub workflow: Option<(String, u32)>,
}

impl<'a> SchedulerTx<'a> {
    pub(super) fn new(
        scheduler: &'a Scheduler,
        tx: &'a Transaction,
        now: Now,
        broken: &'a BTreeMap<RunId, String>,
    ) -> Self {
        Self {
            scheduler,
            tx,
            now,
            leases: Leases::new(tx),
            shares: Shares::new(tx, now),
            shards: scheduler.shards(),
            records: Records::new(tx, &scheduler.plans),
            budget: Budget::new(tx),
            queue: QueueChanges::new(tx),
            upstream_events: UpstreamEvents::new(tx),
            semaphores: BTreeMap::new(),
            jobs: Vec::new(),
            global_jobs: BTreeMap::new(),
            executions: BTreeMap::new(),
            has_claimed: false,
            broken,
            deferred: BTreeMap::new(),
            audited: Vec::new(),
            indexed: Vec::new(),
            verdicts: Vec::new(),
            raised: Vec::new(),
            produced: Vec::new(),
            notifications: Vec::new(),
            has_set_timer: false,
        }
    }

    /// The record of a run, as this transaction has it.
    pub async fn run(&mut self, id: RunId) -> Result<Arc<Run>> {
        self.records.fetch(vec![id], Vec::new()).await?;
        Ok(self.records.of(id).run())
    }

    pub fn push(&mut self, run: RunId, job: Job) {
        self.jobs.push(Listed { run, job, was_quarantined: false });
    }

    pub fn push_global(&mut self, job: GlobalJob) {
        self.global_jobs.insert(storage::jobs::global_id(&job), job);
    }

    /// The requests to a semaphore. Even without any, its free slots are filled.
    pub fn semaphore(&mut self, key: Key) -> &mut BTreeMap<Rank, Request> {
        &mut self.semaphores.entry(key).or_default().by_rank
    }

    /// Ends an attempt that `session` is known to hold. Its lease must have been fetched.
    pub fn finish(&mut self, session: SessionId, attempt: AttemptId, held: Held, end: End) {
        self.shares.release(held.charge);
        self.leases.release(session, attempt, held.demand.unwrap_or_default());
        let AttemptId { run, task, number } = attempt;
        self.push(run, Job::Finish { task, attempt: number, end: Box::new(end) });
    }

    pub(super) fn set_timer(&mut self, due: i64, run: RunId, job: &Job) {
        self.store_timer(due, run, &storage::jobs::encode(job));
    }

    pub(super) fn store_timer(&mut self, due: i64, run: RunId, job: &record::Job) {
        self.tx.set(keys::timer(due, run, job), job.encode_to_vec());
        self.has_set_timer = true;
    }

    pub(super) fn clear_timer(&self, due: i64, run: RunId, job: &Job) {
        self.tx.clear(keys::timer(due, run, &storage::jobs::encode(job)));
    }

    pub(super) fn notify(&mut self, id: RunId, event: Event) {
        if self.scheduler.tracer.observer.is_some() {
            let (plan, run) = self.records.plan_and_run(id);
            self.notifications.push(Notification { id, run, plan, event });
        }
    }

    pub(super) async fn flush(mut self) -> Result<Vec<Notification>> {
        let id = (self.shards.own(), self.scheduler.serial.fetch_add(1, Relaxed));
        Box::pin(self.shares.write(&self.queue.added, id)).await?;
        if !self.indexed.is_empty() && format_in_force(self.tx).await? >= INDEXED_SINCE {
            self.indexed.iter().for_each(|(id, terms)| storage::search::index(self.tx, *id, terms));
        }
        if !self.raised.is_empty() {
            Box::pin(storage::alerts::raise(self.tx, &self.raised)).await?;
        }
        self.records.write();
        self.leases.write();
        storage::audit::write_all(self.tx, self.now, self.audited);
        self.scheduler.tracer.store_spans(self.tx, self.shards.own(), &self.notifications, self.now);
        self.queue.write();
        if self.has_set_timer {
            self.tx.add(keys::timer_signal(), 1);
        }
        Ok(self.notifications)
    }
}

/// Turns a failure or a panic of `work` into an error that names `run`. The transaction may be left half
/// changed, which is safe because an error discards it.
pub(super) async fn attributed<T>(run: RunId, work: impl Future<Output = Result<T>>) -> Result<T> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result.map_err(|error| error.in_run(run)),
        Err(panic) => Err(Error::Run { run, cause: format!("a bug in Porpoise: {}", panic_text(&*panic)) }),
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("panic")
}
