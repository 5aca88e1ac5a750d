//! What a function is called with.

use porpoise_schema::{AttemptId, RunId, TaskState};
use serde_json::{Map, Value, json};

use super::Checker;
use super::mirror::{TaskId, label};
use crate::violation::CheckResult;

impl Checker {
    pub fn check_arguments(&self, id: AttemptId, args_json: &[u8]) -> CheckResult {
        let (run, workflow) = (id.run, self.workflow(id.run));
        let mut expected = Map::new();
        for need in workflow.needs_on_workers(workflow.spec(id.task)) {
            let has_expanded = self.store.tasks.get(&(run, need)).is_some_and(|task| task.items.is_some());
            let value = match workflow.items(need) {
                Some(items) => items.filter(|_| has_expanded).map(|item| self.outputs((run, item))).collect(),
                None => self.outputs((run, need)),
            };
            expected.insert(format!("t{need}"), value);
        }
        expected.extend(workflow.item(id.task).map(|(_, index)| ("item".into(), index.into())));
        expected
            .extend(workflow.has_param.then(|| ("param".into(), self.above_groups(run).to_string().into())));
        let (given, expected) =
            (serde_json::from_slice(args_json).unwrap_or(Value::Null), Value::from(expected));
        ensure!(given == expected, Arguments, "{} is given {given}, and not {expected}", label(id));
        Ok(())
    }

    fn above_groups(&self, run: RunId) -> RunId {
        let parent = AttemptId::from_token(self.store.runs[&run].parent()).ok();
        parent.filter(|_| self.workflow(run).is_group).map_or(run, |parent| self.above_groups(parent.run))
    }

    /// Every attempt's result is its own label.
    fn outputs(&self, id @ (run, task): TaskId) -> Value {
        let succeeded = self.store.tasks.get(&id).filter(|record| record.state() == TaskState::Succeeded);
        match succeeded
            .filter(|_| !self.history.marked.contains(&id))
            .and_then(|record| record.attempt.as_ref())
        {
            Some(attempt) => json!({"result": label(AttemptId { run, task, number: attempt.number })}),
            None => json!({}),
        }
    }
}
