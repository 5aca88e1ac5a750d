//! Attempts that wait in the store and hold no worker: approvals, child runs, and the start and end of dependents.
//!
//! A `workflow` task ends only when its child has, even after a cancel or a timeout. So a run that has
//! ended has no descendant under way.

use porpoise_schema::{
    AttemptId, RunId, TaskState,
    api::StartRun,
    keys,
    record::{self, End, Halt, Job, JobKind, Outcome},
    units::format_duration,
    workflow::{Body, Child},
};
use serde_json::{Value, json};

use super::{AT_ONCE, Step, job, with_reason};
use crate::{
    Error, Start,
    error::{damaged, decode_optional},
    facts::{Hidden, Params, parse_object},
    now::timestamp,
    rules::{self, Event, shorten},
    runs::derived_id,
    workflows::no_workflow,
};

/// How many runs may be above a child run.
pub const MAX_DEPTH: u32 = 16;

impl Step<'_> {
    pub(super) async fn begin(&mut self, id: RunId, task: u32) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let number = loaded.task(task).attempt.as_ref().map_or(1, |attempt| attempt.number + 1);
        if let Some(reason) = rules::stops(&run, plan.task(task)) {
            return self.change(id, task, Event::Stopped(reason));
        }
        if rules::pauses(&run, plan.task(task)) {
            return self.change(id, task, Event::Parked);
        }
        let body = &plan.task(task).body;
        let began = match body {
            Body::Dependent(dependent) => return self.begin_dependent(id, task, dependent).await,
            Body::Approval(approval) => {
                let message = self.evaluate(id, task, body.reads(), |scope| approval.message(scope)).await?;
                message.map(|(message, secrets)| {
                    let colon = if message.is_empty() { "" } else { ": " };
                    (
                        format!("waiting for approval{colon}{}", Hidden::new(&secrets).text(message.trim())),
                        None,
                    )
                })
            }
            Body::Workflow(child) => self
                .child_start(AttemptId { run: id, task, number }, child, body.reads())
                .await?
                .map(|start| {
                    self.start(&start);
                    (format!("waiting for run {} of {}", start.id, start.run.workflow), Some(start.id))
                }),
            _ => return Err(damaged("a wait for a task that needs a worker")),
        };
        let (reason, child) = began.clone().unwrap_or_default();
        self.change(id, task, Event::Began { reason: shorten(reason), child })?;
        began.map(drop).or_else(|cause| self.end_wait(id, task, Outcome::Unrunnable, cause))
    }

    /// The inner error is the task's own fault.
    async fn child_start(
        &mut self,
        parent: AttemptId,
        child: &Child,
        reads: &[u32],
    ) -> Result<Result<Start, String>, Error> {
        let run = self.records.of(parent.run).run();
        if run.depth >= MAX_DEPTH {
            return Ok(Err(format!("child runs are limited to {MAX_DEPTH} levels")));
        }
        let ((name, params), secrets) =
            match self.evaluate(parent.run, parent.task, reads, |scope| child.render(scope)).await? {
                Ok(rendered) => rendered,
                Err(cause) => return Ok(Err(cause)),
            };
        let refuse = |cause: String| Ok(Err(Hidden::new(&secrets).text(&cause)));
        // This read conflicts with whatever could let retention delete the version.
        let Some(version) = decode_optional(self.tx.get(&keys::workflow(&name)).await?)? else {
            return refuse(no_workflow(&name).to_string());
        };
        let id = derived_id(None, &parent.to_token(), self.now);
        let body = StartRun {
            params,
            priority: Some(run.priority()),
            time: Some(timestamp(run.time)),
            skip: Vec::new(),
        };
        let origin = record::Run {
            trigger: "workflow".into(),
            started_by: run.started_by.clone(),
            parent: Some(parent.to_token()),
            depth: run.depth + 1,
            backfill: run.backfill.clone(),
            trace: crate::traces::beneath(&run, parent),
            ..Default::default()
        };
        let mut start = match self.engine.new_start(id, version, &body, origin, self.now).await {
            Err(Error::Invalid(cause)) => return refuse(format!("cannot start workflow {name:?}: {cause}")),
            start => start?,
        };
        // What the file itself says is no secret, and hiding it would part the run from others with its concurrency key.
        let holds_a_secret = || {
            let (written, mut hidden) = (json!(child).to_string(), Hidden::new(&secrets));
            body.params.values().any(|it| hidden.value(it) != *it && !written.contains(&it.to_string()))
        };
        if let Some(params) = start.params.as_ref().filter(|_| !secrets.is_empty() && holds_a_secret()) {
            let params = Params { values: parse_object(params)?, secrets: secrets.clone() };
            let stored = self.engine.hide_params(id, &mut start.run, &params)?;
            (start.params, start.sealed) = (Some(stored.shown), stored.sealed);
        }
        match self.never_admitted(parent, &start).await? {
            Some(cause) => refuse(format!("cannot start workflow {name:?}: {cause}")),
            None => Ok(Ok(start)),
        }
    }

    /// Passes the end of a run on to the attempt that started it, if one did.
    pub(super) fn tell_parent(&mut self, id: RunId, run: &record::Run) -> Result<(), Error> {
        let Some(token) = &run.parent else { return Ok(()) };
        let parent = AttemptId::from_token(token).map_err(damaged)?;
        let (outcome, reason) = rules::child_outcome(id, run);
        let mut end = End { outcome: outcome.into(), reason, at: self.now.wall, ..End::default() };
        if outcome == Outcome::Succeeded {
            end.outputs_bytes =
                self.store_outputs(parent.run, parent.task, &json!({"run_id": id.to_string()}));
        }
        let finish = Job { end: Some(Box::new(end)), ..job(JobKind::Finish, parent.task, parent.number) };
        // It may halt the parent, which must not happen in a commit that has claimed for that.
        if self.has_claimed {
            self.set_timer(AT_ONCE, parent.run, &finish);
        } else {
            self.push(parent.run, finish);
        }
        Ok(())
    }

    pub(super) fn time_out_wait(&mut self, id: RunId, task: u32) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let limit = format_duration(loaded.plan.task(task).timeout.unwrap_or_default());
        let record = loaded.task(task);
        let missing = if record.periods.is_empty() { String::new() } else { format!(", {}", record.reason) };
        self.stop_wait(id, task, Halt::Timeout, format!("timed out after {limit}{missing}"))
    }

    /// Ends a wait for a child run by halting that, and any other at once.
    pub(super) fn stop_wait(&mut self, id: RunId, task: u32, halt: Halt, why: String) -> Result<(), Error> {
        let attempt = self.records.of(id).task(task).attempt.as_ref();
        let Some(child) = attempt.and_then(|attempt| attempt.child.as_deref()) else {
            let outcome = if halt == Halt::Timeout { Outcome::Failed } else { Outcome::Cancelled };
            return self.end_wait(id, task, outcome, why);
        };
        let child = RunId::try_from(child).map_err(damaged)?;
        self.push(
            child,
            with_reason(job(JobKind::Halt, 1, halt as u32), format!("stopped by its parent: {why}")),
        );
        Ok(())
    }

    /// Approves or rejects.
    pub(crate) async fn judge(
        &mut self,
        id: RunId,
        task: u32,
        approved: bool,
        by: &str,
        comment: &str,
    ) -> Result<(), Error> {
        self.fetch(vec![id], vec![(id, task)]).await?;
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let (spec, name, record) = (plan.task(task), plan.name(task), loaded.task(task));
        let refusal = match (record.state(), rules::stops(&run, spec)) {
            _ if !matches!(spec.body, Body::Approval(_)) => format!("task {name:?} is not an approval"),
            (state, _) if state.has_ended() => format!("task {name:?} has already ended as {state}"),
            (_, Some(why)) => format!("task {name:?} is being stopped: {why}"),
            (TaskState::Running, _) => format!("task {name:?} has items: name one, such as {name}[0]"),
            _ if !record.is_awaiting() => format!("task {name:?} is not waiting for approval yet"),
            _ if approved => {
                let outputs_bytes = self.store_outputs(id, task, &json!({"by": by, "comment": comment}));
                let end = End {
                    reason: format!("approved by {by}"),
                    at: self.now.wall,
                    outputs_bytes,
                    ..End::default()
                };
                return self.change(id, task, Event::Finished(end));
            }
            _ => {
                let colon = if comment.is_empty() { "" } else { ": " };
                return self.end_wait(
                    id,
                    task,
                    Outcome::Unrunnable,
                    format!("rejected by {by}{colon}{comment}"),
                );
            }
        };
        Err(Error::Conflict(refusal))
    }

    pub(super) fn end_wait(
        &mut self,
        id: RunId,
        task: u32,
        outcome: Outcome,
        reason: String,
    ) -> Result<(), Error> {
        let end =
            End { outcome: outcome.into(), reason: shorten(reason), at: self.now.wall, ..End::default() };
        self.change(id, task, Event::Finished(end))
    }

    /// Stores outputs that fit in one chunk, and gives their size.
    pub(super) fn store_outputs(&self, id: RunId, task: u32, outputs: &Value) -> u64 {
        let json = outputs.to_string().into_bytes();
        let size = json.len() as u64;
        self.tx.set(keys::outputs(id, task, 0), json);
        size
    }
}
