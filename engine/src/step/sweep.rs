//! Bringing a run's tasks in line with a halt, a pause or a resume, a page at a time.

use porpoise_schema::{
    AttemptId, RunId, SessionId, TaskState, keys,
    record::{Halt, Held, Hold, JobKind, Stage},
};
use porpoise_store::Direction;
use prost::Message;

use super::{Step, job};
use crate::{
    Error,
    error::damaged,
    rules::{self, Event},
};

const PAGE: usize = 512;

impl Step<'_> {
    /// Takes in a page of the tasks that have records. Gives their numbers, and where the next page starts.
    pub(super) async fn stored_tasks(
        &mut self,
        id: RunId,
        first: u32,
    ) -> Result<(Vec<u32>, Option<u32>), Error> {
        let stored = self.tx.snapshot_range(keys::tasks_from(id, first), PAGE, Direction::Forward).await?;
        let mut tasks = Vec::new();
        for (key, value) in stored {
            let task = keys::parse_task(&key).ok_or_else(|| damaged("a task's key"))?;
            self.records.of(id).keep(task, Some(value))?;
            tasks.push(task);
        }
        let next = tasks.get(PAGE - 1).map(|last| last + 1);
        Ok((tasks, next))
    }

    /// Pending tasks are left alone: they meet the run's flags as their needs end.
    pub(super) async fn sweep(&mut self, id: RunId, first: u32) -> Result<(), Error> {
        let run = self.records.of(id).run();
        if run.stage() == Stage::InLine && run.halt() != Halt::None {
            self.conclude(id, rules::final_state(&run)).await?;
        }
        let (tasks, mut next) = self.stored_tasks(id, first).await?;
        let mut running = Vec::new();
        for &task in &tasks {
            if self.budget == 0 && task != tasks[0] {
                next = Some(task);
                break;
            }
            running.extend(self.sweep_task(id, task)?);
            self.spend(1);
        }
        if let Some(next) = next {
            self.push(id, job(JobKind::Sweep, next, 0));
        }
        self.cancel_attempts(&running).await
    }

    /// Returns the attempt that a worker must be told to stop, if there is one.
    fn sweep_task(&mut self, id: RunId, task: u32) -> Result<Option<(SessionId, AttemptId)>, Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let (stop, is_paused) = (rules::stops(&run, plan.task(task)), rules::pauses(&run, plan.task(task)));
        let record = loaded.task(task);
        match (stop, record.state(), &record.attempt) {
            (Some(reason), ..) if record.is_awaiting() => {
                self.stop_wait(id, task, Halt::Cancel, reason.into())?
            }
            (Some(reason), TaskState::Waiting | TaskState::Queued, _) => {
                self.change(id, task, Event::Stopped(reason))?
            }
            (Some(_), TaskState::Running, Some(attempt)) if attempt.end.is_none() => {
                let session = SessionId::try_from(attempt.session.as_slice()).map_err(damaged)?;
                return Ok(Some((session, AttemptId { run: id, task, number: attempt.number })));
            }
            (None, _, Some(attempt)) if record.is_awaiting() && plan.task(task).handles.is_none() => {
                if let Some(child) = attempt.child.as_deref() {
                    let child = RunId::try_from(child).map_err(damaged)?;
                    self.push(child, job(JobKind::Follow, 0, 0));
                }
            }
            (None, state, _) if is_paused && (state == TaskState::Queued || record.hold() == Hold::Pool) => {
                self.change(id, task, Event::Parked)?
            }
            _ if !is_paused && record.hold() == Hold::Pause => self.change(id, task, Event::Woken)?,
            _ => {}
        }
        Ok(None)
    }

    async fn cancel_attempts(&self, running: &[(SessionId, AttemptId)]) -> Result<(), Error> {
        let keys: Vec<_> = running.iter().map(|&(session, attempt)| keys::held(session, attempt)).collect();
        let held = self.tx.snapshot_get_many(&keys).await?;
        // One is no longer held if its result came in while the run was set aside.
        for ((key, &(session, _)), _) in
            keys.into_iter().zip(running).zip(held).filter(|(_, held)| held.is_some())
        {
            self.tx.conflict_on(key.clone());
            self.tx.set(key, Held { cancelled: true }.encode_to_vec());
            self.tx.add(keys::session_signal(session), 1);
        }
        Ok(())
    }
}
