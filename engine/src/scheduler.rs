//! Changes to runs: the transactions that start them, record results, follow edges and claim tasks.
//!
//! [`Scheduler::transact`] gives its caller a [`SchedulerTx`], which the functions of the modules below take
//! as their first argument. From the top down:
//!
//! 1. `pipeline`, `dispatch`, `read_ahead`, `timers`: the transactions of a gateway's loops
//! 2. `work`, `claims`, `contest`, `offers`, `heads`, `prefetch`: doing the jobs of the work list, and handing out what
//!    they have queued
//! 3. `joins`, `sweep`, `amendments`, `retries`, `resume`, `abandon`: what goes through many tasks of a run
//! 4. `runs`, `waits`: a run from its arrival to its end, and attempts that need no worker
//! 5. `items`, `mocks`, `dependents`, `children`, `parts`, `exports`, `assertions`, `backfills`, `assets`: one kind of task or run each
//! 6. `tasks`, `run_state`: one change to one record, and all that follows from it
//! 7. `semaphores`, `upstreams`, `evaluate`, `deadlocks`, `alerts`: what those consult and tell
//! 8. `transaction`, `start`, `awaited`: the state that they share

pub(crate) mod abandon;
mod alerts;
pub(crate) mod amendments;
mod assertions;
mod assets;
mod awaited;
mod backfills;
mod children;
mod claims;
mod contest;
mod deadlocks;
mod dependents;
mod dispatch;
mod evaluate;
mod exports;
mod heads;
mod items;
mod joins;
mod mocks;
mod offers;
mod parts;
mod pipeline;
mod prefetch;
mod read_ahead;
mod resume;
pub(crate) mod retries;
pub(crate) mod run_state;
mod runs;
mod semaphores;
mod start;
mod sweep;
mod tasks;
mod timers;
mod transaction;
mod upstreams;
pub(crate) mod waits;
pub(crate) mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, atomic::AtomicU64};
use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::{Mutex, RwLock};
use porpoise_schema::expr::{Given, RunFacts};
use porpoise_schema::{RunId, SessionId, api, calendar::Calendar, record};
use porpoise_store::Transaction;
use serde_json::{Map, Value};

use self::awaited::Awaited;
pub use self::dispatch::{Batch, Dispatched, Report};
pub use self::pipeline::{Pipeline, Staged};
use self::read_ahead::Hints;
pub use self::start::{Start, Started};
pub(crate) use self::transaction::SchedulerTx;
pub use self::{children::MAX_DEPTH, claims::Claim, prefetch::Prefetched};
use crate::error::{Error, Result};
use crate::rules::{self, shards::Shards};
use crate::storage::{self, Db};
use crate::telemetry::{Notification, Tracer};
use crate::{inputs::Inputs, plan::Plan, plans::Plans, time::Now};

pub struct Scheduler {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) inputs: Arc<Inputs>,
    pub(crate) tracer: Tracer,
    pub(crate) shards: Arc<RwLock<Arc<Shards>>>,
    pub(crate) awaited: Awaited,
    pub(crate) hints: Hints,
    /// Counts its transactions.
    pub(crate) serial: AtomicU64,
}

impl Scheduler {
    /// Applies a batch. After `Ok`, each report is either recorded or stale, and can be acknowledged.
    /// Repeating a batch has no second effect, except that it claims for slots that are still free.
    pub async fn dispatch(&self, batch: &Batch, now: Now) -> Result<Dispatched> {
        self.dispatch_again(batch, &Mutex::default(), now).await
    }

    /// `claimed` has the sessions that earlier tries have claimed for.
    async fn dispatch_again(
        &self,
        batch: &Batch,
        claimed: &Mutex<BTreeSet<SessionId>>,
        now: Now,
    ) -> Result<Dispatched> {
        let input = (batch, claimed);
        self.transact(now, &input, |stx, &(batch, claimed)| dispatch::apply(stx, batch, claimed).boxed())
            .await
    }

    /// Does a page of the timers that are due. Returns how long it is until the next, if there is one.
    pub async fn fire_timers(&self, now: Now) -> Result<Option<Duration>> {
        self.transact(now, &(), |stx, ()| timers::fire(stx).boxed()).await
    }

    pub fn shards(&self) -> Arc<Shards> {
        self.shards.read().clone()
    }

    pub fn set_shards(&self, shards: Shards) {
        *self.shards.write() = Arc::new(shards);
    }

    /// Runs `body`, does the jobs that it has left, and commits. If the work on a run fails or panics, the
    /// whole is done again with that run quarantined, so that it holds up no other.
    pub(crate) async fn transact<I: Sync + ?Sized, T: Send>(
        &self,
        now: Now,
        input: &I,
        body: impl for<'s, 'a> Fn(&'s mut SchedulerTx<'a>, &'s I) -> BoxFuture<'s, Result<T>> + Sync,
    ) -> Result<T> {
        let mut broken = BTreeMap::new();
        loop {
            let (known, body) = (&broken, &body);
            let result = self.db.transact(|tx| async move {
                let mut stx = SchedulerTx::new(self, &tx, now, known);
                let value = body(&mut stx, input).await?;
                Ok((value, work::conclude(stx).await?))
            });
            match result.await {
                Err(Error::Run { run, cause }) if !broken.contains_key(&run) => broken.insert(run, cause),
                result => {
                    let (value, notifications) = result?;
                    self.announce(&notifications);
                    return Ok(value);
                }
            };
        }
    }

    /// Their commit is durable.
    fn announce(&self, notifications: &[Notification]) {
        self.awaited.notify(notifications);
        self.tracer.observer.iter().for_each(|observer| observer.observe(notifications));
    }

    /// Those that a new run of `plan` gets. They are read `within` a transaction, or else in one of their own.
    pub(crate) async fn vars(&self, within: Option<&Transaction>, plan: &Plan) -> Result<Vec<u8>> {
        match within {
            _ if plan.workflow.vars.is_empty() => Ok(Vec::new()),
            Some(tx) => Box::pin(storage::vars::for_run(tx, plan, &[])).await,
            None => {
                Box::pin(self.db.transact(|tx| async move { storage::vars::for_run(&tx, plan, &[]).await }))
                    .await
            }
        }
    }

    /// Checks a start against a version. `origin` holds the fields that say who or what starts the run, and may hold its vars.
    pub(crate) async fn prepare(
        &self,
        within: Option<&Transaction>,
        id: RunId,
        version: record::Version,
        body: &api::StartRun,
        origin: record::Run,
        now: Now,
    ) -> Result<Start> {
        let plan = self.plans.get(&version.definition).await?;
        self.prepare_plan(within, id, (version, plan), body, (origin, Map::new()), now).await
    }

    /// The same with the version's plan, and with the updates of `assets` that the run is for.
    async fn prepare_plan(
        &self,
        within: Option<&Transaction>,
        id: RunId,
        (version, plan): (record::Version, Arc<Plan>),
        body: &api::StartRun,
        (mut origin, assets): (record::Run, Map<String, Value>),
        now: Now,
    ) -> Result<Start> {
        let mut given = Given { assets, ..Given::default() };
        if !plan.workflow.calendars.is_empty() || !plan.workflow.state.is_empty() {
            let (name, plan) = (&version.name, &*plan);
            let state;
            (given.calendars, state) = match within {
                Some(tx) => Box::pin(calendars_and_state(tx, name, plan)).await?,
                None => {
                    Box::pin(self.db.transact(|tx| async move { calendars_and_state(&tx, name, plan).await }))
                        .await?
                }
            };
            (origin.saved, origin.edition) = (state.json, state.edition);
        }
        let stored = storage::given::encode(&given);
        origin.has_given = !stored.is_empty();
        if origin.vars.is_empty() {
            origin.vars = self.vars(within, &plan).await?;
        }
        let trace = origin.trace.clone().or_else(|| self.tracer.new_trace(id, 1));
        let mut run = rules::start::new_run(&plan, version, body, record::Run { trace, ..origin }, now)?;
        let facts = RunFacts { given, ..self.inputs.url.facts(id, &run) };
        let params = rules::start::resolve(&mut run, &plan.workflow, &body.params, &facts)?;
        run.set_state(rules::run::live_state(&run));
        let (terms, mocks) =
            (rules::search::terms(&run, &plan.workflow, &params), rules::start::mocks(&plan, body)?);
        let params = (!params.is_empty()).then(|| Value::Object(params).to_string().into_bytes());
        Ok(Start {
            id,
            run,
            plan,
            params,
            terms,
            mocks,
            given: stored,
            definition: Vec::new(),
            sealed: Vec::new(),
            idempotency: None,
            delivery: None,
            by: None,
            assumed: None,
        })
    }
}

async fn calendars_and_state(
    tx: &Transaction,
    workflow: &str,
    plan: &Plan,
) -> Result<(BTreeMap<String, Calendar>, record::State)> {
    tokio::try_join!(storage::given::calendars(tx, plan), storage::state::read(tx, workflow))
}
