//! Checking a request to start a run, and waiting for the end of the run that it makes.

use std::{sync::Arc, time::Duration};

use porpoise_schema::record::{self, Idempotency, Run, Trace};
use porpoise_schema::{Actor, Digest, RunId, api, keys};
use tokio::{sync::oneshot, time::sleep};

use super::restrictions::Search;
use crate::rules::restrictions::{self, Passing};
use crate::scheduler::{Scheduler, Start};
use crate::storage::{self, Db, decode, decode_optional, parse_object, versions::no_workflow};
use crate::{error::Result, query::Runs, time::Now};

/// While no other gateway has workers, a run is not likely to end elsewhere, and the store is not asked for this long.
const TRUSTED_FOR: Duration = Duration::from_millis(250);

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
    pub(crate) db: Db,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) runs: Runs,
}

impl Starts {
    /// Checks a request against the workflow's latest version and fixes its params. It stores
    /// nothing, so a bad request never reaches a batch.
    pub async fn prepare(&self, request: &StartRequest<'_>, now: Now) -> Result<Prepared> {
        let StartRequest { id, workflow, body, .. } = *request;
        let idempotency = request.idempotency_key.map(|given| {
            let record = Idempotency { run: id.0.to_vec(), request: fingerprint(body), created_at: now.wall };
            (keys::idempotency(workflow, given), record)
        });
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

        let version = decode_optional(version)?.ok_or_else(|| no_workflow(workflow))?;
        let origin =
            record::Run { trigger: "manual".into(), started_by: request.by.into(), ..Default::default() };
        let start = self.scheduler.prepare(id, version, body, origin, now).await?;
        if !start.run.skip.is_empty() {
            let params = start.params.as_deref().map(parse_object).transpose()?.unwrap_or_default();
            let mut search = Search::new(&self.db, &self.scheduler.plans, &self.scheduler.inputs);
            let restricted = Box::pin(search.at_start((id, &start.run, &start.plan), &params)).await?;
            restrictions::check_passing(&start.plan, &restricted, &start.run.skip, Passing::Skip)?;
        }
        Ok(Prepared::Start(Box::new(Start { idempotency, by: Some(Actor::named(request.by)), ..start })))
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
        let (Starts { scheduler, runs, .. }, id) = (self.starts, self.id);
        let read = async {
            if scheduler.shards().is_alone() {
                sleep(TRUSTED_FOR).await;
            }
            Box::pin(runs.ended(id, poll)).await
        };
        tokio::select! {
            biased;
            Ok(run) = &mut self.ended => {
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

/// The same for two requests that differ only in the order of their keys.
fn fingerprint(body: &api::StartRun) -> Vec<u8> {
    let mut request = serde_json::json!([body.params, body.priority, body.time, body.skip]);
    request.sort_all_objects();
    Digest::of(request.to_string().as_bytes()).0.to_vec()
}
