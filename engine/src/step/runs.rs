//! The life of a run: it arrives, has its turn, is halted or paused, comes to a verdict, and ends once its
//! handlers have.

use std::sync::Arc;

use porpoise_schema::{
    AttemptId, RunId, RunState, TaskState, keys,
    record::{Halt, Job, JobKind, Join, Pause, Run, Stage},
    workflow::Occasion,
};

use super::{AT_ONCE, Step, job};
use crate::{
    Error, Start,
    error::{damaged, decode_optional},
    graph::RUN,
    now::between,
    rules::{self, Event},
};

/// A job for a limit of the run's present generation, which a later one ignores.
pub(super) fn limit(kind: JobKind, run: &Run) -> Job {
    job(kind, RUN, run.generation.saturating_sub(1))
}

impl Step<'_> {
    pub(crate) fn start(&mut self, start: &Start) {
        let run = start.run.clone();
        if let Some(params) = &start.params {
            self.tx.set(keys::params(start.id), params.clone());
        }
        start.sealed.iter().for_each(|(key, chunk)| self.tx.set(key.clone(), chunk.clone()));
        if let Some(delivery) = &start.delivery {
            self.tx.set(keys::delivery(&run.workflow, start.id), delivery.clone());
        }
        self.index(start.id, &run, None);
        self.tx.add(keys::version_runs(&run.workflow, run.version), 1);
        self.records.add_run(start.id, run, start.plan.clone());
        self.note(start.id, crate::Event::RunStarted);
        self.push(start.id, job(JobKind::Arrive, RUN, 0));
    }

    /// The record of a run, as this step has it.
    pub(crate) async fn run(&mut self, id: RunId) -> Result<Arc<Run>, Error> {
        self.fetch(vec![id], Vec::new()).await?;
        Ok(self.records.of(id).run())
    }

    pub(super) async fn arrive(&mut self, id: RunId) -> Result<(), Error> {
        let run = self.records.of(id).run();
        if run.verdict.is_some() {
            return Ok(());
        }
        // Whoever retries a run after its deadline knows that it is late.
        if let Some(at) = run.deadline.filter(|&at| run.generation == 1 || !run.late && at > self.now.wall) {
            let due = self.now.after(between(self.now.wall, at)).steady;
            self.records.of(id).run_mut().deadline_due = Some(due);
            self.set_timer(due, id, &limit(JobKind::Deadline, &run));
        }
        self.publish_run(id).await?;
        if run.concurrency_key.is_none() {
            self.begin_run(id);
            return Ok(());
        }
        self.records.of(id).run_mut().set_stage(Stage::InLine);
        if run.halt() != Halt::None {
            return self.conclude(id, rules::final_state(&run)).await;
        }
        self.ask_for_turn(id);
        Ok(())
    }

    pub(super) fn begin_run(&mut self, id: RunId) {
        let loaded = self.records.of(id);
        let due = loaded.plan.workflow.timeout.map(|timeout| self.now.after(timeout).steady);
        let run = loaded.run_mut();
        (run.stage, run.timeout_due) = (Stage::Going.into(), due);
        let timeout = limit(JobKind::Timeout, run);
        let first =
            if run.generation == 1 { job(JobKind::Release, RUN, 0) } else { job(JobKind::Rejoin, 0, 0) };
        if let Some(due) = due {
            self.set_timer(due, id, &timeout);
        }
        self.restate(id);
        self.push(id, first);
    }

    /// Gives a run that has not ended the state that its flags call for.
    pub(super) fn restate(&mut self, id: RunId) {
        let run = self.records.of(id).run();
        if run.state() != rules::live_state(&run) {
            self.set_state(id, rules::live_state(&run));
            // It may have moved behind one who is going through the index for a new dependent.
            self.push(id, job(JobKind::Publish, RUN, 0));
        }
    }

    fn set_state(&mut self, id: RunId, state: RunState) {
        let loaded = self.records.of(id);
        let was = loaded.run().state();
        loaded.run_mut().set_state(state);
        let run = loaded.run();
        self.index(id, &run, Some(was));
        if was.has_ended() != state.has_ended() {
            self.tx.add(keys::ended_runs(&run.workflow), if state.has_ended() { 1 } else { -1 });
        }
    }

    pub(super) fn index(&self, id: RunId, run: &Run, was: Option<RunState>) {
        for workflow in [None, Some(run.workflow.as_str())] {
            if let Some(was) = was {
                self.tx.clear(keys::run_index(workflow, was, id));
            }
            self.tx.set(keys::run_index(workflow, run.state(), id), Vec::new());
        }
        crate::backfills::index(self.tx, id, run);
    }

    /// Sets the flag that every later decision and claim obeys. The sweep follows in transactions of
    /// its own, so that a busy run cannot keep this one from committing.
    pub(crate) fn halt(&mut self, id: RunId, halt: Halt, reason: Option<String>) {
        let loaded = self.records.of(id);
        let run = loaded.run();
        // Only a cancel reaches handlers, and it leaves the verdict as it is.
        if halt > run.halt() && (run.verdict.is_none() || halt == Halt::Cancel) {
            let run = loaded.run_mut();
            run.set_halt(halt);
            run.reason = reason.filter(|_| run.verdict.is_none()).or(run.reason.take());
            self.set_timer(AT_ONCE, id, &job(JobKind::Sweep, 0, 0));
        }
    }

    /// A flag and then a sweep, as a halt is.
    pub(crate) fn pause(&mut self, id: RunId, pause: Pause) {
        self.records.of(id).run_mut().set_pause(pause);
        self.restate(id);
        self.set_timer(AT_ONCE, id, &job(JobKind::Sweep, 0, 0));
    }

    /// It reads the parent as that is stored, so that these jobs may come in any order.
    pub(super) async fn follow_parent(&mut self, id: RunId) -> Result<(), Error> {
        let run = self.records.of(id).run();
        let Some(token) = run.parent.as_ref().filter(|_| run.generation == 1) else { return Ok(()) };
        let key = keys::run(AttemptId::from_token(token).map_err(damaged)?.run);
        let parent: Run = decode_optional(self.tx.get(&key).await?)?.unwrap_or_default();
        match (run.pause(), parent.pause()) {
            (Pause::None, Pause::Own | Pause::Parent) => self.pause(id, Pause::Parent),
            (Pause::Parent, Pause::None) => self.pause(id, Pause::None),
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn be_late(&mut self, id: RunId) -> Result<(), Error> {
        let run = self.records.of(id).run();
        if run.late || run.verdict.is_some() || run.halt() == Halt::Cancel {
            return Ok(());
        }
        self.records.of(id).run_mut().late = true;
        self.handle(id, Occasion::Late).await
    }

    /// Fixes how the run ends, unless that is fixed already.
    pub(super) async fn conclude(&mut self, id: RunId, verdict: RunState) -> Result<(), Error> {
        let run = self.records.of(id).run();
        if run.verdict.is_some() {
            return Ok(());
        }
        // The timer may be due and not have been fired yet.
        if run.deadline_due.is_some_and(|due| due <= self.now.steady) && verdict != RunState::Skipped {
            self.be_late(id).await?;
        }
        for (kind, due) in [(JobKind::Timeout, run.timeout_due), (JobKind::Deadline, run.deadline_due)] {
            due.into_iter().for_each(|due| self.tx.clear(keys::timer(due, id, &limit(kind, &run))));
        }
        let changed = self.records.of(id).run_mut();
        (changed.verdict, changed.timeout_due, changed.deadline_due) = (Some(verdict.into()), None, None);
        if run.stage() == Stage::InLine {
            self.give_up_turn(id);
        }
        match verdict {
            RunState::Failed => self.handle(id, Occasion::Failure).await?,
            RunState::Succeeded => self.handle(id, Occasion::Success).await?,
            _ => {}
        }
        self.end_once_handled(id).await?;
        let loaded = self.records.of(id);
        let run = loaded.run();
        if rules::dependent::told_state(&loaded.plan, &run) != run.state() {
            self.publish_run(id).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, id: RunId, occasion: Occasion) -> Result<(), Error> {
        let plan = self.records.of(id).plan.clone();
        let Some(handler) = plan.handler(occasion) else { return Ok(()) };
        self.fetch_tasks(id, &[handler]).await?;
        let decision = Box::pin(self.decide(id, &plan, handler, Join::default())).await?;
        self.change(id, handler, Event::Decided(decision))
    }

    pub(super) async fn end_once_handled(&mut self, id: RunId) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        if run.verdict.is_none() {
            return Ok(());
        }
        let (handlers, mut reason) = (Vec::from_iter(plan.handlers()), run.reason.clone());
        self.fetch_tasks(id, &handlers).await?;
        for handler in handlers {
            let record = self.records.of(id).task(handler);
            match record.state() {
                TaskState::Failed => {
                    reason = Some(rules::with_handler(reason, &plan.name(handler), &record.reason))
                }
                state if state == TaskState::Pending || state.has_ended() => {}
                _ => return Ok(()),
            }
        }
        let ended = self.records.of(id).run_mut();
        (ended.reason, ended.ended_at) = (reason, Some(self.now.wall));
        self.set_state(id, run.verdict());
        self.note(id, crate::Event::RunEnded);
        self.give_up_turn(id);
        self.publish_run(id).await?;
        // Its parent and its backfill have had their answer by the time that anyone can retry it.
        if run.generation == 1 {
            let run = self.records.of(id).run();
            self.tell_backfill(id, &run)?;
            self.tell_parent(id, &run)?;
        }
        Ok(())
    }
}
