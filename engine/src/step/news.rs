//! The upstream's side of dependents: marking what has happened, and alerting those who wait for it.
//!
//! A commit that marks reads the waiters, and one that begins to wait reads the marks. Each conflicts on what
//! it did not find, so neither can miss the other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use porpoise_schema::{
    RunId, RunState, TaskState,
    keys::{self, Topic},
    record::{JobKind, Run, Wanted},
    workflow::Unit,
};
use porpoise_store::{Direction, KeyRange, Transaction, key_after};
use prost::Message;

use super::{Step, job};
use crate::{Error, rules, traces::link_to};

const PAGE: usize = 256;

#[derive(Default)]
pub(crate) struct News {
    /// By workflow, as far as they have been read.
    wanted: BTreeMap<String, Option<Arc<Wanted>>>,
    /// What has been marked, by the start of its quarter of an hour. An end comes with its workflow.
    untold: BTreeMap<(Topic, i64), Option<String>>,
}

impl News {
    /// Reads, in one round trip, what is wanted of those of the workflows that are not known here yet.
    pub(crate) async fn fetch(
        &mut self,
        tx: &Transaction,
        mut workflows: BTreeSet<&str>,
    ) -> Result<(), Error> {
        workflows.retain(|workflow| !self.wanted.contains_key(*workflow));
        let keys = Vec::from_iter(workflows.iter().copied().map(keys::wanted));
        let stored = tx.snapshot_get_many(&keys).await?;
        for ((workflow, key), stored) in workflows.into_iter().zip(keys).zip(stored) {
            tx.conflict_on(key);
            let wanted = stored.map(|bytes| Arc::new(read_wanted(&bytes)));
            self.wanted.insert(workflow.into(), wanted);
        }
        Ok(())
    }

    async fn wanted(&mut self, tx: &Transaction, workflow: &str) -> Result<Option<Arc<Wanted>>, Error> {
        if !self.wanted.contains_key(workflow) {
            self.fetch(tx, [workflow].into()).await?;
        }
        Ok(self.wanted[workflow].clone())
    }

    pub(super) fn mark(&mut self, tx: &Transaction, id: RunId, run: &Run, topic: Topic) {
        tx.set(keys::mark(topic, run.time), link_to(id, run).unwrap_or_default().encode_to_vec());
        let ended = (topic == Topic::end(&run.workflow)).then(|| run.workflow.clone());
        self.untold.insert((topic, keys::quarter(run.time).start), ended);
    }
}

impl Step<'_> {
    /// Marks how a run and its wanted tasks stand, if any dependent names its workflow.
    pub(super) async fn publish_run(&mut self, id: RunId) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let Some(wanted) = self.news.wanted(self.tx, &run.workflow).await? else { return Ok(()) };
        let live = keys::live(&run.workflow, run.time, id);
        let state = rules::dependent::told_state(&plan, &run);
        if state.has_ended() {
            self.tx.clear(live);
            self.news.mark(self.tx, id, &run, Topic::end(&run.workflow));
        } else {
            self.tx.set(live, Vec::new());
        }
        if state == RunState::Succeeded {
            self.news.mark(self.tx, id, &run, Topic::success(&run.workflow, ""));
        }
        let tasks = Vec::from_iter(wanted.tasks.iter().filter_map(|name| plan.find(name).ok()));
        self.fetch_tasks(id, &tasks).await?;
        self.spend(tasks.len());
        for task in tasks {
            self.publish_task(id, task).await?;
        }
        Ok(())
    }

    /// Marks the success of a task that has been fetched, if it has had one and a dependent names it.
    pub(super) async fn publish_task(&mut self, id: RunId, task: u32) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let (wanted, name) = (self.news.wanted(self.tx, &run.workflow).await?, &plan.task(task).name);
        if wanted.is_some_and(|wanted| wanted.all || wanted.tasks.binary_search(name).is_ok()) {
            self.fetch_tasks(id, &[task]).await?;
            let record = self.records.of(id).task(task);
            if record.state() == TaskState::Succeeded || record.passed {
                self.news.mark(self.tx, id, &run, Topic::success(&run.workflow, name));
            }
        }
        Ok(())
    }

    /// Turns what has been marked into chores, where anybody waits for it.
    pub(super) async fn tell_news(&mut self) -> Result<(), Error> {
        let (tx, untold) = (self.tx, std::mem::take(&mut self.news.untold));
        let matters = untold.iter().map(|(&(topic, time), ended)| async move {
            // An end changes nothing for a period while another of its runs is under way.
            Ok::<_, Error>(
                !is_empty(tx, keys::waiters(topic)).await?
                    && match ended {
                        Some(workflow) => is_empty(tx, keys::live_in(workflow, keys::quarter(time))).await?,
                        None => true,
                    },
            )
        });
        for (&(topic, time), _) in untold.keys().zip(try_join_all(matters).await?).filter(|(_, it)| *it) {
            for range in Unit::ALL.map(|unit| keys::waiters_for(topic, unit, time)) {
                self.push_chore(JobKind::Alert, range.start, range.end);
            }
        }
        Ok(())
    }

    pub(super) async fn alert(&mut self, waiters: KeyRange) -> Result<(), Error> {
        let count = (self.budget / 4).clamp(1, PAGE);
        let page = self.tx.range(waiters.clone(), count, Direction::Forward).await?;
        for (run, task, period) in page.iter().filter_map(|(key, _)| keys::parse_waiter(key)) {
            self.push(run, job(JobKind::Look, task, period));
        }
        self.spend(page.len());
        if let Some((last, _)) = page.get(count - 1) {
            self.push_chore(JobKind::Alert, key_after(last), waiters.end);
        }
        Ok(())
    }
}

/// Marking too much is harmless, and marking too little would leave dependents waiting.
pub(crate) fn read_wanted(stored: &[u8]) -> Wanted {
    Wanted::decode(stored).unwrap_or_else(|_| Wanted { all: true, ..Wanted::default() })
}

pub(super) async fn is_empty(tx: &Transaction, range: KeyRange) -> Result<bool, Error> {
    Ok(tx.range(range, 1, Direction::Forward).await?.is_empty())
}
