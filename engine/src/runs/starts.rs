//! Checking a request to start a run, and waiting for the end of the run that it makes.

use std::{sync::Arc, time::Duration};

use porpoise_schema::record::{self, Idempotency, Run, Trace};
use porpoise_schema::{Actor, Digest, RunId, api, keys};
use quick_cache::sync::Cache;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::sleep;

use super::restrictions::Search;
use crate::error::{Error, Result};
use crate::rules::restrictions::{self, Passing};
use crate::rules::shards::STEAL_AFTER;
use crate::scheduler::{Scheduler, Start};
use crate::storage::{self, Db, decode, format::require_format, parse_object, versions::no_workflow};
use crate::{query::Runs, time::Now};

/// While no other gateway has workers, a run is not likely to end elsewhere, and the store is not asked for this long.
const TRUSTED_FOR: Duration = Duration::from_millis(250);
/// The same while this one has workers for all that the others have. No other takes a task from it sooner, unless it has more than it can run.
const TRUSTED_BESIDE_OTHERS: Duration = STEAL_AFTER;
/// Of the runs that outlast that, this many begin to be watched at a time. A watch takes three transactions, and runs are
/// slow when the store is behind, so the watches would otherwise put it further behind.
const WATCHES_BEGUN_AT_ONCE: usize = 4;

/// How many workflows' versions are remembered.
const REMEMBERED_VERSIONS: usize = 4096;

pub struct StartRequest<'a> {
    /// The id that the run gets, if this request makes one.
    pub id: RunId,
    /// Its stored name.
    pub workflow: &'a str,
    pub body: &'a api::StartRun,
    pub idempotency_key: Option<&'a str>,
    pub by: &'a str,
}

pub enum Prepared {
    /// For [`Scheduler::dispatch`].
    Start(Box<Start>),
    /// Its idempotency key has already made this run.
    Repeat(RunId),
}

pub struct Starts {
    db: Db,
    scheduler: Arc<Scheduler>,
    runs: Runs,
    /// The stored form of each workflow's latest version, as it was last read.
    versions: Cache<String, Arc<[u8]>>,
    new_watches: Semaphore,
    /// Whoever starts a run has the store to themselves.
    is_private: bool,
}

impl Starts {
    pub(crate) fn new(db: Db, scheduler: Arc<Scheduler>, runs: Runs, is_private: bool) -> Self {
        Self {
            is_private,
            db,
            scheduler,
            runs,
            versions: Cache::new(REMEMBERED_VERSIONS),
            new_watches: Semaphore::new(WATCHES_BEGUN_AT_ONCE),
        }
    }

    /// Checks a request against the workflow's latest version and fixes its params. It stores
    /// nothing, so a bad request never reaches a batch.
    pub async fn prepare(&self, request: &StartRequest<'_>, now: Now) -> Result<Prepared> {
        let (workflow, idempotency) = (request.workflow, idempotency(request, now));
        let keys: &Vec<_> =
            &[keys::workflow(workflow)].into_iter().chain(idempotency.clone().map(|(key, _)| key)).collect();
        let mut stored = self.db.get_many(keys).await?.into_iter();
        let (version, earlier) = (stored.next().flatten(), stored.next().flatten());
        // A repeat gets its first answer even if the workflow has changed or gone since.
        if let (Some(earlier), Some((_, mine))) =
            (earlier.filter(|it| storage::idempotency::is_live(it, now)), &idempotency)
        {
            return storage::idempotency::first_run(&decode(&earlier)?, &mine.request).map(Prepared::Repeat);
        }

        let Some(version) = version else {
            self.versions.remove(workflow);
            return Err(no_workflow(workflow));
        };
        self.versions.insert(workflow.into(), version[..].into());
        let start = self.of_version(request, &version, now).await?;
        Ok(Prepared::Start(Box::new(Start { idempotency, ..start })))
    }

    /// The same without a read, on the version that was the latest last time. If it no longer is, the batch refuses the
    /// start with [`Error::Conflict`](crate::Error::Conflict). After that, or `None`, only [`Self::prepare`] has the answer.
    pub async fn prepare_from_memory(&self, request: &StartRequest<'_>, now: Now) -> Option<Start> {
        let version = self.versions.get(request.workflow)?;
        let start = self.of_version(request, &version, now).await.ok()?;
        Some(Start { idempotency: idempotency(request, now), assumed: Some(version), ..start })
    }

    async fn of_version(&self, request: &StartRequest<'_>, stored: &[u8], now: Now) -> Result<Start> {
        let (&StartRequest { id, body, .. }, version) = (request, decode(stored)?);
        let origin =
            record::Run { trigger: "manual".into(), started_by: request.by.into(), ..Default::default() };
        let start = self.scheduler.prepare(None, id, version, body, origin, now).await?;
        let is_partial = !start.run.only.is_empty() || !start.run.mocked.is_empty();
        if is_partial {
            Box::pin(self.db.transact(|tx| async move { require_format(&tx, 5, "`only` or `mocks`").await }))
                .await?;
        }
        if !start.run.skip.is_empty() || is_partial {
            let params = start.params.as_deref().map(parse_object).transpose()?.unwrap_or_default();
            let mut search = Search::new(&self.db, &self.scheduler.plans, &self.scheduler.inputs);
            let restricted = Box::pin(search.at_start((id, &start.run, &start.plan), &params)).await?;
            restrictions::check_passing(&start.plan, &restricted, &start.run.skip, Passing::Skip)?;
            if let Some(&task) = restricted.first().filter(|_| is_partial && !self.is_private) {
                return Err(Error::Forbidden(format!(
                    "task {:?} needs a restricted approval, so only `porpoise run` can leave out or mock tasks",
                    start.plan.name(task)
                )));
            }
        }
        Ok(Start { by: Some(Actor::named(request.by)), ..start })
    }

    /// Puts a run that is about to start in the trace of its caller.
    pub fn continue_trace(&self, start: &mut Start, caller: Trace) {
        start.run.trace = Some(self.scheduler.tracer.continued(caller));
    }

    /// Call it once for a run, before the commit that starts it.
    pub fn expect_end(&self, id: RunId) -> ExpectedEnd<'_> {
        ExpectedEnd { starts: self, id, ended: self.scheduler.awaited.add(id) }
    }
}

pub struct ExpectedEnd<'a> {
    starts: &'a Starts,
    id: RunId,
    ended: oneshot::Receiver<Arc<Run>>,
}

impl ExpectedEnd<'_> {
    /// As [`Runs::ended`], for the run that was `started` so.
    pub async fn wait(mut self, started: &api::Run, poll: Duration) -> Result<api::Run> {
        let (Starts { scheduler, runs, new_watches, .. }, id) = (self.starts, self.id);
        let read = async {
            let shards = scheduler.shards();
            if !shards.is_alone() && !shards.serves_all() {
                return Box::pin(runs.ended(id, poll)).await;
            }
            sleep(if shards.is_alone() { TRUSTED_FOR } else { TRUSTED_BESIDE_OTHERS }).await;
            let watch = async {
                let turn = new_watches.acquire().await;
                let first = runs.read_run(id).await?;
                drop(turn);
                runs.ended_since(id, first, poll).await
            };
            Box::pin(watch).await
        };
        tokio::select! {
            biased;
            Ok(run) = &mut self.ended => {
                if run.outputs_bytes > 0 {
                    return Box::pin(runs.get(id)).await;
                }
                Ok(api::Run { params: started.params.clone(), ..runs.describe(id, Arc::unwrap_or_clone(run)) })
            }
            run = read => run,
        }
    }
}

impl Drop for ExpectedEnd<'_> {
    fn drop(&mut self) {
        self.starts.scheduler.awaited.remove(self.id);
    }
}

fn idempotency(request: &StartRequest, now: Now) -> Option<(keys::Key, Idempotency)> {
    let record = || Idempotency {
        run: request.id.0.to_vec(),
        request: fingerprint(request.body),
        created_at: now.wall,
    };
    request.idempotency_key.map(|given| (keys::idempotency(request.workflow, given), record()))
}

/// The same for two requests that differ only in the order of their keys.
fn fingerprint(body: &api::StartRun) -> Vec<u8> {
    let mut request = serde_json::json!([body.params, body.priority, body.time, body.skip]);
    // A request without these has the hash that earlier releases gave it.
    if !body.only.is_empty() || !body.mocks.is_empty() {
        request = serde_json::json!([request, body.only, body.mocks]);
    }
    request.sort_all_objects();
    Digest::of(request.to_string().as_bytes()).0.to_vec()
}
