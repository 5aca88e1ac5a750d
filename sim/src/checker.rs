//! The promises, checked at every commit, every answer to a client and every start of an attempt.
//!
//! The checker has two sources: a mirror of the store, and what the attempts really did. It shares
//! the store's key and record formats with the product, and none of its rules.

/// Returns a [`Violation`] of a [`Check`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $check:ident, $($detail:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            use $crate::violation::{Check, Violation};
            return Err(Violation { check: Check::$check, detail: format!($($detail)+) });
        }
    };
}

mod agreement;
mod alerts;
mod amendments;
mod arguments;
mod assets;
mod attempts;
mod backfills;
mod claim_order;
mod dependents;
mod items;
mod leases;
mod mirror;
mod outcomes;
mod quorums;
mod retries;
mod room;
mod runs;
mod schedules;
mod semaphores;
mod shares;
mod state;
mod tasks;
mod upgrades;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, ops::Range, sync::Arc, time::Duration};

use porpoise_schema::{AttemptId, RunId, SessionId, keys, record::End};
use porpoise_store::{Commit, Landed};
use tokio::sync::oneshot;

use self::alerts::Received;
use self::attempts::Observed;
pub(crate) use self::mirror::label;
use self::mirror::{Change, Mirror, TaskId};
pub(crate) use self::upgrades::OLD_RELEASE_KEY;
use self::upgrades::Upgrade;
use crate::scenario::{Scenario, TaskSpec, Workflow};
use crate::violation::{Check, CheckResult, Violation};

#[derive(Default)]
pub(crate) struct Checker {
    scenario: Arc<Scenario>,
    store: Mirror,
    attempts: BTreeMap<AttemptId, Observed>,
    /// Every claim and every result that was ever committed.
    claims: BTreeMap<AttemptId, SessionId>,
    results: BTreeMap<AttemptId, End>,
    /// When each session's last renewal landed.
    renewed: BTreeMap<SessionId, Duration>,
    leaving: BTreeSet<SessionId>,
    outages: Vec<Range<Duration>>,
    task_watchers: Vec<oneshot::Sender<()>>,
    /// The last commit that was more than a heartbeat.
    last_change: u64,
    history: History,
    /// What the present commit may take back, by amending its run.
    amended: BTreeSet<TaskId>,
    received: Received,
    upgrade: Upgrade,
}

/// What a retry wipes from the store.
#[derive(Default)]
struct History {
    cancelled: BTreeSet<RunId>,
    /// The generation in which each task last ended.
    ended_in: BTreeMap<TaskId, u32>,
    /// What the latest retry of each ended run must run again.
    retry_sets: BTreeMap<RunId, BTreeSet<u32>>,
    /// Those that stand as succeeded because someone has said so.
    marked: BTreeSet<TaskId>,
    /// The items that had succeeded when their run was amended.
    kept: BTreeSet<TaskId>,
    /// The workflows and tasks that have ever succeeded, and the workflows of which a run has ever ended.
    successes: BTreeSet<(String, Option<u32>)>,
    ends: BTreeSet<String>,
    /// The successes that produce each asset, and how many of them each workflow has had a run for.
    updates: BTreeMap<String, u64>,
    consumed: BTreeMap<(String, String), u64>,
    /// The run that assets have last started of each workflow.
    triggered: BTreeMap<String, RunId>,
    /// The run that each workflow's state should be of.
    saved: BTreeMap<String, RunId>,
    /// What is counted and leaves no record.
    events: Vec<&'static str>,
}

impl Checker {
    pub fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, ..Self::default() }
    }

    pub fn handle_commit(
        &mut self,
        landed: &Landed,
        now: Duration,
        trace: &dyn Fn(fmt::Arguments),
    ) -> CheckResult {
        self.upgrade.check(landed)?;
        let reserved = self.reservations();
        let changes = self.store.apply(landed);
        let mut claimed = Vec::new();
        for change in &changes {
            trace(format_args!("commit {} of snapshot {}: {change}", landed.version, landed.read_version));
        }
        self.record_upstream_events(&changes);
        self.check_actions(&changes)?;
        self.note_resumed_groups(&changes);
        // One commit can end an attempt and claim the next, so results are taken first.
        for change in &changes {
            match change {
                Change::Attempt(id, attempt) => self.check_result(*id, attempt)?,
                Change::Worker(session, before, after) => self.check_session(*session, before, after, now)?,
                Change::Quarantine(run, cause) => {
                    return Err(Violation { check: Check::NoCrash, detail: format!("run {run}: {cause}") });
                }
                _ => {}
            }
        }
        for change in &changes {
            match change {
                Change::Run(id, before, after) => self.check_run(*id, before.as_deref(), after)?,
                Change::Task(id, before, after) => {
                    claimed.extend(self.check_task(*id, before, after)?);
                    self.check_quorum(*id, before, after)?;
                    // Dropping a sender wakes its receiver.
                    self.task_watchers.clear();
                }
                _ => {}
            }
        }
        self.record_endings(&changes)?;
        self.check_alerts(&changes)?;
        self.check_assets(&changes)?;
        self.check_state(&changes)?;
        self.check_backfill()?;
        self.check_claim_order(&claimed, &changes, landed)?;
        let is_current = self.last_change <= landed.read_version && !changes.iter().any(Change::is_dequeue);
        for &id in &claimed {
            self.check_claim_is_allowed(id)?;
            if is_current && self.scenario.gateways == 1 {
                self.check_share(id, &claimed)?;
                self.check_starvation(id, &claimed, &reserved, landed)?;
            }
        }
        self.check_instants()?;
        if !self.store.take_dirty() {
            return Ok(());
        }
        self.last_change = landed.version;
        self.check_agreement()?;
        self.check_room()
    }

    /// Whether it conflicts on a lease's guard, as a batch does that overlaps another of the same worker.
    pub fn relies_on_guard(&self, commit: &Commit) -> bool {
        self.store.leases.keys().any(|&session| commit.read_keys.contains(&keys::lease_guard(session)))
    }

    /// Completes at the next commit that changes a task.
    pub fn next_task_change(&mut self) -> oneshot::Receiver<()> {
        let (waiter, changed) = oneshot::channel();
        self.task_watchers.push(waiter);
        changed
    }

    /// `None` if the attempt's run is not in the store.
    pub fn attempt_spec(&self, id: AttemptId) -> Option<&TaskSpec> {
        self.store.runs.contains_key(&id.run).then(|| self.spec((id.run, id.task)))
    }

    fn spec(&self, (run, task): TaskId) -> &TaskSpec {
        self.workflow(run).spec(task)
    }

    fn workflow(&self, run: RunId) -> &Workflow {
        self.scenario.workflow(&self.store.runs[&run].workflow)
    }
}
