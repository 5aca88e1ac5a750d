//! What each change to a run or a task means for the queue, the timers and the indexes.

use porpoise_schema::{
    AttemptId, RunId, RunState, SessionId, TaskState,
    keys::{self, Queue, Rank, Ready},
    record::{Halt, Held, JobKind, Run},
    workflow::OnFailure,
};
use porpoise_store::Direction;
use prost::Message;

use super::{AT_ONCE, Step, job};
use crate::{
    Error, Start,
    error::damaged,
    graph::RUN,
    rules::{self, Event, Setting},
};

const SWEEP_PAGE: usize = 512;

impl Step<'_> {
    pub(crate) fn start(&mut self, start: &Start) {
        let mut run = start.run.clone();
        if let Some(timeout) = start.plan.workflow.timeout {
            let due = self.now.after(timeout).steady;
            run.timeout_due = Some(due);
            self.set_timer(due, start.id, &job(JobKind::Timeout, RUN, 0));
        }
        if let Some(params) = &start.params {
            self.tx.set(keys::params(start.id), params.clone());
        }
        if let Some(delivery) = &start.delivery {
            self.tx.set(keys::delivery(&run.workflow, start.id), delivery.clone());
        }
        self.index(start.id, &run, None);
        self.tx.add(keys::version_runs(&run.workflow, run.version), 1);
        self.records.add_run(start.id, run, start.plan.clone());
        self.push(start.id, job(JobKind::Release, RUN, 0));
    }

    /// The record of a run, as this step has it.
    pub(crate) async fn run(&mut self, id: RunId) -> Result<std::sync::Arc<Run>, Error> {
        self.fetch(vec![id], Vec::new()).await?;
        Ok(self.records.of(id).run())
    }

    pub(super) fn end_run(&mut self, id: RunId) -> Result<(), Error> {
        let run = self.records.of(id).run_mut();
        let was = run.state();
        run.set_state(rules::final_state(run));
        run.ended_at = Some(self.now.wall);
        if let Some(due) = run.timeout_due.take() {
            self.tx.clear(keys::timer(due, id, &job(JobKind::Timeout, RUN, 0)));
        }
        let run = self.records.of(id).run();
        self.index(id, &run, Some(was));
        if !was.has_ended() {
            self.tx.add(keys::ended_runs(&run.workflow), 1);
        }
        self.tell_parent(id, &run)
    }

    fn index(&self, id: RunId, run: &Run, was: Option<RunState>) {
        for workflow in [None, Some(run.workflow.as_str())] {
            if let Some(was) = was {
                self.tx.clear(keys::run_index(workflow, was, id));
            }
            self.tx.set(keys::run_index(workflow, run.state(), id), Vec::new());
        }
    }

    /// Sets the flag that every later decision and claim obeys. The sweep follows in transactions of
    /// its own, so that a busy run cannot keep this one from committing.
    pub(crate) fn halt(&mut self, id: RunId, halt: Halt, reason: Option<String>) {
        let loaded = self.records.of(id);
        if halt > loaded.run().halt() {
            let run = loaded.run_mut();
            run.set_halt(halt);
            run.reason = reason.or(run.reason.take());
            self.set_timer(AT_ONCE, id, &job(JobKind::Sweep, 0, 0));
        }
    }

    /// Stops a page of a halted run's tasks. Pending ones are cancelled as their needs end.
    pub(super) async fn sweep(&mut self, id: RunId, first: u32) -> Result<(), Error> {
        let stored =
            self.tx.snapshot_range(keys::tasks_from(id, first), SWEEP_PAGE, Direction::Forward).await?;
        self.spend(stored.len());
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let mut tasks = Vec::new();
        for (key, value) in stored {
            let task = keys::parse_task(&key).ok_or_else(|| damaged("a task's key"))?;
            loaded.keep(task, Some(value))?;
            tasks.push(task);
        }
        let next = tasks.last().filter(|_| tasks.len() == SWEEP_PAGE).map(|last| last + 1);

        let mut running = Vec::new();
        for task in tasks {
            let Some(reason) = rules::stops(&run, plan.task(task)) else { continue };
            let record = self.records.of(id).task(task);
            match (record.state(), &record.attempt) {
                _ if record.is_awaiting() => self.stop_wait(id, task, Halt::Cancel, reason.into())?,
                (TaskState::Waiting | TaskState::Queued, _) => {
                    self.change(id, task, Event::Stopped(reason))?
                }
                (TaskState::Running, Some(attempt)) => {
                    let session = SessionId::try_from(attempt.session.as_slice()).map_err(damaged)?;
                    let attempt = AttemptId { run: id, task, number: attempt.number };
                    running.push((session, attempt));
                }
                _ => {}
            }
        }
        if let Some(next) = next {
            self.push(id, job(JobKind::Sweep, next, 0));
        }
        self.cancel_attempts(&running).await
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

    /// Applies `event` to a task, and does what leaving the old state and entering the new one call for.
    pub(super) fn change(&mut self, id: RunId, task: u32, event: Event) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let spec = plan.task(task);
        let record = loaded.task_mut(task);
        let (was, was_due, is_result) =
            (record.state(), record.wake_due, matches!(event, Event::Finished(_)));
        rules::transition(
            record,
            event,
            &Setting { task: spec, stop: rules::stops(&run, spec), now: self.now },
        )?;
        let (state, due) = (record.state(), record.wake_due);
        let failure = (state == TaskState::Failed).then(|| record.reason.clone());

        if let Some(attempt) = record.attempt.as_ref().filter(|_| is_result && !state.has_ended()) {
            let key = keys::attempt(AttemptId { run: id, task, number: attempt.number });
            self.tx.set(key, attempt.encode_to_vec());
        }
        match was {
            TaskState::Waiting => self.tx.clear(keys::timer(was_due, id, &job(JobKind::Wake, task, 0))),
            TaskState::Queued if !spec.body.waits() => {
                let ready = self.ready(id, task);
                self.dequeue(&ready);
            }
            _ => {}
        }
        match state {
            TaskState::Queued if spec.body.waits() => self.push(id, job(JobKind::Begin, task, 0)),
            TaskState::Queued => self.enqueue(id, task),
            TaskState::Waiting if due != 0 => self.set_timer(due, id, &job(JobKind::Wake, task, 0)),
            _ if state.has_ended() => self.push(id, job(JobKind::Release, task, 0)),
            _ => {}
        }
        if let Some(reason) =
            failure.and_then(|cause| rules::failure_reason(&run, spec, &plan.name(task), &cause))
        {
            self.records.of(id).run_mut().reason = Some(reason);
            if plan.workflow.on_failure == OnFailure::Stop {
                self.halt(id, Halt::Stop, None);
            }
        }
        Ok(())
    }

    fn ready(&mut self, id: RunId, task: u32) -> Ready {
        let loaded = self.records.of(id);
        let (run_priority, shard) = (loaded.run().priority(), loaded.task(task).shard);
        let spec = loaded.plan.task(task);
        Ready {
            queue: Queue { group: spec.group.clone(), task_type: spec.body.worker_type().into(), shard },
            rank: Rank { run_priority, run: id, task_priority: spec.priority, task },
        }
    }

    pub(super) fn enqueue(&mut self, id: RunId, task: u32) {
        let mut ready = self.ready(id, task);
        ready.queue.shard = self.shards.home(&ready.queue.group, &ready.queue.task_type, id);
        self.records.of(id).task_mut(task).shard = ready.queue.shard;
        self.fresh.insert(ready);
    }

    pub(super) fn dequeue(&mut self, ready: &Ready) {
        if !self.fresh.remove(ready) {
            self.tx.clear(ready.key());
        }
    }
}
