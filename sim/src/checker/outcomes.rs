//! What happened in a seed, in words.

use porpoise_schema::record::{Halt, Outcome};
use porpoise_schema::{RunState, TaskState};

use super::Checker;

impl Checker {
    /// One name for each run and each recorded result, to count.
    pub fn outcomes(&self) -> impl Iterator<Item = &'static str> {
        let runs = self.store.runs.values().map(|run| match (run.halt(), run.state()) {
            (_, RunState::Succeeded) => "runs succeeded",
            (_, RunState::Skipped) => "runs skipped",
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
        let items =
            self.store.tasks.iter().filter(|((run, task), _)| self.workflow(*run).item(*task).is_some());
        let items = items.map(|(_, item)| match item.state() {
            TaskState::Succeeded => "items succeeded",
            TaskState::Failed => "items failed",
            _ => "items cancelled",
        });
        let fired =
            self.store.runs.values().filter(|run| run.trigger == "schedule").map(|_| "instants fired");
        let skipped = self.store.schedules.values().flat_map(|it| &it.gaps).map(|_| "instants skipped");
        let special = self.store.runs.values().flat_map(|run| {
            let kinds = [
                (run.generation > 1, "runs retried"),
                (run.generation > 1 && run.state() == RunState::Succeeded, "runs mended"),
                (run.is_group() && run.state() == RunState::Succeeded, "groups succeeded"),
                (run.is_group() && run.state() == RunState::Failed, "groups failed"),
                (run.workflow.matches('[').count() > 1, "groups nested"),
                (run.late, "runs late"),
                (run.reason().starts_with("replaced"), "runs replaced"),
                (run.reason().contains("handlers["), "handlers failed"),
                (run.trigger == "backfill", "instants backfilled"),
                (run.trigger == "webhook", "starts delivered"),
            ];
            kinds.into_iter().filter_map(|(is_so, name)| is_so.then_some(name))
        });
        let special = special.chain(self.history.events.iter().copied());
        runs.chain(special).chain(fired).chain(skipped).chain(children).chain(items).chain(
            self.results.values().map(|end| match end.outcome() {
                Outcome::Succeeded if end.reason.starts_with("approved") && end.reason.contains(',') => {
                    "quorums met"
                }
                Outcome::Succeeded if end.reason.starts_with("approved") => "approvals given",
                Outcome::Succeeded if end.reason.starts_with("what it depends") => "dependents met",
                Outcome::Failed if end.reason.starts_with("every run") => "dependents failed",
                Outcome::Unrunnable => "approvals refused",
                Outcome::Succeeded => "attempts succeeded",
                Outcome::Failed => "attempts failed",
                Outcome::Cancelled => "attempts cancelled",
                Outcome::Skipped => "attempts skipped",
                Outcome::Lost => "attempts lost",
                Outcome::Returned => "attempts returned",
                Outcome::NoRoom => "attempts without room",
            }),
        )
    }
}
