//! What clients were told about runs, and how runs end.

use porpoise_schema::record::{Halt, Pause, Run, Stage};
use porpoise_schema::workflow::{Occasion, WhenFull};
use porpoise_schema::{RunId, RunState, TaskState};

use super::{Checker, mirror::label};
use crate::{scenario::handler_number, violation::CheckResult};

impl Checker {
    /// A gateway has answered the start that `request` sent.
    pub fn handle_started(&mut self, request: &str, id: RunId) -> CheckResult {
        let is_stored = self.store.runs.contains_key(&id) && self.requester(id) == request;
        ensure!(is_stored, Acknowledged, "{request} is answered with run {id}, which is not in the store");
        Ok(())
    }

    pub fn handle_cancelled(&mut self, id: RunId) -> CheckResult {
        let is_stored = self.history.cancelled.contains(&id);
        ensure!(is_stored, Acknowledged, "the cancel of run {id} is answered, and is not in the store");
        Ok(())
    }

    pub fn state(&self, id: RunId) -> RunState {
        self.store.runs.get(&id).map_or(RunState::Running, Run::state)
    }

    pub fn paused(&self) -> Vec<RunId> {
        let is_paused = |run: &Run| run.pause() == Pause::Own && !run.state().has_ended();
        self.store.runs.iter().filter(|(_, run)| is_paused(run)).map(|(&id, _)| id).collect()
    }

    pub fn drained(&self) -> Vec<String> {
        self.store.drains.values().cloned().collect()
    }

    fn requester(&self, id: RunId) -> &str {
        self.store.delivered.get(&id).unwrap_or(&self.store.runs[&id].started_by)
    }

    pub(super) fn check_run(&mut self, id: RunId, before: Option<&Run>, run: &Run) -> CheckResult {
        self.history.cancelled.extend((run.halt() == Halt::Cancel).then_some(id));
        let (state, name) = (run.state(), self.requester(id));
        let request = self.scenario.requests.iter().find(|it| it.name == name && run.parent.is_none());
        if let Some(before) = before {
            let was = before.state();
            let is_same = before.generation == run.generation;
            let is_right = match is_same {
                true => !was.has_ended() || before == run,
                false if run.is_group() => {
                    was.has_ended() && was != RunState::Succeeded && before.parent != run.parent
                }
                false => was.has_ended() && request.is_some_and(|it| it.is_retried || it.amendments > 0),
            };
            ensure!(is_right, FinalIsFinal, "run {id} was {was}, and is {state}");
            ensure!(!is_same || before.halt() <= run.halt(), Halts, "run {id} is no longer halted");
            let stands = !is_same || before.verdict.is_none_or(|verdict| run.verdict == Some(verdict));
            ensure!(stands, RunState, "the verdict of run {id} has changed");
        } else if !matches!(&*run.trigger, "schedule" | "backfill" | "asset") {
            let siblings = self.store.runs.iter().filter(|(_, it)| it.parent == run.parent);
            let same = siblings.filter(|&(&other, _)| self.requester(other) == name);
            ensure!(same.count() == 1, OneRunAKey, "{name} has made a second run");
        }
        if run.stage() == Stage::Resetting {
            return Ok(());
        }
        let workflow = self.workflow(id);
        let may_cancel = request.is_some_and(|it| it.cancel_after.is_some())
            || workflow.concurrency.is_some_and(|(_, when_full)| when_full == WhenFull::Replace)
            || run.trigger == "backfill" && self.store.backfill.as_ref().is_some_and(|it| it.cancelled);
        self.check_verdict(id, run, may_cancel)?;
        self.check_handlers(id, run)
    }

    fn check_verdict(&self, id: RunId, run: &Run, may_cancel: bool) -> CheckResult {
        let workflow = self.workflow(id);
        let tasks: Vec<_> =
            (0..workflow.tasks.len() as u32).map(|task| self.store.state((id, task))).collect();
        // An item's failure counts at once, before its task has ended.
        let records = self.store.tasks.range((id, 0)..(id, u32::MAX));
        let counts = |task| {
            workflow.handler(task).is_none() && !self.history.marked.contains(&(id, workflow.owner(task)))
        };
        let failures = Vec::from_iter(
            records.filter(|(id, it)| it.state() == TaskState::Failed && counts(id.1)).map(|(&id, _)| id),
        );
        // One that a retry of other tasks has left standing fails the run, and does not stop it again.
        let (has_failure, is_new) = (!failures.is_empty(), failures.iter().any(|&id| !self.is_kept(id)));
        let must_stop = workflow.stops_on_failure && has_failure;
        let unhalted = if has_failure { RunState::Failed } else { RunState::Succeeded };
        let (has_cause, ending) = match run.halt() {
            Halt::None => (!(must_stop && is_new), unhalted),
            Halt::Stop => (must_stop, RunState::Failed),
            Halt::Timeout => (workflow.timeout_ms.is_some(), RunState::Failed),
            Halt::Cancel => (may_cancel, RunState::Cancelled),
        };
        let halt = run.halt();
        let has_cause = has_cause || self.is_halted_by_parent(run);
        ensure!(has_cause, Halts, "run {id} has halt {halt:?} with tasks {tasks:?}");

        let (state, never_began) = (run.state(), run.stage() == Stage::InLine);
        let is_right = match run.verdict.map(|_| run.verdict()) {
            None => !state.has_ended(),
            Some(verdict) if state.has_ended() && state != verdict => false,
            Some(RunState::Skipped) => {
                never_began && workflow.concurrency.is_some_and(|it| it.1 != WhenFull::Wait)
            }
            // A cancel that comes after the verdict stops only the handlers.
            Some(verdict) => {
                (verdict == ending || halt == Halt::Cancel && !workflow.handlers.is_empty())
                    && (never_began && halt != Halt::None || tasks.iter().all(|task| task.has_ended()))
            }
        };
        ensure!(is_right, RunState, "run {id} is {state}, verdict {:?}, tasks {tasks:?}", run.verdict);
        Ok(())
    }

    fn check_handlers(&self, id: RunId, run: &Run) -> CheckResult {
        for &(occasion, _) in &self.workflow(id).handlers {
            let has_come = match occasion {
                Occasion::Late => run.late,
                Occasion::Failure => run.verdict() == RunState::Failed,
                Occasion::Success => run.verdict() == RunState::Succeeded,
            };
            let state = self.store.state((id, handler_number(occasion)));
            let is_right = has_come == (state != TaskState::Pending)
                && (!has_come || state.has_ended() || !run.state().has_ended());
            ensure!(is_right, Handlers, "run {id} is {}, its {occasion:?} handler {state}", run.state());
        }
        Ok(())
    }

    /// Something that has not ended yet, or is left behind.
    pub fn unfinished(&self) -> Option<String> {
        let store = &self.store;
        let mut begun = store.tasks.iter().filter(|(_, task)| task.state() != TaskState::Pending);
        let task = begun.find(|(_, task)| !task.state().has_ended());
        let run = store.runs.iter().find(|(_, run)| !run.state().has_ended());
        let schedule = store.schedules.values().find(|it| it.next.is_some());
        let backfill = store.backfill.as_ref().filter(|it| it.ended_at.is_none());
        let alive = self.attempts.iter().find(|(_, entry)| entry.outcome.is_none());
        let (sessions, workers) = (store.workers.len(), self.scenario.workers.len());
        task.map(|((run, task), record)| format!("{run}/t{task} is still {}", record.state()))
            .or_else(|| run.map(|(id, _)| format!("run {id} has not ended")))
            .or_else(|| schedule.map(|it| format!("{it:?} has not ended")))
            .or_else(|| self.untriggered().map(|it| format!("{} has had no run for its assets", it.name)))
            .or_else(|| backfill.map(|it| format!("{it:?} has not ended")))
            .or_else(|| alive.map(|(id, _)| format!("{} is still alive", label(*id))))
            .or_else(|| store.timers.values().next().map(|timer| format!("a timer is left: {:?}", timer.job)))
            .or_else(|| store.outbox.values().next().map(|alert| format!("an alert is left: {alert:?}")))
            .or_else(|| (sessions != workers).then(|| format!("{workers} workers have {sessions} sessions")))
    }

    /// All has ended, the run that was started after the faults included.
    pub fn check_final_state(&mut self, canary: Option<RunId>) -> CheckResult {
        let state = canary.and_then(|id| self.store.runs.get(&id)).map(Run::state);
        ensure!(state == Some(RunState::Succeeded), WorkSucceeds, "the run after the faults is {state:?}");
        self.check_agreement()
    }
}
