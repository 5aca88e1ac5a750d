//! Running some of an ended run's tasks again, and marking tasks as succeeded.
//!
//! One commit reopens the run and stores which tasks are meant. Pages then make those pending, and only when
//! all are does the run arrive again and have them joined. No join can therefore count an old ending.

use std::sync::Arc;

use porpoise_schema::{
    RunId, TaskState, keys,
    record::{Again, CHUNK_BYTES, JobKind, Run, Stage},
    workflow::Occasion,
};
use porpoise_store::Direction;
use prost::Message;

use super::{Step, job};
use crate::{
    Error, Plan, artifacts,
    error::decode_optional,
    graph::RUN,
    rules::{self, Event},
};

/// A task that a person declares to have succeeded.
pub(crate) struct Marked {
    pub task: u32,
    pub reason: String,
    pub outputs: serde_json::Value,
}

impl Step<'_> {
    /// Replaces the record of a run that has ended by `next`, whose plan is `plan`.
    pub(crate) async fn reopen(
        &mut self,
        id: RunId,
        (next, plan): (&Run, &Arc<Plan>),
        again: &Again,
        marked: Option<&Marked>,
    ) -> Result<(), Error> {
        let loaded = self.records.of(id);
        loaded.plan = plan.clone();
        *loaded.run_mut() = next.clone();
        self.restate(id);
        if let Some(marked) = marked {
            self.fetch_tasks(id, &[marked.task]).await?;
            let outputs_bytes = self.store_outputs(id, marked.task, &marked.outputs);
            rules::mark(
                self.records.of(id).task_mut(marked.task),
                marked.reason.clone(),
                outputs_bytes,
                self.now,
            );
        }
        self.tx.set(keys::again(id), again.encode_to_vec());
        self.push(id, job(JobKind::Reset, 0, 0));
        Ok(())
    }

    /// For a run that has not ended.
    pub(crate) async fn mark(&mut self, id: RunId, marked: &Marked, is_dry: bool) -> Result<(), Error> {
        self.fetch_tasks(id, &[marked.task]).await?;
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        if let Some(why) = rules::unmarkable(&run, plan.task(marked.task), loaded.task(marked.task)) {
            return Err(Error::Conflict(format!(
                "task {:?} cannot be marked: {why}",
                plan.name(marked.task)
            )));
        }
        if !is_dry {
            let outputs_bytes = self.store_outputs(id, marked.task, &marked.outputs);
            self.change(id, marked.task, Event::Marked { reason: marked.reason.clone(), outputs_bytes })?;
        }
        Ok(())
    }

    async fn again(&self, id: RunId) -> Result<Again, Error> {
        Ok(decode_optional(self.tx.snapshot_get(&keys::again(id)).await?)?.unwrap_or_default())
    }

    pub(super) async fn reset(&mut self, id: RunId, first: u32) -> Result<(), Error> {
        let (again, plan) = (self.again(id).await?, self.records.of(id).plan.clone());
        let (tasks, mut next) = self.stored_tasks(id, first).await?;
        let files = keys::artifacts_of(id, first..next.unwrap_or(RUN));
        let has_artifacts = !self.tx.snapshot_range(files, 1, Direction::Forward).await?.is_empty();
        for &task in &tasks {
            if self.budget == 0 && task != tasks[0] {
                next = Some(task);
                break;
            }
            let state = self.records.of(id).task(task).state();
            let is_meant = match (plan.task(task).handles, plan.item(task)) {
                (Some(occasion), _) => occasion != Occasion::Late,
                (_, Some((owner, _))) => {
                    again.has(owner)
                        && (state != TaskState::Succeeded || again.partly.binary_search(&owner).is_err())
                }
                _ => again.has(task),
            };
            if is_meant && state != TaskState::Pending {
                self.reset_task(id, task);
                if has_artifacts {
                    artifacts::withdraw(self.tx, id, task).await?;
                }
            }
            self.spend(1);
        }
        self.push(id, next.map_or(job(JobKind::Arrive, RUN, 0), |next| job(JobKind::Reset, next, 0)));
        Ok(())
    }

    fn reset_task(&mut self, id: RunId, task: u32) {
        let record = self.records.of(id).task_mut(task);
        if let Some(attempt) = &record.attempt {
            let key = keys::attempt(porpoise_schema::AttemptId { run: id, task, number: attempt.number });
            self.tx.set(key, attempt.encode_to_vec());
        }
        for chunk in 0..record.outputs_bytes.div_ceil(CHUNK_BYTES as u64) {
            self.tx.clear(keys::outputs(id, task, chunk));
        }
        if record.sealed_bytes > 0 {
            self.tx.clear_range(keys::Sealed::outputs(id, task).chunks());
        }
        if record.items.is_some() {
            self.tx.clear_range(keys::Sealed::items(id, task, 0).until(keys::Sealed::items(
                id,
                task,
                u32::MAX,
            )));
            self.tx.clear_range(keys::items(id, task, 0)..keys::items(id, task, u32::MAX));
        }
        rules::reset(record);
    }

    pub(super) async fn rejoin(&mut self, id: RunId, first: u32) -> Result<(), Error> {
        let again = self.again(id).await?;
        let mut rest = again.tasks_from(first).peekable();
        self.fetch_tasks(id, &Vec::from_iter(again.tasks_from(first).take(self.budget / 2 + 1))).await?;
        for _ in 0..=self.budget / 2 {
            let Some(task) = rest.next() else { break };
            self.join(id, task).await?;
            self.spend(1);
            if self.budget == 0 {
                break;
            }
        }
        self.push(id, rest.peek().map_or(job(JobKind::Join, RUN, 0), |&next| job(JobKind::Rejoin, next, 0)));
        Ok(())
    }
}

/// Whether a job could act on endings that a retry is about to undo, or begin a run that has not had its turn.
pub(super) fn is_premature(kind: JobKind, stage: Stage) -> bool {
    match kind {
        JobKind::Release | JobKind::Join | JobKind::Rejoin => stage != Stage::Going,
        JobKind::Sweep => stage == Stage::Resetting,
        _ => false,
    }
}
