//! Changes to runs inside one transaction.
//!
//! A [`Step`] keeps the records that it has read, an agenda of jobs, and the tasks that it has made
//! ready. Drive it in this order: put jobs on the agenda (`start`, `finish`, `halt`, `push`), then
//! `work` and `claim` if there are workers. [`Engine::step`] does the work that is left, and writes it out.

mod abandon;
mod agenda;
mod backfills;
mod circles;
mod claim;
mod dependents;
mod edges;
mod evaluate;
mod gates;
mod items;
mod lifecycle;
mod news;
mod records;
mod reopen;
mod runs;
mod sweep;
mod waits;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use porpoise_schema::{
    AttemptId, Digest, RunId, SessionId,
    keys::{self, Key, Ready},
    record::{End, Job, JobKind, Lease, Work},
};
use porpoise_store::Transaction;
use prost::Message;

pub use self::waits::MAX_DEPTH;
pub(crate) use self::{abandon::Leftover, news::read_wanted, reopen::Marked};
use self::{gates::Moves, news::News, records::Records};
use crate::{Engine, Error, Event, Note, Now, Shards};

/// How many tasks one transaction may visit along edges or in a sweep. What is left of its agenda
/// after that goes under timers that are due at once.
const BUDGET: usize = 2048;
/// The budget also ends at this age, or once the transaction is large, well inside the store's limits, so that
/// a slow store or a costly expression makes pages smaller instead of failing the same page for ever.
const BUDGET_AGE: Duration = Duration::from_millis(500);
/// One large result must not put off its own successor, so the first few visits heed only this size.
const FIRST_VISITS: usize = 32;
const FIRST_VISITS_BYTES: usize = 4 << 20;
/// The due time of work that is left over, which no clock can be behind.
const AT_ONCE: i64 = 0;

pub(crate) struct Step<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) tx: &'a Transaction,
    now: Now,
    shards: Arc<Shards>,
    records: Records,
    agenda: Vec<(RunId, Job)>,
    /// Jobs that belong to no run, under an id made of what they are about. They wait for an empty agenda.
    chores: BTreeMap<RunId, Job>,
    gates: BTreeMap<Key, Moves>,
    news: News,
    budget: usize,
    /// Made ready here. One that is claimed here too is never written to the queue.
    fresh: BTreeSet<Ready>,
    /// By group, how the number of queued tasks in the store changes.
    depths: BTreeMap<String, i64>,
    notes: Vec<Note>,
    /// What workers have said of the attempts that they report here.
    pub(crate) works: BTreeMap<AttemptId, Work>,
    leases: BTreeMap<SessionId, Option<Lease>>,
    recounted: BTreeSet<SessionId>,
    timers_set: bool,
    /// A task has been given to a worker here.
    has_claimed: bool,
    /// Runs that broke an earlier try, with the cause, and the jobs put off because of that.
    broken: &'a BTreeMap<RunId, String>,
    put_off: BTreeMap<RunId, Vec<Job>>,
}

pub(crate) fn job(kind: JobKind, task: u32, offset: u32) -> Job {
    Job { kind: kind.into(), task, offset, ..Job::default() }
}

pub(crate) fn with_reason(job: Job, reason: String) -> Job {
    Job { end: Some(Box::new(End { reason, ..End::default() })), ..job }
}

impl Engine {
    /// Runs `body` on a [`Step`] and commits it. If the work on a run fails or panics, the whole is
    /// done again with that run set aside, so that it holds up no other.
    pub(crate) async fn step<I: Sync + ?Sized, T: Send>(
        &self,
        now: Now,
        input: &I,
        body: impl for<'s, 'a> Fn(&'s mut Step<'a>, &'s I) -> BoxFuture<'s, Result<T, Error>> + Sync,
    ) -> Result<T, Error> {
        let mut broken = BTreeMap::new();
        loop {
            let (known, body) = (&broken, &body);
            let result = self.store.transact(|tx| async move {
                let mut step = Step::new(self, &tx, now, known);
                let value = body(&mut step, input).await?;
                Box::pin(step.work()).await?;
                Ok((value, step.flush().await?))
            });
            match result.await {
                Err(Error::Run { run, cause }) if !broken.contains_key(&run) => broken.insert(run, cause),
                result => {
                    let (value, notes) = result?;
                    self.awaited.tell(&notes);
                    self.observer.iter().for_each(|observer| observer.observe(&notes));
                    return Ok(value);
                }
            };
        }
    }
}

impl<'a> Step<'a> {
    fn new(engine: &'a Engine, tx: &'a Transaction, now: Now, broken: &'a BTreeMap<RunId, String>) -> Self {
        Self {
            engine,
            tx,
            now,
            shards: engine.shards(),
            records: Records::default(),
            agenda: Vec::new(),
            chores: BTreeMap::new(),
            gates: BTreeMap::new(),
            news: News::default(),
            budget: BUDGET,
            fresh: BTreeSet::new(),
            depths: BTreeMap::new(),
            notes: Vec::new(),
            works: BTreeMap::new(),
            leases: BTreeMap::new(),
            recounted: BTreeSet::new(),
            timers_set: false,
            has_claimed: false,
            broken,
            put_off: BTreeMap::new(),
        }
    }

    pub(crate) fn push(&mut self, run: RunId, job: Job) {
        if job.is_chore() {
            self.chores.insert(run, job);
        } else {
            self.agenda.push((run, job));
        }
    }

    fn push_chore(&mut self, kind: JobKind, subject: Vec<u8>, until: Vec<u8>) {
        let chore = Job { subject, until, ..job(kind, 0, 0) };
        let id = *Digest::of(&chore.encode_to_vec()).0.first_chunk().expect("a hash has sixteen bytes");
        self.push(RunId(id), chore);
    }

    fn is_full(&self) -> bool {
        if BUDGET - self.budget < FIRST_VISITS {
            self.tx.size() > FIRST_VISITS_BYTES
        } else {
            self.tx.is_large()
        }
    }

    fn spend(&mut self, visits: usize) {
        let is_spent = self.tx.age() > BUDGET_AGE || self.is_full();
        self.budget = if is_spent { 0 } else { self.budget.saturating_sub(visits) };
    }

    fn set_timer(&mut self, due: i64, run: RunId, job: &Job) {
        self.tx.set(keys::timer(due, run, job), job.encode_to_vec());
        self.timers_set = true;
    }

    fn note(&mut self, id: RunId, event: Event) {
        if self.engine.observer.is_some() {
            let loaded = self.records.of(id);
            self.notes.push(Note { id, run: loaded.run(), plan: loaded.plan.clone(), event });
        }
    }

    async fn flush(mut self) -> Result<Vec<Note>, Error> {
        self.set_aside().await?;
        self.records.write(self.tx);
        self.write_leases();
        self.engine.store_endings(self.tx, self.shards.own(), &self.notes, self.now);
        if !self.fresh.is_empty() {
            self.tx.add(keys::ready_signal(), 1);
        }
        for ready in self.fresh {
            self.tx.set(ready.key(), Vec::new());
            *self.depths.entry(ready.queue.group).or_default() += 1;
        }
        for (group, &change) in self.depths.iter().filter(|(_, change)| **change != 0) {
            self.tx.add(keys::queue_depth(group), change);
        }
        if self.timers_set {
            self.tx.add(keys::timer_signal(), 1);
        }
        Ok(self.notes)
    }
}
