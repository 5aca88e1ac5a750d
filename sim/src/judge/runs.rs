//! What clients were told about runs, and how runs end.

use porpoise_schema::{
    RunId, RunState, TaskState,
    record::{Halt, Pause, Run, Stage},
    workflow::{Occasion, WhenFull},
};

use super::{Judge, Verdict, stamp};
use crate::flow::handler_number;

impl Judge {
    /// A gateway has answered the start that `request` sent.
    pub fn handle_started(&mut self, request: &str, id: RunId) -> Verdict {
        let is_stored = self.store.runs.contains_key(&id) && self.asker(id) == request;
        ensure!(is_stored, Acknowledged, "{request} is answered with run {id}, which is not in the store");
        Ok(())
    }

    pub fn handle_cancelled(&mut self, id: RunId) -> Verdict {
        let is_stored = self.past.cancelled.contains(&id);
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

    fn asker(&self, id: RunId) -> &str {
        self.store.delivered.get(&id).unwrap_or(&self.store.runs[&id].started_by)
    }

    pub(super) fn check_run(&mut self, id: RunId, before: Option<&Run>, run: &Run) -> Verdict {
        self.past.cancelled.extend((run.halt() == Halt::Cancel).then_some(id));
        let (state, name) = (run.state(), self.asker(id));
        let request = self.scenario.requests.iter().find(|asked| asked.name == name && run.parent.is_none());
        if let Some(before) = before {
            let was = before.state();
            let is_same = before.generation == run.generation;
            let is_right = match is_same {
                true => !was.has_ended() || before == run,
                false => was.has_ended() && request.is_some_and(|asked| asked.is_retried),
            };
            ensure!(is_right, FinalIsFinal, "run {id} was {was}, and is {state}");
            ensure!(!is_same || before.halt() <= run.halt(), Halts, "run {id} is no longer halted");
            let stands = !is_same || before.verdict.is_none_or(|verdict| run.verdict == Some(verdict));
            ensure!(stands, RunState, "the verdict of run {id} has changed");
        } else if !matches!(&*run.trigger, "schedule" | "backfill") {
            let same = self
                .store
                .runs
                .iter()
                .filter(|&(&other, it)| self.asker(other) == name && it.parent == run.parent);
            ensure!(same.count() == 1, OneRunAKey, "{name} has made a second run");
        }
        if run.stage() == Stage::Resetting {
            return Ok(());
        }
        let flow = self.flow(id);
        let may_cancel = request.is_some_and(|asked| asked.cancel_after.is_some())
            || flow.concurrency.is_some_and(|(_, when_full)| when_full == WhenFull::Replace)
            || run.trigger == "backfill" && self.store.backfill.as_ref().is_some_and(|it| it.cancelled);
        self.check_verdict(id, run, may_cancel)?;
        self.check_handlers(id, run)
    }

    fn check_verdict(&self, id: RunId, run: &Run, may_cancel: bool) -> Verdict {
        let flow = self.flow(id);
        let tasks: Vec<_> = (0..flow.steps.len() as u32).map(|task| self.store.state((id, task))).collect();
        // An item's failure counts at once, before its task has ended.
        let mut records = self.store.tasks.range((id, 0)..(id, u32::MAX));
        let has_failure =
            records.any(|(&(_, task), it)| it.state() == TaskState::Failed && flow.handler(task).is_none());
        let (must_stop, unhalted) = (
            flow.stops_on_failure && has_failure,
            if has_failure { RunState::Failed } else { RunState::Succeeded },
        );
        let (has_cause, ending) = match run.halt() {
            Halt::None => (!must_stop, unhalted),
            Halt::Stop => (must_stop, RunState::Failed),
            Halt::Timeout => (flow.timeout_ms.is_some(), RunState::Failed),
            Halt::Cancel => (may_cancel, RunState::Cancelled),
        };
        let halt = run.halt();
        ensure!(
            has_cause || self.is_halted_from_above(run),
            Halts,
            "run {id} has halt {halt:?} with tasks {tasks:?}"
        );

        let (state, never_began) = (run.state(), run.stage() == Stage::InLine);
        let is_right = match run.verdict.map(|_| run.verdict()) {
            None => !state.has_ended(),
            Some(verdict) if state.has_ended() && state != verdict => false,
            Some(RunState::Skipped) => {
                never_began && flow.concurrency.is_some_and(|it| it.1 != WhenFull::Wait)
            }
            // A cancel that comes after the verdict stops only the handlers.
            Some(verdict) => {
                (verdict == ending || halt == Halt::Cancel && !flow.handlers.is_empty())
                    && (never_began && halt != Halt::None || tasks.iter().all(|task| task.has_ended()))
            }
        };
        ensure!(
            is_right,
            RunState,
            "run {id} is {state}, with the verdict {:?} and tasks {tasks:?}",
            run.verdict
        );
        Ok(())
    }

    fn check_handlers(&self, id: RunId, run: &Run) -> Verdict {
        for &(occasion, _) in &self.flow(id).handlers {
            let has_come = match occasion {
                Occasion::Late => run.late,
                Occasion::Failure => run.verdict() == RunState::Failed,
                Occasion::Success => run.verdict() == RunState::Succeeded,
            };
            let state = self.store.state((id, handler_number(occasion)));
            let is_right = has_come == (state != TaskState::Pending)
                && (!has_come || state.has_ended() || !run.state().has_ended());
            ensure!(
                is_right,
                Handlers,
                "run {id} is {}, and its {occasion:?} handler is {state}",
                run.state()
            );
        }
        Ok(())
    }

    /// Something that keeps the cluster from being at rest.
    pub fn unfinished(&self) -> Option<String> {
        let store = &self.store;
        let task = store
            .tasks
            .iter()
            .find(|(_, task)| task.state() != TaskState::Pending && !task.state().has_ended());
        let run = store.runs.iter().find(|(_, run)| !run.state().has_ended());
        let alive = self.ledger.iter().find(|(_, entry)| entry.did.is_none());
        let (sessions, workers) = (store.workers.len(), self.scenario.workers.len());
        task.map(|((run, task), record)| format!("{run}/t{task} is still {}", record.state()))
            .or_else(|| run.map(|(id, _)| format!("run {id} has not ended")))
            .or_else(|| {
                store
                    .schedules
                    .values()
                    .find(|it| it.next.is_some())
                    .map(|it| format!("{it:?} has not ended"))
            })
            .or_else(|| {
                store
                    .backfill
                    .as_ref()
                    .filter(|it| it.ended_at.is_none())
                    .map(|it| format!("{it:?} has not ended"))
            })
            .or_else(|| alive.map(|(id, _)| format!("{} is still alive", stamp(*id))))
            .or_else(|| store.timers.values().next().map(|timer| format!("a timer is left: {:?}", timer.job)))
            .or_else(|| (sessions != workers).then(|| format!("{workers} workers have {sessions} sessions")))
    }

    /// All has ended, the run that was started after the faults included.
    pub fn handle_rest(&mut self, canary: Option<RunId>) -> Verdict {
        let state = canary.and_then(|id| self.store.runs.get(&id)).map(Run::state);
        ensure!(state == Some(RunState::Succeeded), WorkSucceeds, "the run after the faults is {state:?}");
        self.check_agreement()
    }
}
