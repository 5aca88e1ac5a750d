//! Retrying a run that has ended, and marking a task as succeeded.
//!
//! What runs again is worked out first, in as many transactions as the run's size takes. The run cannot change
//! meanwhile without a new generation, so the commit that reopens it has only that to check.

use std::sync::Arc;

use futures::FutureExt;
use porpoise_schema::{
    Digest, RunId, RunState, TaskState, api, keys,
    record::{self, Action, Again, CHUNK_BYTES, Run, Stage},
    units::format_size,
    workflow::Body,
};
use prost::Message;
use serde_json::Value;

use crate::{
    Engine, Error, Now, Plan, artifacts,
    control::action,
    error::{damaged, decode, decode_optional},
    facts::{Hidden, Params, StoredParams},
    keeping::{blobs, versions},
    rules::{
        self,
        again::{Aim, select},
        shorten,
    },
    step::{Marked, Step},
};

/// The most tasks that a retry can name in `from`.
pub const MAX_FROM: usize = 256;

struct Reopening {
    earlier: Run,
    next: Run,
    plan: Arc<Plan>,
    again: Again,
    marked: Option<Marked>,
    upgrade: Option<Upgrade>,
}

/// The move to a newer version.
struct Upgrade {
    params: StoredParams,
    /// A definition for this run alone, if the version numbers its tasks differently.
    own_definition: Option<Vec<u8>>,
    /// The tasks with `for_each` whose items may now be others.
    changed_loops: Vec<u32>,
    /// The tasks that have become approvals. Nobody has answered them, whatever their outputs say.
    new_approvals: Vec<u32>,
}

impl Engine {
    /// Returns the names of the tasks that are decided again.
    pub async fn retry(
        &self,
        id: RunId,
        request: &api::Retry,
        by: &str,
        now: Now,
    ) -> Result<Vec<String>, Error> {
        if request.from.len() > MAX_FROM {
            return Err(Error::Invalid(format!(
                "from names {} tasks; the limit is {MAX_FROM}",
                request.from.len()
            )));
        }
        let (run, plan) = self.run_and_plan(id).await?;
        if !run.state().has_ended() {
            return Err(Error::Conflict(format!("run {id} has not ended: wait for that, or cancel it")));
        }
        refuse_if_abandoned(id, &run)?;
        let mut reopening = Reopening::new(self.retry_trace(id, &run, now), run, plan, None);
        if request.latest {
            self.upgrade(id, &mut reopening).await?;
        }
        let from =
            request.from.iter().map(|name| reopening.plan.find(name)).collect::<Result<Vec<_>, _>>()?;
        self.choose(id, &mut reopening, &if from.is_empty() { Aim::Failed } else { Aim::From(&from) })
            .await?;
        let (names, Reopening { earlier, next, .. }) = (reopening.names(), &reopening);
        if names.is_empty() && earlier.state() == RunState::Succeeded {
            return Err(Error::Conflict(format!(
                "no task of run {id} has failed: name one to run again from"
            )));
        }
        if !request.dry_run {
            let what = if from.is_empty() {
                "what failed".into()
            } else {
                format!("from {}", request.from.join(", "))
            };
            let detail = Some(shorten(format!("{what}, on version {}", next.version)));
            self.reopen(id, &reopening, &Action { detail, ..action("retry", by, now) }, now).await?;
        }
        Ok(names)
    }

    /// Marks a task that waits, or one that failed or was cancelled in a run that has ended. For the second, it
    /// reopens the run, and returns the names of the tasks that are decided again.
    pub async fn mark(
        &self,
        id: RunId,
        task: u32,
        request: &api::Mark,
        by: &str,
        now: Now,
    ) -> Result<Vec<String>, Error> {
        let (run, plan) = self.run_and_plan(id).await?;
        refuse_if_abandoned(id, &run)?;
        let outputs = marked_outputs(&plan.task(task).body, request, by)?;
        if outputs.to_string().len() > CHUNK_BYTES {
            return Err(Error::Invalid(format!(
                "the outputs are over the limit of {}",
                format_size(CHUNK_BYTES as u64)
            )));
        }
        let (name, detail) =
            (plan.name(task).into_owned(), Some(request.comment.clone()).filter(|it| !it.is_empty()));
        let comment = detail.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
        let marked =
            Marked { task, reason: shorten(format!("marked as succeeded by {by}{comment}")), outputs };
        let action = Action { task: Some(name.clone()), detail, ..action("mark", by, now) };
        if !run.state().has_ended() {
            let input = (marked, request.dry_run);
            let mark = self.act(id, (&action, now), &input, |step, id, (marked, is_dry)| {
                async move {
                    step.run(id).await?;
                    step.mark(id, marked, *is_dry).await.map(|()| !is_dry)
                }
                .boxed()
            });
            return mark.await.map(|()| Vec::new());
        }

        let refuse = |why: &str| Err(Error::Conflict(format!("task {name:?} cannot be marked: {why}")));
        let record: record::Task =
            decode_optional(self.peek(&keys::task(id, task)).await?)?.unwrap_or_default();
        match record.state() {
            _ if plan.is_handler(task) => return refuse("it is a handler"),
            TaskState::Failed | TaskState::Cancelled => {}
            state => return refuse(&format!("it is {state}, and not failed or cancelled")),
        }
        let mut reopening = Reopening::new(self.retry_trace(id, &run, now), run, plan.clone(), Some(marked));
        self.choose(id, &mut reopening, &Aim::After(task)).await?;
        let owner = plan.item(task).map(|(owner, _)| owner);
        if owner.map_or(reopening.again.has(task), |owner| !reopening.again.partly.contains(&owner)) {
            return refuse("a task before it has not run to its end");
        }
        if !request.dry_run {
            self.reopen(id, &reopening, &action, now).await?;
        }
        Ok(reopening.names())
    }

    async fn upgrade(&self, id: RunId, reopening: &mut Reopening) -> Result<(), Error> {
        let Reopening { next, plan: old, .. } = reopening;
        let (version, latest) =
            self.latest(&next.workflow, self.peek(&keys::workflow(&next.workflow)).await?).await?;
        if version.number == next.version {
            return Ok(());
        }
        let unfit = |why| {
            Error::Conflict(format!(
                "run {id} cannot move to version {}: {why}; start a new run",
                version.number
            ))
        };
        let workflow = latest.workflow.numbered_as(&old.workflow).map_err(unfit)?;
        let own_definition = (workflow != latest.workflow).then(|| {
            record::Definition { workflow: workflow.to_stored(), files: latest.files.clone() }.encode_to_vec()
        });
        let plan = Arc::new(Plan::new(workflow, latest.files.clone()));

        let Params { values: mut given, secrets } =
            self.store.transact(|tx| async move { self.read_params(&tx, id).await }).await?;
        let declared = plan.workflow.describe_params();
        given.retain(|name, _| declared.iter().any(|param| param.name == *name));
        let values = self.fit(id, next, &plan, &given);
        let values = values.map_err(|error| unfit(Hidden::new(&secrets).text(&error.to_string())))?;
        let params = self.hide_params(id, next, &Params { values, secrets })?;
        let becomes_approval = |at| is_approval(&plan.task(at).body) && !is_approval(&old.task(at).body);
        let new_approvals =
            Vec::from_iter((0..old.workflow.tasks.len() as u32).filter(|&at| becomes_approval(at)));
        let loops = (0..).zip(&old.workflow.tasks).filter(|(_, task)| task.for_each.is_some());
        let changed = loops.filter(|(at, task)| {
            task.for_each != plan.task(*at).for_each
                || becomes_approval(*at)
                || plan.workflow.timezone != old.workflow.timezone
        });
        let changed_loops = changed.map(|(at, _)| at).collect();

        (next.version, next.task_count) = (version.number, plan.workflow.tasks.len() as u32);
        next.definition =
            own_definition.as_ref().map_or(version.definition, |stored| Digest::of(stored).0.into());
        (reopening.plan, reopening.upgrade) =
            (plan, Some(Upgrade { params, own_definition, changed_loops, new_approvals }));
        Ok(())
    }

    /// Settles what runs again, and which failure stands against the run all the same.
    async fn choose(&self, id: RunId, reopening: &mut Reopening, aim: &Aim<'_>) -> Result<(), Error> {
        let plan = &reopening.plan;
        let (mut states, mut failures) = (vec![TaskState::Pending; plan.workflow.tasks.len()], Vec::new());
        let mut unread = keys::task(id, 0)..keys::task(id, states.len() as u32);
        while let Some(page) = self.next_page(&mut unread).await? {
            for (key, stored) in page {
                let task = keys::parse_task(&key).ok_or_else(|| damaged("a task's key"))?;
                let record: record::Task = decode(&stored)?;
                states[task as usize] = record.state();
                if record.state() == TaskState::Failed && !plan.task(task).allow_failure {
                    failures.push((task, record.reason));
                }
            }
        }
        for &task in reopening.upgrade.iter().flat_map(|upgrade| &upgrade.new_approvals) {
            states[task as usize] = TaskState::Pending;
        }
        let changed = reopening.upgrade.as_ref().map_or(&[][..], |upgrade| &upgrade.changed_loops);
        reopening.again = select(plan, &states, aim, |task| changed.binary_search(&task).is_err());
        let marked = reopening.marked.as_ref().map(|marked| marked.task);
        let standing = failures.iter().find(|(task, _)| !reopening.again.has(*task) && marked != Some(*task));
        reopening.next.reason = standing.map(|(task, cause)| rules::failure_reason(&plan.name(*task), cause));
        Ok(())
    }

    async fn reopen(&self, id: RunId, reopening: &Reopening, action: &Action, now: Now) -> Result<(), Error> {
        if let Some(stored) = reopening.upgrade.as_ref().and_then(|upgrade| upgrade.own_definition.as_ref()) {
            self.put_blob(stored, now).await?;
        }
        self.act(id, (action, now), reopening, |step, id, reopening| reopening.commit(step, id).boxed()).await
    }
}

fn is_approval(body: &Body) -> bool {
    matches!(body, Body::Approval(_))
}

/// Marking an approval approves it, so it gets the outputs of that.
fn marked_outputs(body: &Body, request: &api::Mark, by: &str) -> Result<Value, Error> {
    let mut outputs = request.outputs.clone();
    if is_approval(body) {
        if outputs.insert("by".into(), by.into()).is_some_and(|given| given != by) {
            return Err(Error::Invalid(format!(
                "an approval's `by` cannot be set: it is whoever acts, here {by:?}"
            )));
        }
        outputs.entry("comment").or_insert_with(|| request.comment.as_str().into());
    }
    Ok(outputs.into())
}

fn refuse_if_abandoned(id: RunId, run: &Run) -> Result<(), Error> {
    if run.abandoned {
        return Err(Error::Conflict(format!("run {id} could not be read and was given up: start a new one")));
    }
    Ok(())
}

impl Reopening {
    fn new(trace: Option<record::Trace>, earlier: Run, plan: Arc<Plan>, marked: Option<Marked>) -> Self {
        let next = Run {
            generation: earlier.generation + 1,
            stage: Stage::Resetting.into(),
            halt: 0,
            pause: 0,
            joined: 0,
            verdict: None,
            reason: None,
            ended_at: None,
            trace,
            ..earlier.clone()
        };
        Self { earlier, next, plan, again: Again::default(), marked, upgrade: None }
    }

    fn names(&self) -> Vec<String> {
        self.again.tasks_from(0).map(|task| self.plan.name(task).into_owned()).collect()
    }

    async fn commit(&self, step: &mut Step<'_>, id: RunId) -> Result<bool, Error> {
        let (tx, Self { earlier, next, .. }) = (step.tx, self);
        if step.run(id).await?.generation != earlier.generation {
            return Err(Error::Conflict(format!("run {id} has just been retried by someone else")));
        }
        if let Some(upgrade) = &self.upgrade {
            // These reads conflict with the deletion of what the run is about to depend on.
            let outdated = || {
                Error::Conflict(format!("workflow {:?} changed during the retry: try again", next.workflow))
            };
            tx.get(&keys::version(&next.workflow, next.version)).await?.ok_or_else(outdated)?;
            if let Some(digest) = upgrade.own_definition.as_deref().map(Digest::of) {
                tx.get(&keys::blob(digest)).await?.ok_or_else(|| blobs::expired(digest))?;
                tx.set(keys::artifact_use(digest, id), Vec::new());
                artifacts::keep(tx, id, digest.0.into());
            }
            tx.add(keys::version_runs(&next.workflow, next.version), 1);
            tx.add(keys::version_runs(&next.workflow, earlier.version), -1);
            versions::loosen(tx, &next.workflow, earlier.version);
            upgrade.params.replace(tx, id);
        }
        step.reopen(id, (next, &self.plan), &self.again, self.marked.as_ref()).await.map(|()| true)
    }
}
