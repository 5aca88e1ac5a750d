//! Reading all that a batch is likely to need in one round trip.
//!
//! It is only a guess. What it misses is read when it is needed, and what it reads in vain causes no conflict.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use porpoise_schema::keys::{self, Key};
use porpoise_schema::{AttemptId, Project, RunId, SessionId};
use porpoise_store::{KeyRange, key_after};
use quick_cache::sync::Cache;

use super::heads::Queues;
use super::offers::MAX_CLAIMS;
use super::{joins, transaction::SchedulerTx};
use crate::error::Result;
use crate::plan::{Plan, RUN};
use crate::rules::{clocks::WHOLE_CLASS, offer::Offer, scope::SHARED};

/// How many runs' plans are remembered.
const RUNS: usize = 1 << 15;
/// For each result, the most tasks that follow it, or that those need.
const NEIGHBOURS: usize = 16;
/// Params may be large, so those of only this many runs are read.
const PARAMS: usize = 128;
/// The leases of this many workers that have free slots are read, besides those of workers that report.
const IDLE_LEASES: usize = 4;

/// What a gateway remembers in order to guess.
pub(crate) struct Hints {
    /// Of the runs that it has claimed for. A report names its task, and the plan says what follows that.
    plans: Cache<RunId, Weak<Plan>>,
    has_projects: AtomicBool,
    /// What its last claim found, where `default` is the only project.
    pub(super) queues: Mutex<Arc<Queues>>,
    /// How many slots a project took at a turn, when they last went in batches.
    pub(super) slots_a_turn: AtomicUsize,
}

impl Default for Hints {
    fn default() -> Self {
        let (has_projects, queues, slots_a_turn) = Default::default();
        Self { plans: Cache::new(RUNS), has_projects, queues, slots_a_turn }
    }
}

impl Hints {
    pub(super) fn remember<'p>(
        &self,
        claimed: impl Iterator<Item = (RunId, &'p Arc<Plan>)>,
        has_projects: bool,
    ) {
        claimed.for_each(|(run, plan)| self.plans.insert(run, Arc::downgrade(plan)));
        self.has_projects.store(has_projects, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Guess {
    pub keys: BTreeSet<Key>,
    ranges: Vec<(KeyRange, usize)>,
    projects: BTreeSet<Project>,
    params: usize,
}

impl Guess {
    pub fn add_start(&mut self, run: RunId, plan: &Plan) {
        self.add_workflow(plan);
        plan.graph
            .successors(RUN)
            .iter()
            .take(NEIGHBOURS)
            .for_each(|&task| self.add_inputs(run, plan, task, false));
    }

    pub fn add_result(&mut self, hints: &Hints, AttemptId { run, task, .. }: AttemptId) {
        self.keys.extend([keys::run(run), keys::task(run, task)]);
        let Some(plan) = hints.plans.get(&run).and_then(|plan| plan.upgrade()) else { return };
        self.add_workflow(&plan);
        if let Some((owner, _)) = plan.item(task) {
            self.keys.insert(keys::task(run, owner));
        } else if (task as usize) < plan.workflow.tasks.len() {
            let touched = joins::touched_by_release(&plan, task, 0).take(NEIGHBOURS);
            self.keys.extend(touched.map(|task| keys::task(run, task)));
            for &next in plan.graph.successors(task).iter().take(NEIGHBOURS) {
                match next {
                    RUN => {
                        self.keys.extend(plan.handlers().map(|handler| keys::task(run, handler)));
                        self.keys.insert(keys::failing(&plan.project.qualify(&plan.workflow.name)));
                    }
                    next => self.add_inputs(run, &plan, next, plan.workflow.has_params()),
                }
            }
        }
    }

    fn add_workflow(&mut self, plan: &Plan) {
        self.keys.insert(keys::subscriptions(&plan.project.qualify(&plan.workflow.name)));
        self.projects.insert(plan.project.clone());
    }

    /// What the assignment of a task is made of, besides the outputs of others.
    fn add_inputs(&mut self, run: RunId, plan: &Plan, task: u32, has_stored_params: bool) {
        let Some(script) = plan.task(task).body.script() else {
            return;
        };
        if has_stored_params && self.params < PARAMS {
            self.params += usize::from(self.keys.insert(keys::params(run)));
        }
        self.keys.extend(script.secrets.iter().map(|name| keys::secret(&plan.project.qualify(name))));
    }

    /// `reported` has the keys of the attempts whose results each session reports.
    pub fn add_claims(
        &mut self,
        stx: &SchedulerTx,
        offers: &[Offer],
        reported: &BTreeMap<SessionId, BTreeSet<&Key>>,
    ) {
        self.keys.extend(reported.keys().copied().map(keys::lease));
        let mut idle = Vec::from_iter(offers.iter().filter(|offer| offer.free() > 0));
        idle.sort_by_key(|offer| offer.free());
        self.keys.extend(idle.iter().rev().take(IDLE_LEASES).map(|offer| keys::lease(offer.session)));

        let mut slots = BTreeMap::<&str, usize>::new();
        for offer in offers {
            let freed = reported.get(&offer.session);
            // One range costs as much as three keys, and lets neighbours be cleared together.
            if let Some(freed) = freed.filter(|it| it.len() > 1 && it.len() * 8 >= offer.held as usize)
                && let (Some(&first), Some(last)) = (freed.first(), freed.last())
            {
                self.ranges.push((first.clone()..key_after(last), 8 * freed.len()));
            }
            let free = (offer.free() as usize + freed.map_or(0, BTreeSet::len)).min(offer.capacity as usize);
            for group in offer.worker.groups.iter().filter(|_| free > 0) {
                *slots.entry(group).or_default() += free;
            }
        }
        let has_projects = stx.scheduler.hints.has_projects.load(Relaxed);
        let queues = if has_projects { Arc::default() } else { stx.scheduler.hints.queues.lock().clone() };
        for (&group, &free) in &slots {
            let free = free.min(MAX_CLAIMS);
            self.ranges
                .extend(queues.parts(group, free, &stx.shards).into_iter().map(|it| (it.range, it.count)));
            if has_projects {
                self.ranges.push((keys::backlog(SHARED, group), free + 1));
                self.keys.insert(keys::claimed_group(group));
                self.keys.extend([group, WHOLE_CLASS].map(|group| keys::share_clock(SHARED, group)));
            }
        }
        if has_projects {
            self.projects.insert(Project::default());
            self.keys.extend(self.projects.iter().map(keys::project));
            self.ranges.extend(self.projects.iter().map(|project| (keys::share(project), usize::MAX)));
        }
    }

    pub async fn read(self, stx: &SchedulerTx<'_>) -> Result<()> {
        Ok(stx.tx.read_ahead(self.keys, self.ranges).await?)
    }
}
