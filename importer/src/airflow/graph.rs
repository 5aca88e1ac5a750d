//! Whether a task runs, and whether its failure fails the run.
//!
//! Airflow decides the first by a trigger rule, and the second by the states of the run's last tasks alone.

use porpoise_schema::workflow::MAX_READS;
use serde_json::Value;

use super::scope::Scope;
use crate::report::Notes;

/// A task that is not enabled counts as a success. So with it among their needs, others run even if all the rest are skipped.
pub(super) const START: &str = "(start)";

/// How a trigger rule is said.
#[derive(Default)]
pub(super) struct Rule {
    pub needs: Vec<String>,
    pub when: &'static str,
    /// All of these must hold, or it is skipped.
    pub conditions: Vec<String>,
    /// Unless this holds, it ends as `upstream_failed`. That takes a task before it, which fails.
    pub requirement: Option<String>,
}

pub(super) struct Graph<'a> {
    scope: &'a Scope<'a>,
    /// For each task, those that may have it skipped.
    skippers: Vec<Vec<usize>>,
    fails_run: Vec<bool>,
}

impl<'a> Graph<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let tasks = &scope.dag.tasks;
        let mut skippers = vec![Vec::new(); tasks.len()];
        for (at, task) in
            tasks.iter().enumerate().filter(|(_, it)| it.is_a("SkipMixin") && it.sensor.is_none())
        {
            let mut line = scope.downstream[at].clone();
            while let Some(next) = line.pop() {
                if skippers[next].last() != Some(&at) && !scope.upstream[next].is_empty() {
                    skippers[next].push(at);
                    line.extend(scope.downstream[next].iter().filter(|_| task.skips_all));
                }
            }
        }
        let is_ignored = |at: usize| tasks[at].is_teardown && !tasks[at].on_failure_fail_dagrun;
        let is_last =
            |&at: &usize| !is_ignored(at) && scope.downstream[at].iter().all(|&next| is_ignored(next));
        let (mut fails_run, mut line) =
            (vec![false; tasks.len()], Vec::from_iter((0..tasks.len()).filter(is_last)));
        while let Some(at) = line.pop() {
            let hands_failures_on = ["all_success", "none_failed", "none_failed_min_one_success"]
                .contains(&&*tasks[at].trigger_rule);
            if !std::mem::replace(&mut fails_run[at], true) && hands_failures_on {
                line.extend(&scope.upstream[at]);
            }
        }
        Self { scope, skippers, fails_run }
    }

    /// Whether its failure is sure to reach one of the last tasks.
    pub fn fails_run(&self, at: usize) -> bool {
        self.fails_run[at]
    }

    /// An error says why it cannot be said.
    pub fn rule(&self, at: usize, notes: &mut Notes) -> Result<Rule, String> {
        let (scope, name) = (self.scope, &*self.scope.dag.tasks[at].trigger_rule);
        let upstream = &scope.upstream[at];
        let mut rule =
            Rule { needs: upstream.iter().map(|&it| scope.names[it].clone()).collect(), ..Rule::default() };
        let judged = Vec::from_iter(
            upstream.iter().filter(|&&it| name != "all_done_setup_success" || scope.dag.tasks[it].is_setup),
        );
        let states = Vec::from_iter(judged.iter().map(|&&it| format!("{}.state", scope.task(it)))).join(", ");
        let any = |among: &str| format!("[{states}] | select(\"in\", [{among}]) | list | length > 0");
        let none = |among: &str| format!("[{states}] | select(\"in\", [{among}]) | list | length == 0");
        let (failed, succeeded, skipped) =
            (r#""failed", "upstream_failed""#, r#""succeeded""#, r#""skipped""#);
        let (when, condition, requirement) = match name {
            _ if upstream.is_empty() => ("", None, None),
            "all_success" if upstream.len() > 1 => ("all_succeeded", None, None),
            "all_success" | "none_failed_min_one_success" => ("", None, None),
            "none_failed" => {
                rule.needs.push(START.into());
                ("", None, None)
            }
            "all_done" | "all_done_setup_success" if name == "all_done" || judged.is_empty() => {
                ("always", None, None)
            }
            "all_failed" => ("always", Some(none(&format!("{succeeded}, {skipped}"))), None),
            "all_skipped" => ("always", Some(none(&format!("{succeeded}, {failed}"))), None),
            "none_skipped" => ("always", Some(none(skipped)), None),
            "one_failed" => ("always", Some(any(failed)), None),
            "one_done" => ("always", Some(any(r#""succeeded", "failed""#)), None),
            "one_success" | "all_done_setup_success" => {
                ("always", Some(any(&format!("{succeeded}, {failed}"))), Some(any(succeeded)))
            }
            "all_done_min_one_success" => ("always", Some(none(skipped)), Some(any(succeeded))),
            other => return Err(format!("the trigger rule {other} has no counterpart")),
        };
        if name.starts_with("one_") && upstream.len() > 1 {
            notes.differs(format!(
                "under {name}, it waits until all its upstream tasks have ended, and not only the first"
            ));
        }
        if upstream.iter().any(|&it| scope.dag.tasks[it].expansion.is_some())
            && (condition.is_some() || name == "all_success")
        {
            notes.differs("its trigger rule sees a mapped task as one: failed if any item has, and skipped only if all are");
        }
        if self.skippers[at].len() + if condition.is_some() { judged.len() } else { 0 } > MAX_READS {
            return Err(format!("its trigger rule or its branches look at more than {MAX_READS} tasks"));
        }
        let id = Value::from(&*scope.dag.tasks[at].id);
        let is_chosen = |&by: &usize| {
            format!(r#"{id} not in ({}.outputs.skips | default("[]") | fromjson)"#, scope.task(by))
        };
        let conditions = condition.into_iter().chain(self.skippers[at].iter().map(is_chosen)).collect();
        Ok(Rule { when, conditions, requirement, ..rule })
    }
}
