//! Checking a start, and fixing all that is fixed for the run.

use std::sync::Arc;

use porpoise_schema::{
    Digest, RunId, api,
    expr::{RunFacts, Scope},
    keys::{self, Key},
    record::{self, Idempotency, Stage},
};
use serde_json::{Map, Value};

use crate::{
    Engine, Error, Now, Plan,
    error::{damaged, decode, decode_optional},
    keeping::idempotency::is_live,
    now::timestamp,
    rules,
    workflows::no_workflow,
};

/// The most tasks that a start can name in `skip`.
pub const MAX_SKIPPED: usize = 256;

pub struct StartRequest<'a> {
    /// The id that the run gets, if this request makes one.
    pub id: RunId,
    pub workflow: &'a str,
    pub body: &'a api::StartRun,
    pub idempotency_key: Option<&'a str>,
    pub by: &'a str,
}

pub enum Prepared {
    /// For [`Engine::dispatch`].
    Start(Box<Start>),
    /// Its idempotency key has already made this run.
    Repeat(RunId),
}

/// A run that has been checked and is not stored yet.
#[derive(Clone, Debug)]
pub struct Start {
    pub id: RunId,
    pub(crate) run: record::Run,
    pub(crate) plan: Arc<Plan>,
    pub(crate) params: Option<Vec<u8>>,
    /// The encrypted chunks of its true params, if `params` are masked.
    pub(crate) sealed: Vec<porpoise_store::Pair>,
    pub(crate) idempotency: Option<(Key, Idempotency)>,
    /// The encoded [`record::Delivery`] that it comes of.
    pub(crate) delivery: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    New,
    /// Its idempotency key had made this run in the meantime.
    Repeat(RunId),
}

impl Start {
    /// The key that exists if this start has already happened.
    pub(crate) fn first_key(&self) -> Key {
        self.idempotency.as_ref().map_or_else(|| keys::run(self.id), |(key, _)| key.clone())
    }

    /// About how much it adds to a transaction.
    pub fn size(&self) -> usize {
        self.params.iter().chain(&self.delivery).map(Vec::len).sum()
    }
}

impl Engine {
    /// Checks a request against the workflow's latest version and fixes its params. It stores
    /// nothing, so a bad request never reaches a batch.
    pub async fn prepare_start(&self, request: &StartRequest<'_>, now: Now) -> Result<Prepared, Error> {
        let StartRequest { id, workflow, body, .. } = *request;
        let idempotency = request.idempotency_key.map(|given| {
            let record = Idempotency { run: id.0.to_vec(), request: fingerprint(body), created_at: now.wall };
            (keys::idempotency(workflow, given), record)
        });
        let keys: &Vec<_> =
            &[keys::workflow(workflow)].into_iter().chain(idempotency.clone().map(|(key, _)| key)).collect();
        let mut stored =
            self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?.into_iter();
        let (version, earlier) = (stored.next().flatten(), stored.next().flatten());
        // A repeat gets its first answer even if the workflow has changed or gone since.
        if let (Some(earlier), Some((_, mine))) = (earlier.filter(|it| is_live(it, now)), &idempotency) {
            return first_run(&decode(&earlier)?, &mine.request).map(Prepared::Repeat);
        }

        let version = decode_optional(version)?.ok_or_else(|| no_workflow(workflow))?;
        let origin =
            record::Run { trigger: "manual".into(), started_by: request.by.into(), ..Default::default() };
        let start = self.new_start(id, version, body, origin, now).await?;
        Ok(Prepared::Start(Box::new(Start { idempotency, ..start })))
    }

    /// `origin` holds the fields that say who or what starts the run.
    pub(crate) async fn new_start(
        &self,
        id: RunId,
        version: record::Version,
        body: &api::StartRun,
        origin: record::Run,
        now: Now,
    ) -> Result<Start, Error> {
        let plan = self.plan(&version.definition).await?;
        let mut run = record::Run {
            workflow: version.name,
            version: version.number,
            definition: version.definition,
            stage: if plan.workflow.concurrency.is_some() { Stage::InLine } else { Stage::Going }.into(),
            priority: body.priority.unwrap_or(plan.workflow.priority).into(),
            time: body.time.map_or(now.wall, |time| time.as_microsecond()),
            generation: 1,
            task_count: version.task_count,
            created_at: now.wall,
            skip: skipped(&plan, &body.skip)?,
            trace: origin.trace.or_else(|| self.new_trace(id, 1)),
            ..origin
        };
        let params = self.fit(id, &mut run, &plan, &body.params)?;
        run.set_state(rules::live_state(&run));
        let params = (!params.is_empty()).then(|| Value::Object(params).to_string().into_bytes());
        Ok(Start { id, run, plan, params, sealed: Vec::new(), idempotency: None, delivery: None })
    }

    /// Gives a run what follows from its workflow and the params that were given, and returns all its params.
    pub(crate) fn fit(
        &self,
        id: RunId,
        run: &mut record::Run,
        plan: &Plan,
        given: &Map<String, Value>,
    ) -> Result<Map<String, Value>, Error> {
        let (workflow, facts) = (&plan.workflow, self.run_facts(id, run));
        let params =
            workflow.resolve_params(given, &facts).map_err(|error| Error::Invalid(error.to_string()))?;
        let key = workflow
            .concurrency
            .as_ref()
            .map(|rule| rule.key(&Scope::new(&workflow.timezone, &params, &facts)));
        run.concurrency_key = key.transpose().map_err(|error| Error::Invalid(error.to_string()))?;
        // A scheduled run was due to start at its instant, and nobody expects a backfill to be on time.
        let started = timestamp(if run.trigger == "schedule" { run.time } else { run.created_at });
        let deadline = workflow.deadline.filter(|_| run.backfill.is_none());
        run.deadline = deadline
            .and_then(|it| Some(it.instant(facts.time, started, &workflow.timezone)?.as_microsecond()));
        Ok(params)
    }

    /// Its page.
    pub fn run_url(&self, id: RunId) -> String {
        format!("{}/runs/{id}", self.public_url)
    }

    pub(crate) fn run_facts(&self, id: RunId, run: &record::Run) -> RunFacts {
        RunFacts {
            id: id.to_string(),
            time: timestamp(run.time),
            url: self.run_url(id),
            trigger: run.trigger.clone(),
            workflow: run.workflow.clone(),
            reason: run.reason.clone().unwrap_or_default(),
        }
    }
}

/// The id of a run that the engine starts by itself, which has no chance to draw on. `cause` is unique to it.
pub(crate) fn derived_id(previous: Option<RunId>, cause: &[u8], now: Now) -> RunId {
    let random = *Digest::of(cause).0.first_chunk().expect("a hash has ten bytes");
    RunId::after(previous, (now.wall / 1000).unsigned_abs(), random)
}

/// The same for two requests that differ only in the order of their keys.
fn fingerprint(body: &api::StartRun) -> Vec<u8> {
    let mut request = serde_json::json!([body.params, body.priority, body.time, body.skip]);
    request.sort_all_objects();
    Digest::of(request.to_string().as_bytes()).0.to_vec()
}

/// The run that an idempotency key made, for a repeat whose request has this fingerprint.
pub(crate) fn first_run(stored: &Idempotency, request: &[u8]) -> Result<RunId, Error> {
    let run = RunId::try_from(stored.run.as_slice()).map_err(damaged)?;
    if stored.request == request {
        Ok(run)
    } else {
        Err(Error::Conflict(format!("this idempotency key started run {run} with a different request")))
    }
}

fn skipped(plan: &Plan, names: &[String]) -> Result<Vec<u32>, Error> {
    if names.len() > MAX_SKIPPED {
        return Err(Error::Invalid(format!("skip names {} tasks; the limit is {MAX_SKIPPED}", names.len())));
    }
    let found = names
        .iter()
        .map(|name| plan.find(name).map_err(|error| Error::Invalid(format!("cannot skip: {error}"))));
    let mut tasks = found.collect::<Result<Vec<_>, _>>()?;
    tasks.sort_unstable();
    Ok(tasks)
}
