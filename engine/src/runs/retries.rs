//! Retrying a run's tasks, and marking one as succeeded.
//!
//! A run that is under way is [amended](crate::scheduler::amendments). In one that has ended, what runs again is worked out first, in as many transactions as the run's size takes. The run cannot change
//! meanwhile without a new generation, so the commit that reopens it has only that to check.

use std::{collections::BTreeSet, sync::Arc};

use futures::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use porpoise_schema::record::{self, Action, CHUNK_BYTES, RetrySet, Run};
use porpoise_schema::{
    Actor, Digest, RunId, RunState, TaskState, api, expr::RunFacts, keys, units::format_size, workflow::Body,
};

use serde_json::Value;

use super::{control, restrictions::Search};
use crate::error::{Error, Result};
use crate::inputs::Inputs;
use crate::inputs::params::{self, Params, StoredParams};
use crate::rules::restrictions::{self, MAX_RESTRICTIONS, Passing, Tasks};
use crate::rules::{self, approval, loosening, reason::shorten, retry::RetryScope};
use crate::scheduler::amendments::{Amendment, amend};
use crate::scheduler::{self, Scheduler, SchedulerTx, retries::Marked};
use crate::storage::{self, Db, decode, format::format_in_force, parse_object, runs::action};
use crate::{blobs::Blobs, encryption::Masker, plan::Plan, plans::Plans, query, time::Now};

/// The most tasks that a retry can name in `from` or in `tasks`.
pub const MAX_FROM: usize = 256;

struct Reopening {
    earlier: Run,
    next: Run,
    plan: Arc<Plan>,
    retry_set: RetrySet,
    marked: Option<Marked>,
    new_version: Option<NewVersion>,
}

/// The move to a newer version.
struct NewVersion {
    params: StoredParams,
    /// The facts that are stored apart, with the calendars that it names.
    given: Vec<u8>,
    /// A definition for this run alone, if the version numbers its tasks differently.
    own_definition: Option<Vec<u8>>,
    /// The tasks with `for_each` whose items may now be others.
    changed_loops: Vec<u32>,
    /// The tasks that have become approvals, or restricted. Nobody has answered them, whatever their outputs say.
    new_approvals: Vec<u32>,
    /// Those that were restricted before the move.
    restricted: Tasks,
}

pub struct Retries {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) tasks: query::Tasks,
}

impl Retries {
    /// Returns the names of the tasks that are decided again.
    pub async fn retry(&self, id: RunId, request: &api::Retry, by: &Actor, now: Now) -> Result<Vec<String>> {
        for (key, names) in [("from", &request.from), ("tasks", &request.tasks)] {
            if names.len() > MAX_FROM {
                return Err(Error::Invalid(format!(
                    "{key} names {} tasks; the limit is {MAX_FROM}",
                    names.len()
                )));
            }
        }
        if !request.from.is_empty() && !request.tasks.is_empty() {
            return Err(Error::Invalid("a retry takes `from` or `tasks`, and not both".into()));
        }
        let (mut run, mut plan) = self.plans.of_run(id).await?;
        refuse_if_abandoned(id, &run)?;
        let named = try_join_all(request.tasks.iter().map(|name| self.tasks.find(id, name))).await?;
        let what = match (&request.from[..], &request.tasks[..]) {
            ([], []) => "what failed".into(),
            ([], tasks) => tasks.join(", "),
            (from, _) => format!("from {}", from.join(", ")),
        };
        let action = |version| Action {
            detail: Some(shorten(format!("{what}, on version {version}"))),
            ..action("retry", &by.name, now)
        };
        while !run.state().has_ended() {
            if request.latest || !request.from.is_empty() {
                return Err(Error::Conflict(format!(
                    "run {id} has not ended: until then, only its failed tasks can be retried, on its own version"
                )));
            }
            let retry = Amendment::Retry { tasks: named.clone(), by: by.name.clone() };
            match Box::pin(self.amend((id, &plan), &retry, request.dry_run, (&action(run.version), by, now)))
                .await?
            {
                Some(again) => return Ok(again),
                None => (run, plan) = self.plans.of_run(id).await?,
            }
        }
        let owners = Box::pin(self.owners_of_unfinished((id, &plan), &named)).await?;
        let trace = self.scheduler.tracer.retry_trace(id, &run, now);
        let mut reopening = Reopening::new(trace, run, plan.clone(), None);
        approval::add_retrier(&mut reopening.next, &by.name)?;
        if request.latest {
            Box::pin(self.move_to_latest(id, &mut reopening)).await?;
        }
        let from =
            request.from.iter().map(|name| reopening.plan.find(name)).collect::<Result<Vec<_>, _>>()?;
        let scope = match (&from[..], &owners[..]) {
            ([], []) => RetryScope::Failed,
            ([], tasks) => RetryScope::Tasks(tasks),
            (from, _) => RetryScope::From(from),
        };
        let states = self.choose(id, &mut reopening, &scope).await?;
        reopening.check_restrictions(id, &plan, &states)?;
        let (names, Reopening { earlier, next, .. }) = (reopening.names(), &reopening);
        if names.is_empty() && earlier.state() == RunState::Succeeded {
            return Err(Error::Conflict(format!(
                "no task of run {id} has failed: name one to run again from"
            )));
        }
        if !request.dry_run {
            self.reopen(id, &reopening, &action(next.version), by, now).await?;
        }
        Ok(names)
    }

    /// The tasks that `named` are, or are items of, ascending. Each must have failed or been cancelled.
    async fn owners_of_unfinished(&self, (id, plan): (RunId, &Plan), named: &[u32]) -> Result<Vec<u32>> {
        let all = &Vec::from_iter(named.iter().flat_map(|&task| [task, restrictions::owner(plan, task)]));
        let read = self.db.transact(|tx| async move { storage::tasks::read_tasks(&tx, id, all).await });
        for (task, record) in read.await? {
            let why = match record.state() {
                _ if plan.is_handler(task) => "it is a handler".into(),
                TaskState::Failed | TaskState::Cancelled => continue,
                state => format!("it is {state}, and not failed or cancelled; a retry from it runs it again"),
            };
            return Err(Error::Conflict(format!("task {:?} cannot be retried: {why}", plan.name(task))));
        }
        Ok(Vec::from_iter(BTreeSet::from_iter(all.iter().copied().filter(|&task| plan.item(task).is_none()))))
    }

    /// The names of what is decided again, or `None` if the run has ended meanwhile.
    async fn amend(
        &self,
        (id, plan): (RunId, &Plan),
        amendment: &Amendment,
        is_dry: bool,
        act: (&Action, &Actor, Now),
    ) -> Result<Option<Vec<String>>> {
        // A try that finds the action recorded does not run this again, so the answer of the one that did is kept.
        let input = (amendment, is_dry, Mutex::new(None));
        let amend = control::act(&self.scheduler, id, act, &input, |stx, id, (amendment, is_dry, again)| {
            async move {
                let has_ended = stx.run(id).await?.state().has_ended();
                let tasks = if has_ended { None } else { Some(amend(stx, id, amendment, *is_dry).await?) };
                *again.lock() = tasks;
                Ok(!has_ended && !is_dry)
            }
            .boxed()
        });
        amend.await?;
        Ok(input.2.into_inner().map(|again| again.into_iter().map(|task| plan.name(task).into()).collect()))
    }

    /// Marks a task that waits or has failed, or one that was cancelled in a run that has ended, which it then reopens.
    /// Returns the names of the tasks that are decided again.
    pub async fn mark(
        &self,
        id: RunId,
        task: u32,
        request: &api::Mark,
        by: &Actor,
        now: Now,
    ) -> Result<Vec<String>> {
        loop {
            if let Some(again) = Box::pin(self.try_mark(id, task, request, by, now)).await? {
                return Ok(again);
            }
        }
    }

    /// `None` if the run was under way, and has ended meanwhile.
    async fn try_mark(
        &self,
        id: RunId,
        task: u32,
        request: &api::Mark,
        by: &Actor,
        now: Now,
    ) -> Result<Option<Vec<String>>> {
        let (run, plan) = self.plans.of_run(id).await?;
        refuse_if_abandoned(id, &run)?;
        let record: record::Task = self.db.read(&keys::task(id, task)).await?.unwrap_or_default();
        let restricted = Box::pin(self.search().for_marking((id, &run, &plan), task, &record)).await?;
        let how = if request.outputs.is_empty() { Passing::Mark } else { Passing::MarkWithOutputs };
        restrictions::check_passing(&plan, &restricted, &[task], how)?;
        let outputs = marked_outputs(&plan.task(task).body, request, &by.name)?;
        if outputs.to_string().len() > CHUNK_BYTES {
            return Err(Error::Invalid(format!(
                "the outputs are over the limit of {}",
                format_size(CHUNK_BYTES as u64)
            )));
        }
        let (name, detail) =
            (plan.name(task).into_owned(), Some(request.comment.clone()).filter(|it| !it.is_empty()));
        let comment = detail.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
        let reason = shorten(format!("{} {}{comment}", rules::task::MARKED, by.name));
        let marked = Marked { task, reason, outputs };
        let action = Action { task: Some(name.clone()), detail, ..action("mark", &by.name, now) };
        if !run.state().has_ended() {
            let mark = Amendment::Mark(marked);
            return self.amend((id, &plan), &mark, request.dry_run, (&action, by, now)).await;
        }

        let refuse = |why: &str| Err(Error::Conflict(format!("task {name:?} cannot be marked: {why}")));
        match record.state() {
            _ if plan.is_handler(task) => return refuse("it is a handler"),
            TaskState::Failed | TaskState::Cancelled => {}
            state => return refuse(&format!("it is {state}, and not failed or cancelled")),
        }
        let mut reopening =
            Reopening::new(self.scheduler.tracer.retry_trace(id, &run, now), run, plan.clone(), Some(marked));
        let states = self.choose(id, &mut reopening, &RetryScope::After(task)).await?;
        if record.state() == TaskState::Cancelled {
            restrictions::check_marking_cancelled(&plan, &restricted, &states, task)?;
        }
        let owner = plan.item(task).map(|(owner, _)| owner);
        if owner.map_or(reopening.retry_set.has(task), |owner| !reopening.retry_set.partly.contains(&owner)) {
            return refuse("a task before it has not run to its end");
        }
        if !request.dry_run {
            self.reopen(id, &reopening, &action, by, now).await?;
        }
        Ok(Some(reopening.names()))
    }

    fn search(&self) -> Search<'_> {
        Search::new(&self.db, &self.plans, &self.scheduler.inputs)
    }

    async fn move_to_latest(&self, id: RunId, reopening: &mut Reopening) -> Result<()> {
        let Reopening { next, plan: old, .. } = reopening;
        if next.is_part() {
            return Err(Error::Conflict(format!(
                "run {id} is a part of its parent, and moves to a version only with that"
            )));
        }
        let (version, latest) = self.plans.latest(&next.workflow).await?;
        if version.number == next.version {
            return Ok(());
        }
        let unfit = |why: String| Error::Conflict(cannot_move(id, version.number, &why));
        if next.is_trial() {
            return Err(unfit("it was started with some tasks left out or mocked".into()));
        }
        let workflow = latest.workflow.numbered_as(&old.workflow).map_err(unfit)?;
        let plan = Arc::new(Plan::new(latest.project.clone(), workflow, latest.files.clone()));
        let own_definition = (plan.workflow != latest.workflow).then(|| plan.encode());

        let Inputs { keyring, url, .. } = &*self.scheduler.inputs;
        let Params { values: mut given, secrets } =
            self.db.transact(|tx| async move { params::read(keyring, &tx, id).await }).await?;
        let declared = plan.workflow.describe_params();
        given.retain(|name, _| declared.iter().any(|param| param.name == *name));
        if !plan.workflow.vars.is_empty() {
            let (plan, kept) = (&*plan, &next.vars);
            let vars =
                self.db.transact(|tx| async move { storage::vars::for_run(&tx, plan, kept).await }).await;
            next.vars =
                vars.map_err(|error| if let Error::Invalid(why) = error { unfit(why) } else { error })?;
        }
        let (earlier, new) = (&*next, &*plan);
        let read = self.db.transact(|tx| async move {
            let mut facts = storage::given::read(&tx, id, earlier).await?;
            facts.calendars = storage::given::calendars(&tx, new).await?;
            Ok::<_, Error>((facts, storage::state::read(&tx, &earlier.workflow).await?))
        });
        let (facts, state) =
            read.await.map_err(|error| if let Error::Invalid(why) = error { unfit(why) } else { error })?;
        if old.workflow.state.is_empty() {
            (next.saved, next.edition) = (state.json, state.edition);
        }
        let stored = storage::given::encode(&facts);
        next.has_given = !stored.is_empty();
        let facts = RunFacts { given: facts, ..url.facts(id, next) };
        let values = rules::start::resolve(next, &plan.workflow, &given, &facts);
        let values = values.map_err(|error| unfit(Masker::new(&secrets).text(&error.to_string())))?;
        let mut search = self.search();
        let restricted = search.in_run(id, next, old).await?;
        let gained = &search.gained((id, next, old), &plan, &values).await? | &restrictions::approvals(&plan);
        let gained = &gained - &restricted;
        next.skip.retain(|task| !gained.contains(task));
        let params = params::mask(keyring, id, next, &Params { values, secrets })?;
        let becomes_approval =
            |at| is_approval(&plan.task(at).body) && !is_approval(&old.task(at).body) || gained.contains(&at);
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
        let definition =
            own_definition.as_ref().map_or(version.definition, |stored| Digest::of(stored).0.into());
        for own in next.restrictions.iter_mut().filter(|it| it.definition == next.definition) {
            own.definition.clone_from(&definition);
        }
        next.definition = definition;
        (reopening.plan, reopening.new_version) = (
            plan,
            Some(NewVersion {
                params,
                given: stored,
                own_definition,
                changed_loops,
                new_approvals,
                restricted,
            }),
        );
        Ok(())
    }

    /// Settles what runs again, and which failure stands against the run all the same. Returns the tasks' states.
    async fn choose(
        &self,
        id: RunId,
        reopening: &mut Reopening,
        scope: &RetryScope<'_>,
    ) -> Result<Vec<TaskState>> {
        let plan = &reopening.plan;
        let (mut states, mut failures) = (vec![TaskState::Pending; plan.workflow.tasks.len()], Vec::new());
        let mut unread = keys::task(id, 0)..keys::task(id, states.len() as u32);
        while let Some(page) = self.db.next_page(&mut unread).await? {
            for (key, stored) in page {
                let task = storage::tasks::number(&key)?;
                let record: record::Task = decode(&stored)?;
                states[task as usize] = record.state();
                if record.state() == TaskState::Failed && !plan.task(task).allow_failure {
                    failures.push((task, record.reason));
                }
            }
        }
        if let Some(NewVersion { new_approvals, restricted, .. }) = &reopening.new_version {
            for &task in new_approvals.iter().chain(&loosening::outdated(plan, restricted, &states)) {
                states[task as usize] = TaskState::Pending;
            }
        }
        let changed =
            reopening.new_version.as_ref().map_or(&[][..], |new_version| &new_version.changed_loops);
        reopening.retry_set =
            rules::retry::select(plan, &states, scope, |task| changed.binary_search(&task).is_err());
        let marked = reopening.marked.as_ref().map(|marked| marked.task);
        let standing =
            failures.iter().find(|(task, _)| !reopening.retry_set.has(*task) && marked != Some(*task));
        reopening.next.reason =
            standing.map(|(task, cause)| rules::run::failure_reason(&plan.name(*task), cause));
        Ok(states)
    }

    async fn reopen(
        &self,
        id: RunId,
        reopening: &Reopening,
        action: &Action,
        by: &Actor,
        now: Now,
    ) -> Result<()> {
        if let Some(stored) =
            reopening.new_version.as_ref().and_then(|new_version| new_version.own_definition.as_ref())
        {
            self.blobs.put(stored, now).await?;
        }
        control::act(&self.scheduler, id, (action, by, now), reopening, |stx, id, reopening| {
            reopening.commit(stx, id).boxed()
        })
        .await
    }
}

fn cannot_move(id: RunId, version: u32, why: &str) -> String {
    format!("run {id} cannot move to version {version}: {why}; start a new run")
}

fn is_approval(body: &Body) -> bool {
    matches!(body, Body::Approval(_))
}

/// Marking an approval approves it, so it gets the outputs of that.
fn marked_outputs(body: &Body, request: &api::Mark, by: &str) -> Result<Value> {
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

fn refuse_if_abandoned(id: RunId, run: &Run) -> Result<()> {
    if run.abandoned {
        return Err(Error::Conflict(format!("run {id} could not be read and was given up: start a new one")));
    }
    Ok(())
}

impl Reopening {
    fn new(trace: Option<record::Trace>, earlier: Run, plan: Arc<Plan>, marked: Option<Marked>) -> Self {
        let next = rules::run::reopened(&earlier, trace);
        Self { earlier, next, plan, retry_set: RetrySet::default(), marked, new_version: None }
    }

    /// Refuses a move from `old` that would get round a restricted approval.
    fn check_restrictions(&self, id: RunId, old: &Plan, states: &[TaskState]) -> Result<()> {
        let Self { earlier, next, plan: new, retry_set, .. } = self;
        let Some(NewVersion { restricted, .. }) = &self.new_version else { return Ok(()) };
        let mut unanswered = restrictions::asked(&earlier.restrictions, &earlier.definition);
        unanswered.retain(|&task| states[task as usize] != TaskState::Succeeded);
        let too_many = (earlier.restrictions.len() >= MAX_RESTRICTIONS).then(loosening::too_many);
        if let Some(why) = too_many.or_else(|| loosening::find(old, new, restricted, &unanswered)) {
            return Err(Error::Forbidden(cannot_move(id, next.version, &why)));
        }
        let Some(task) = loosening::tightened(old, new, states, retry_set) else { return Ok(()) };
        Err(Error::Forbidden(format!(
            "in version {}, {:?} asks for more than it was given: a retry from it asks again, and repeats all that follows it",
            next.version,
            new.name(task)
        )))
    }

    fn names(&self) -> Vec<String> {
        self.retry_set.tasks_from(0).map(|task| self.plan.name(task).into_owned()).collect()
    }

    async fn commit(&self, stx: &mut SchedulerTx<'_>, id: RunId) -> Result<bool> {
        let (tx, Self { earlier, next, .. }) = (stx.tx, self);
        if stx.run(id).await?.generation != earlier.generation {
            return Err(Error::Conflict(format!("run {id} has just been retried by someone else")));
        }
        storage::projects::require(tx, &next.project()).await?;
        if let Some(new_version) = &self.new_version {
            // These reads conflict with the deletion of what the run is about to depend on.
            let outdated = || {
                Error::Conflict(format!("workflow {:?} changed during the retry: try again", next.workflow))
            };
            tx.get(&keys::version(&next.workflow, next.version)).await?.ok_or_else(outdated)?;
            if let Some(digest) = new_version.own_definition.as_deref().map(Digest::of) {
                tx.get(&keys::blob(digest)).await?.ok_or_else(|| storage::blobs::expired(digest))?;
                storage::artifacts::hold_definition(tx, id, digest);
            }
            tx.add(keys::version_runs(&next.workflow, next.version), 1);
            tx.add(keys::version_runs(&next.workflow, earlier.version), -1);
            storage::versions::mark_collectable(tx, &next.workflow, earlier.version);
            new_version.params.replace(tx, id);
            tx.clear_range(storage::given::chunks(id));
            storage::given::write(tx, id, &new_version.given);
            if format_in_force(tx).await? >= storage::search::INDEXED_SINCE {
                let terms = rules::search::terms(
                    next,
                    &self.plan.workflow,
                    &parse_object(&new_version.params.shown)?,
                );
                storage::search::replace(tx, id, &terms).await?;
            }
        }
        scheduler::retries::reopen(stx, id, (next, &self.plan), &self.retry_set, self.marked.as_ref())
            .await
            .map(|()| true)
    }
}
