//! Reading a run's tasks, each with the reason for its state, and their attempts and artifacts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{FutureExt, future::OptionFuture};
use porpoise_schema::record::{self, Hold, Outcome, Quarantine, Semaphore, Stage};
use porpoise_schema::{AttemptId, RunId, SessionId, TaskState, api, keys};
use porpoise_store::{Direction, Transaction};
use serde_json::{Map, Value};

use super::{listing, reasons, shown, standing::Standing};
use crate::error::{Error, Result};
use crate::storage::tasks::{Detail, keep_within, read_outputs, read_tasks};
use crate::storage::{self, Db, blobs::describe_file, decode, decode_optional, page_of};
use crate::time::{Now, timestamp};
use crate::{plan::Plan, plans::Plans, rules, triggers::dependents::absent_upstreams};

/// A page ends early once its outputs pass this.
const OUTPUT_BYTES_PER_PAGE: u64 = 4 << 20;
/// How many of a pending task's needs are looked at, to name those that are open.
const NEEDS_SEEN: usize = 16;

/// All that the reasons of a page of tasks depend on.
struct Context {
    run: record::Run,
    plan: Arc<Plan>,
    quarantine: Option<Quarantine>,
    needs: BTreeMap<u32, record::Task>,
    /// The tasks that the page's items belong to.
    loops: BTreeMap<u32, record::Task>,
    job_ids: BTreeMap<u32, record::JobIds>,
    item_values: BTreeMap<u32, String>,
    /// If a task is queued or running.
    standing: Option<Standing>,
    pools: BTreeMap<String, Semaphore>,
    /// What waiting dependents name and does not exist, by workflow and task.
    absent: BTreeMap<(String, String), String>,
}

pub struct Tasks {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
}

impl Tasks {
    /// The number of a task, of a handler, or of an item such as `load[3]`.
    pub async fn find(&self, id: RunId, name: &str) -> Result<u32> {
        let (_, plan) = self.plans.of_run(id).await?;
        if let Some(handler) = plan.handlers().find(|&handler| plan.name(handler) == name) {
            return Ok(handler);
        }
        let item = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let Some((owner, index)) = item else { return plan.find(name) };
        let task = plan.find(owner)?;
        let record: record::Task = self.db.read(&keys::task(id, task)).await?.unwrap_or_default();
        let index = index.parse().ok().filter(|&index| record.items.is_some_and(|items| index < items.count));
        let missing = || Error::NotFound(format!("run {id} has no item {name:?}"));
        Ok(plan.item_id(task, index.ok_or_else(missing)?))
    }

    /// In the file's order, each followed by its items, from the one numbered `first`.
    pub async fn list(&self, id: RunId, first: u32, limit: usize, now: Now) -> Result<api::Page<api::Task>> {
        self.db.transact(|tx| async move { self.read_page(&tx, id, first, limit, now).await }).await
    }

    /// A run may have been abandoned since its plan cannot be read. It then shows no tasks.
    pub(super) async fn plan_of(&self, run: &record::Run) -> Result<Option<Arc<Plan>>> {
        match self.plans.get(&run.definition).await {
            Err(Error::Damaged(_) | Error::NotFound(_)) if run.abandoned => Ok(None),
            plan => plan.map(Some),
        }
    }

    async fn read_page(
        &self,
        tx: &Transaction,
        id: RunId,
        first: u32,
        limit: usize,
        now: Now,
    ) -> Result<api::Page<api::Task>> {
        let mut values = tx.snapshot_get_many(&[keys::run(id), keys::quarantine(id)]).await?;
        let quarantine = decode_optional(values.pop().flatten())?;
        let run: record::Run = decode_optional(values.pop().flatten())?.ok_or_else(|| Error::no_run(id))?;
        let Some(plan) = self.plan_of(&run).await? else {
            return Ok(api::Page { items: Vec::new(), next: None });
        };
        if plan.is_handler(first) && plan.handlers().all(|handler| handler != first) {
            return Ok(api::Page { items: Vec::new(), next: None });
        }
        let (listed, loops) = listing::read(tx, id, &plan, (first, true), limit + 1).await?;
        let mut records = read_tasks(tx, id, &listed[..limit.min(listed.len())]).await?;
        keep_within(&mut records, OUTPUT_BYTES_PER_PAGE, Detail::Outputs);
        let next = listed.get(records.len());

        let pending = records.iter().filter(|(task, it)| {
            it.state() == TaskState::Pending && (*task as usize) < plan.workflow.tasks.len()
        });
        let mut needs: Vec<u32> =
            pending.flat_map(|(task, record)| open_needs(&plan, *task, record)).copied().collect();
        needs.sort_unstable();
        needs.dedup();
        let queued = records.iter().filter(|(_, it)| it.state() == TaskState::Queued);
        let queued = BTreeSet::from_iter(queued.map(|(task, _)| plan.task(*task).group.as_str()));
        let with_workers =
            records.iter().any(|(_, it)| matches!(it.state(), TaskState::Queued | TaskState::Running));
        let dependents =
            records.iter().filter(|(_, it)| !it.periods.is_empty()).map(|(task, _)| plan.task(*task));
        let dependents = Vec::from_iter(dependents);
        let (outputs, job_ids, item_values, needs, standing, pools, absent) = tokio::try_join!(
            read_outputs(tx, id, &records),
            read_job_ids(tx, id, &plan, &records),
            listing::read_values(tx, id, &plan, &listed[..records.len()]),
            read_tasks(tx, id, &needs),
            OptionFuture::from(with_workers.then(|| Standing::read(tx, &plan.project, &queued, now)))
                .map(Option::transpose),
            read_pools(tx, &plan, &records),
            absent_upstreams(&self.plans, tx, &plan.project, dependents.into_iter()),
        )?;

        let needs = needs.into_iter().collect();
        let context =
            Context { run, plan, quarantine, needs, loops, job_ids, item_values, standing, pools, absent };
        let items = records.into_iter().zip(outputs);
        let items = items.map(|((task, record), outputs)| context.describe(task, record, outputs));
        Ok(api::Page { items: items.collect(), next: next.map(|next| next.to_string()) })
    }

    pub async fn artifacts(&self, id: RunId, task: u32) -> Result<Vec<api::File>> {
        storage::artifacts::read(&self.db, id, task..task + 1).await?.iter().map(describe_file).collect()
    }

    /// The attempts that have ended, from number `first.number`.
    pub async fn attempts(&self, first: AttemptId, limit: usize) -> Result<api::Page<api::Attempt>> {
        let (task, earlier) = self
            .db
            .transact(|tx| async move {
                let key = keys::task(first.run, first.task);
                let earlier = tx.snapshot_range(keys::attempts_from(first), limit + 1, Direction::Forward);
                tokio::try_join!(tx.snapshot_get(&key), earlier)
            })
            .await?;
        let mut attempts: Vec<record::Attempt> =
            earlier.iter().map(|(_, value)| decode(value)).collect::<Result<_, _>>()?;
        let latest = decode_optional::<record::Task>(task)?.and_then(|task| task.attempt);
        attempts.extend(latest.filter(|latest| latest.number >= first.number));
        attempts.dedup_by_key(|attempt| attempt.number);
        let items = attempts.into_iter().filter_map(describe_attempt).collect();
        Ok(page_of(items, limit, |last| (last.attempt + 1).to_string()))
    }
}

async fn read_job_ids(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    records: &[(u32, record::Task)],
) -> Result<BTreeMap<u32, record::JobIds>> {
    let jobs = records.iter().map(|(task, _)| *task).filter(|&task| plan.task(task).body.is_cluster_job());
    let jobs: Vec<_> = jobs.collect();
    let stored =
        tx.snapshot_get_many(&Vec::from_iter(jobs.iter().map(|&task| keys::job_ids(id, task)))).await?;
    Ok(jobs
        .into_iter()
        .zip(stored)
        .filter_map(|(task, stored)| Some((task, decode(&stored?).ok()?)))
        .collect())
}

/// Those that tasks among `records` wait for.
async fn read_pools(
    tx: &Transaction,
    plan: &Plan,
    records: &[(u32, record::Task)],
) -> Result<BTreeMap<String, Semaphore>> {
    let waiting = records.iter().filter(|(_, record)| record.hold() == Hold::Pool);
    let names = BTreeSet::from_iter(waiting.filter_map(|(task, _)| plan.task(*task).pool.clone()));
    let stored = tx.snapshot_get_many(&Vec::from_iter(names.iter().map(|name| plan.pool_key(name)))).await?;
    let semaphore = |stored| decode_optional(stored).ok().flatten().unwrap_or_default();
    Ok(names.into_iter().zip(stored.into_iter().map(semaphore)).collect())
}

fn open_needs<'a>(plan: &'a Plan, task: u32, record: &record::Task) -> &'a [u32] {
    plan.graph.needs_after(task, record.join.unwrap_or_default().ended, NEEDS_SEEN)
}

impl Context {
    fn describe(&self, task: u32, mut record: record::Task, outputs: Map<String, Value>) -> api::Task {
        shown::settle(&self.run, &self.plan, &self.loops, task, &mut record);
        let (spec, attempt) = (self.plan.task(task), shown::attempt(&record));
        let child = attempt.and_then(|attempt| RunId::try_from(attempt.child.as_deref()?).ok());
        api::Task {
            name: self.plan.name(task).into_owned(),
            r#type: spec.body.type_name().into(),
            state: record.state(),
            attempt: record.attempt_number(),
            outputs,
            reason: self.reason(task, &record),
            group: spec.group.clone(),
            pool: spec.pool.clone(),
            worker: attempt.filter(|_| !spec.body.waits()).map(|attempt| attempt.worker.clone()),
            job_id: self.job_ids.get(&task).and_then(|jobs| jobs.ids.last().cloned()),
            item: self.item_values.get(&task).cloned(),
            allow_failure: spec.allow_failure,
            is_marked: shown::is_marked(&record),
            is_part: child.is_some() && spec.body.runs_a_part(),
            child_run: child.map(|child| child.to_string()),
            approval: self.quorum(task, &record).map(Box::new),
            resources: spec.demand().if_any(),
            usage: attempt.and_then(|attempt| attempt.end.as_ref()?.usage),
            exit_code: attempt.and_then(|attempt| attempt.end.as_ref()?.exit_code),
            queued_at: record.queued_at.map(timestamp),
            started_at: shown::started_at(&record).map(timestamp),
            ended_at: record.ended_at.map(timestamp),
        }
    }

    /// Of a restricted approval. One with `for_each` has it in its items.
    fn quorum(&self, task: u32, record: &record::Task) -> Option<api::Quorum> {
        let approval =
            rules::approval::restricted(self.plan.task(task)).filter(|_| record.items.is_none())?;
        Some(rules::approval::describe(approval, &self.run, record))
    }

    fn reason(&self, task: u32, record: &record::Task) -> Option<String> {
        let spec = self.plan.task(task);
        let stored = Some(record.reason.clone()).filter(|reason| !reason.is_empty());
        if record.state().has_ended() {
            let attempt = record.attempt_number();
            let Some(stored) = stored else { return Some(format!("attempt {attempt} succeeded")) };
            return reasons::joined([
                Some(stored),
                self.job_ids.get(&task).and_then(reasons::abandoned_jobs),
            ]);
        }
        let present = match record.state() {
            TaskState::Pending if spec.handles.is_some() => Some("its event has not come".into()),
            TaskState::Pending if self.run.stage() != Stage::Going => reasons::run(&self.run),
            TaskState::Pending => Some(self.pending(task, record)),
            _ if record.hold() == Hold::Pause => Some("the run is paused".into()),
            TaskState::Queued if rules::run::pauses(&self.run, spec) => Some("the run is paused".into()),
            _ if record.hold() == Hold::Pool => {
                spec.pool.as_ref().map(|name| reasons::pool(name, &self.pools[name]))
            }
            TaskState::Waiting => {
                rules::approval::progress(spec, &self.run, record).or_else(|| self.absent(spec, record))
            }
            TaskState::Queued => self.standing.as_ref().map(|standing| reasons::queued(spec, standing)),
            TaskState::Running if record.items.is_some() => record.items.as_deref().map(reasons::progress),
            TaskState::Running => self.silent_worker(record).map(reasons::silent),
            _ => None,
        };
        let stopping = rules::run::stops(&self.run, spec).map(|why| format!("stopping: {why}"));
        reasons::joined([self.quarantine.as_ref().map(reasons::quarantine), stopping, stored, present])
    }

    fn absent(&self, spec: &porpoise_schema::workflow::Task, record: &record::Task) -> Option<String> {
        let upstreams = record.periods.iter().map(|period| &spec.body.upstreams()[period.upstream as usize]);
        let absent = upstreams.filter_map(|it| self.absent.get(&(it.workflow.clone(), it.task.clone())));
        reasons::joined(BTreeSet::from_iter(absent).into_iter().take(reasons::NAMED).cloned().map(Some))
    }

    fn pending(&self, task: u32, record: &record::Task) -> String {
        if let Some((owner, index)) = self.plan.item(task) {
            let started =
                self.loops.get(&owner).and_then(|it| it.items.as_ref()).map_or(0, |items| items.started);
            return reasons::unstarted_item(self.plan.task(task), index.saturating_sub(started));
        }
        let seen = open_needs(&self.plan, task, record);
        let joined = record.join.unwrap_or_default().ended as usize;
        let unseen = self.plan.graph.needs(task).len().saturating_sub(joined + seen.len());
        let open = seen.iter().rev().filter(|need| !self.needs[need].state().has_ended());
        reasons::pending(&open.map(|&need| self.plan.task(need).name.as_str()).collect::<Vec<_>>(), unseen)
    }

    fn silent_worker(&self, record: &record::Task) -> Option<&api::Worker> {
        let session = SessionId::try_from(record.attempt.as_ref()?.session.as_slice()).ok()?.to_string();
        let mut workers = self.standing.iter().flat_map(|it| &it.workers).map(|seen| &seen.worker);
        workers.find(|worker| !worker.responding && worker.id == session)
    }
}

fn describe_attempt(attempt: record::Attempt) -> Option<api::Attempt> {
    let end = attempt.end?;
    let outcome = match end.outcome() {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed | Outcome::Unrunnable => "failed",
        Outcome::Cancelled => "cancelled",
        Outcome::Lost => "lost",
        Outcome::Skipped => "skipped",
        Outcome::Returned | Outcome::NoRoom => "returned",
    };
    Some(api::Attempt {
        attempt: attempt.number,
        outcome: outcome.into(),
        reason: end.reason,
        worker: attempt.worker,
        exit_code: end.exit_code,
        usage: end.usage,
        started_at: timestamp(attempt.started_at),
        ended_at: timestamp(end.at),
    })
}
