//! What each change to a task means for the queue, the timers, its pool and its run.

use porpoise_schema::{
    AttemptId, RunId, TaskState,
    keys::{self, Queue, Rank, Ready},
    record::{Halt, Hold, JobKind},
    workflow::{Body, OnFailure},
};
use prost::Message;

use super::{Step, gates::Wish, job};
use crate::{
    Error,
    rules::{self, Event, Setting},
};

impl Step<'_> {
    /// Applies `event` to a task, and does what leaving the old state and entering the new one call for.
    pub(super) fn change(&mut self, id: RunId, task: u32, event: Event) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let spec = plan.task(task);
        let record = loaded.task_mut(task);
        let (was, was_due, was_at_pool) = (record.state(), record.wake_due, rules::is_at_pool(record));
        let (is_result, was_awaiting, queued_at) =
            (matches!(event, Event::Finished(_)), record.is_awaiting(), record.queued_at);
        let (stop, is_paused) = (rules::stops(&run, spec), rules::pauses(&run, spec));
        rules::transition(record, event, &Setting { task: spec, stop, is_paused, now: self.now })?;
        let (state, due, periods) = (record.state(), record.wake_due, std::mem::take(&mut record.periods));
        let wish = match record.hold() {
            Hold::Pool => Some(Wish::Wait),
            _ => (was_at_pool && !rules::is_at_pool(record)).then_some(Wish::Leave),
        };
        let failure = (state == TaskState::Failed).then(|| record.reason.clone());

        if let Some(attempt) = record.attempt.as_ref().filter(|_| is_result && !state.has_ended()) {
            let key = keys::attempt(AttemptId { run: id, task, number: attempt.number });
            self.tx.set(key, attempt.encode_to_vec());
        }
        match (&spec.body, was_awaiting, record.is_awaiting()) {
            (Body::Approval(_), false, true) => self.tx.set(keys::approval(id, task), Vec::new()),
            (Body::Approval(_), true, false) => self.tx.clear(keys::approval(id, task)),
            _ => {}
        }
        let ends_attempt = is_result || was_awaiting && !record.is_awaiting();
        self.note_change(id, task, ends_attempt, queued_at.filter(|_| !spec.body.waits()));
        self.stop_watching(id, task, spec, &periods);
        if let Some((pool, wish)) = spec.pool.as_ref().zip(wish) {
            let rank = Rank { run_priority: run.priority(), run: id, task_priority: spec.priority, task };
            self.gates.entry(keys::pool(pool)).or_default().wishes.insert(rank, wish);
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
        if let Some(cause) = failure.filter(|_| !spec.allow_failure) {
            if run.reason.is_none() {
                self.records.of(id).run_mut().reason = Some(rules::failure_reason(&plan.name(task), &cause));
            }
            if plan.workflow.on_failure == OnFailure::Stop {
                self.halt(id, Halt::Stop, None);
            }
        }
        Ok(())
    }

    /// `queued_at` is from before the change, which may have queued the task again.
    fn note_change(&mut self, id: RunId, task: u32, ends_attempt: bool, queued_at: Option<i64>) {
        let record = self.records.of(id).task_mut(task);
        let (state, links) = (record.state(), std::mem::take(&mut record.links));
        let attempt = record.attempt.as_ref().filter(|_| ends_attempt).cloned();
        let unattempted =
            (state.has_ended() && !ends_attempt).then(|| (record.reason.clone(), record.queued_at));
        if let Some(attempt) = attempt {
            let work = self.works.remove(&AttemptId { run: id, task, number: attempt.number });
            self.note(id, crate::Event::AttemptEnded { task, queued_at, attempt, work, links });
        }
        if state.has_ended() {
            self.note(id, crate::Event::TaskEnded { task, state, unattempted });
        }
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
            *self.depths.entry(ready.queue.group.clone()).or_default() -= 1;
        }
    }
}
