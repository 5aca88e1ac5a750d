//! What clients were told about runs, and how runs end.

use porpoise_schema::{
    RunId, RunState, TaskState,
    record::{Halt, Outcome, Run},
};

use super::{Judge, Verdict, stamp};

impl Judge {
    /// A gateway has answered the start that `request` sent.
    pub fn handle_started(&mut self, request: &str, id: RunId) -> Verdict {
        let is_stored = self.store.runs.get(&id).is_some_and(|run| run.started_by == request);
        ensure!(is_stored, Acknowledged, "{request} is answered with run {id}, which is not in the store");
        Ok(())
    }

    pub fn handle_cancelled(&mut self, id: RunId) -> Verdict {
        let is_stored = self.store.runs.get(&id).is_some_and(|run| run.halt() == Halt::Cancel);
        ensure!(is_stored, Acknowledged, "the cancel of run {id} is answered, and is not in the store");
        Ok(())
    }

    pub(super) fn check_run(&self, id: RunId, before: Option<&Run>, run: &Run) -> Verdict {
        let (state, request) = (run.state(), &run.started_by);
        if let Some(before) = before {
            let was = before.state();
            ensure!(!was.has_ended() || before == run, FinalIsFinal, "run {id} was {was}, and is {state}");
            ensure!(before.halt() <= run.halt(), Halts, "run {id} is no longer halted");
        }
        let made = self
            .store
            .runs
            .values()
            .filter(|other| other.started_by == *request && other.parent == run.parent)
            .count();
        ensure!(made == 1 || run.trigger == "schedule", OneRunAKey, "{request} has made {made} runs");

        let flow = self.flow(id);
        let tasks: Vec<_> = (0..flow.steps.len() as u32).map(|task| self.store.state((id, task))).collect();
        // An item's failure counts at once, before its task has ended.
        let mut records = self.store.tasks.range((id, 0)..(id, u32::MAX));
        let has_failure = records.any(|(_, task)| task.state() == TaskState::Failed);
        let must_stop = flow.stops_on_failure && has_failure;
        let (has_cause, ending) = match run.halt() {
            Halt::None => (!must_stop, if has_failure { RunState::Failed } else { RunState::Succeeded }),
            Halt::Stop => (must_stop, RunState::Failed),
            Halt::Timeout => (flow.timeout_ms.is_some(), RunState::Failed),
            Halt::Cancel => {
                let asked = self.scenario.requests.iter().find(|asked| asked.name == *request);
                (
                    run.parent.is_none() && asked.is_some_and(|asked| asked.cancel_after.is_some()),
                    RunState::Cancelled,
                )
            }
        };
        ensure!(
            has_cause || self.is_halted_from_above(run),
            Halts,
            "run {id} has halt {:?} with tasks {tasks:?}",
            run.halt()
        );
        let is_right = !state.has_ended() || state == ending && tasks.iter().all(|task| task.has_ended());
        ensure!(is_right, RunState, "run {id} is {state} with tasks {tasks:?}");
        Ok(())
    }

    /// Something that keeps the cluster from being at rest.
    pub fn unfinished(&self) -> Option<String> {
        let store = &self.store;
        let task = store.tasks.iter().find(|(_, task)| !task.state().has_ended());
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

    /// One name for each run and each recorded result, to count.
    pub fn outcomes(&self) -> impl Iterator<Item = &'static str> {
        let runs = self.store.runs.values().map(|run| match (run.halt(), run.state()) {
            (_, RunState::Succeeded) => "runs succeeded",
            (Halt::None, _) => "runs failed",
            (Halt::Stop, _) => "runs stopped at a failure",
            (Halt::Timeout, _) => "runs timed out",
            (Halt::Cancel, _) => "runs cancelled",
        });
        let children =
            self.store.runs.values().filter(|run| run.parent.is_some()).map(|run| match run.state() {
                RunState::Succeeded => "children succeeded",
                RunState::Cancelled => "children cancelled",
                _ => "children failed",
            });
        let items = self.store.tasks.iter().filter(|((run, task), _)| self.flow(*run).item(*task).is_some());
        let items = items.map(|(_, item)| match item.state() {
            TaskState::Succeeded => "items succeeded",
            TaskState::Failed => "items failed",
            _ => "items cancelled",
        });
        let fired =
            self.store.runs.values().filter(|run| run.trigger == "schedule").map(|_| "instants fired");
        let skipped = self.store.schedules.values().flat_map(|it| &it.gaps).map(|_| "instants skipped");
        runs.chain(fired).chain(skipped).chain(children).chain(items).chain(self.results.values().map(
            |end| match end.outcome() {
                Outcome::Succeeded if end.reason.starts_with("approved") => "approvals given",
                Outcome::Unrunnable => "approvals refused",
                Outcome::Succeeded => "attempts succeeded",
                Outcome::Failed => "attempts failed",
                Outcome::Cancelled => "attempts cancelled",
                Outcome::Lost => "attempts lost",
                Outcome::Returned => "attempts returned",
            },
        ))
    }
}
