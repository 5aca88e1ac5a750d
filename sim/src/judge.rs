//! The promises, checked at every commit, every answer to a client and every start of an attempt.
//!
//! The judge has two witnesses: a mirror of the store, and the ledger that attempts write. It shares
//! the store's key and record formats with the product, and none of its rules.

/// Returns a [`Violation`] of a [`Check`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $check:ident, $($detail:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Violation { check: $crate::Check::$check, detail: format!($($detail)+) });
        }
    };
}

mod agreement;
mod backfills;
mod dependents;
mod gates;
mod items;
mod leases;
mod ledger;
mod mirror;
mod order;
mod outcomes;
mod retries;
mod runs;
mod schedules;
mod tasks;
mod waits;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Range,
    sync::Arc,
    time::Duration,
};

use porpoise_schema::{AttemptId, RunId, SessionId, record::End};
use porpoise_store::Landed;
use tokio::sync::oneshot;

pub(crate) use self::ledger::stamp;
use self::{
    ledger::Entry,
    mirror::{Change, Mirror, TaskId},
};
use crate::{
    flow::{Flow, Step},
    scenario::Scenario,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// A start, a cancel or an approval that was answered is in the store.
    Acknowledged,
    OneRunAKey,
    /// Each instant has one run, or is recorded as skipped where its policy allows that.
    Instants,
    /// A backfill runs each instant once, within its limit.
    Backfills,
    /// What has ended changes only through a retry, which runs exactly what did not succeed and what follows.
    FinalIsFinal,
    /// Pools and concurrency limits are never exceeded, leak no place and leave none free while anyone waits.
    Limits,
    /// A dependent ends only for a cause, and misses none.
    Dependents,
    /// A handler runs if and only if its event has come, and its run ends after it.
    Handlers,
    /// A task is decided once, after its needs, and as its `when` says.
    Edges,
    /// Each attempt is claimed once, after the one before it has ended, and starts only where it was claimed.
    OneClaim,
    OneStart,
    /// Items start in order and within their limit, and their task ends as they do.
    Items,
    /// An approval ends as it was answered, and a `workflow` task as and after its one child does.
    Waits,
    /// Two attempts of a task are alive together only if one is on a frozen machine.
    NoOverlap,
    AtMostOnce,
    /// What is recorded for an attempt is what that attempt did.
    OwnResult,
    /// Failures use up retries, and losses do not.
    Retries,
    /// Nothing is claimed for a halted or paused run, and nothing is cancelled in any other.
    Halts,
    /// A run's final state follows from its tasks'.
    RunState,
    /// The queue, the held attempts, the leases and the timers agree with the tasks' records.
    Agreement,
    ClaimOrder,
    /// A session ends only after a whole lease without a renewal, and a short outage costs no attempt.
    Leases,
    /// Nothing panics, and no run is set aside.
    NoCrash,
    /// Once the faults stop, all runs end and nothing is left.
    AllEnds,
    /// Once the faults stop, a new run succeeds.
    WorkSucceeds,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

pub(crate) type Verdict = Result<(), Violation>;

pub(crate) struct Judge {
    scenario: Arc<Scenario>,
    store: Mirror,
    ledger: BTreeMap<AttemptId, Entry>,
    /// Every claim and every result that was ever committed.
    claims: BTreeMap<AttemptId, SessionId>,
    results: BTreeMap<AttemptId, End>,
    /// When each session's last renewal landed.
    renewed: BTreeMap<SessionId, Duration>,
    leaving: BTreeSet<SessionId>,
    outages: Vec<Range<Duration>>,
    awaiting_move: Vec<oneshot::Sender<()>>,
    past: Past,
}

/// What a retry wipes from the store.
#[derive(Default)]
struct Past {
    cancelled: BTreeSet<RunId>,
    /// The generation in which each task last ended.
    ended_in: BTreeMap<TaskId, u32>,
    /// What a retry of each ended run must run again.
    again: BTreeMap<RunId, BTreeSet<u32>>,
    /// The flows and their tasks that have ever succeeded, and the flows of which a run has ever ended.
    successes: BTreeSet<(String, Option<u32>)>,
    ends: BTreeSet<String>,
}

impl Judge {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        let (store, ledger, claims, results, renewed, leaving, outages) = Default::default();
        Self {
            scenario,
            store,
            ledger,
            claims,
            results,
            renewed,
            leaving,
            outages,
            awaiting_move: Vec::new(),
            past: Past::default(),
        }
    }

    pub fn handle_commit(
        &mut self,
        landed: &Landed,
        now: Duration,
        trace: &dyn Fn(fmt::Arguments),
    ) -> Verdict {
        let changes = self.store.apply(landed);
        let mut claimed = Vec::new();
        for change in &changes {
            trace(format_args!("commit {} of snapshot {}: {change}", landed.version, landed.read_version));
        }
        self.note_results(&changes);
        // One commit can end an attempt and claim the next, so results are taken first.
        for change in &changes {
            match change {
                Change::Attempt(id, attempt) => self.check_result(*id, attempt)?,
                Change::Worker(session, before, after) => self.check_session(*session, before, after, now)?,
                Change::Quarantine(run, cause) => {
                    return Err(Violation { check: Check::NoCrash, detail: format!("run {run}: {cause}") });
                }
                Change::Run(..) | Change::Task(..) => {}
            }
        }
        for change in &changes {
            match change {
                Change::Run(id, before, after) => self.check_run(*id, before.as_deref(), after)?,
                Change::Task(id, before, after) => {
                    claimed.extend(self.check_task(*id, before, after)?);
                    // Dropping a sender wakes its receiver.
                    self.awaiting_move.clear();
                }
                _ => {}
            }
        }
        self.note_endings(&changes)?;
        self.check_backfill()?;
        self.check_order(&claimed, &changes, landed)?;
        self.check_instants()?;
        if self.store.take_stirred() { self.check_agreement() } else { Ok(()) }
    }

    /// Completes at the next commit that changes a task.
    pub fn next_move(&mut self) -> oneshot::Receiver<()> {
        let (waiter, moved) = oneshot::channel();
        self.awaiting_move.push(waiter);
        moved
    }

    /// `None` if the attempt's run is not in the store.
    pub fn step(&self, id: AttemptId) -> Option<&Step> {
        self.store.runs.contains_key(&id.run).then(|| self.flow(id.run).step(id.task))
    }

    fn flow(&self, run: RunId) -> &Flow {
        self.scenario.flow(&self.store.runs[&run].workflow)
    }
}
