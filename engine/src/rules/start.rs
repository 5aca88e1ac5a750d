//! What is fixed for a run at its start.

use porpoise_schema::expr::{RunFacts, Scope};
use porpoise_schema::record::{self, CHUNK_BYTES, Stage};
use porpoise_schema::workflow::{MAX_VARS_BYTES, Workflow};
use porpoise_schema::{Digest, RunId, api, units::format_size};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::time::{Now, timestamp};

/// The most tasks that a start can name in `skip`, in `only` or in `mocks`.
pub const MAX_SKIPPED: usize = 256;

/// `origin` holds the fields that say who or what starts it.
pub(crate) fn new_run(
    plan: &Plan,
    version: record::Version,
    body: &api::StartRun,
    origin: record::Run,
    now: Now,
) -> Result<record::Run> {
    Ok(record::Run {
        workflow: version.name,
        version: version.number,
        definition: version.definition,
        stage: if plan.workflow.concurrency.is_some() { Stage::InLine } else { Stage::Going }.into(),
        priority: body.priority.unwrap_or(plan.workflow.priority).into(),
        time: body.time.map_or(now.wall, |time| time.as_microsecond()),
        generation: 1,
        task_count: version.task_count,
        created_at: now.wall,
        skip: numbers(plan, ("skip", "skip"), body.skip.iter())?,
        only: numbers(plan, ("only", "run"), body.only.iter())?,
        mocked: numbers(plan, ("mocks", "mock"), body.mocks.keys())?,
        ..origin
    })
}

/// Gives a run what follows from its workflow and the params that were given, and returns all its params.
pub(crate) fn resolve(
    run: &mut record::Run,
    workflow: &Workflow,
    given: &Map<String, Value>,
    facts: &RunFacts,
) -> Result<Map<String, Value>> {
    let params = workflow.resolve_params(given, facts).map_err(|error| Error::Invalid(error.to_string()))?;
    let key =
        workflow.concurrency.as_ref().map(|rule| rule.key(&Scope::new(&workflow.timezone, &params, facts)));
    run.concurrency_key = key.transpose().map_err(|error| Error::Invalid(error.to_string()))?;
    // A scheduled run was due to start at its instant, and nobody expects a backfill to be on time.
    let started = timestamp(if run.trigger == "schedule" { run.time } else { run.created_at });
    let deadline = workflow.deadline.filter(|_| run.backfill.is_none());
    run.deadline =
        deadline.and_then(|it| Some(it.instant(facts.time, started, &workflow.timezone)?.as_microsecond()));
    Ok(params)
}

/// The id of a run that the engine starts by itself, and so without random numbers. `cause` is unique to it.
pub(crate) fn derived_id(previous: Option<RunId>, cause: &[u8], now: Now) -> RunId {
    let random = *Digest::of(cause).0.first_chunk().expect("a hash has ten bytes");
    RunId::after(previous, (now.wall / 1000).unsigned_abs(), random)
}

/// The outputs of each mocked task, as JSON.
pub(crate) fn mocks(plan: &Plan, body: &api::StartRun) -> Result<Vec<(u32, Vec<u8>)>> {
    let each = body.mocks.iter().map(|(name, outputs)| {
        let (task, json) = (plan.find(name)?, outputs.to_string());
        let why = if !outputs.is_object() {
            "its outputs must be a JSON object".into()
        } else if json.len() > CHUNK_BYTES {
            format!("its outputs are over the limit of {}", format_size(CHUNK_BYTES as u64))
        } else if body.only.iter().chain(&body.skip).any(|other| plan.find(other) == Ok(task)) {
            "it is also named as one to run or to skip".into()
        } else {
            return Ok((task, json.into_bytes()));
        };
        Err(Error::Invalid(format!("cannot mock {name:?}: {why}")))
    });
    each.collect()
}

/// The stored form of a run's vars: those that it has `kept`, and those that its workflow names and that are `set` now.
pub(crate) fn vars(
    workflow: &Workflow,
    kept: Map<String, Value>,
    mut set: Map<String, Value>,
) -> Result<Vec<u8>> {
    set.extend(kept);
    if let Some((name, _)) =
        workflow.vars.iter().find(|(name, is_needed)| **is_needed && !set.contains_key(*name))
    {
        return Err(Error::Invalid(format!("there is no var {name:?}: add it with `porpoise var set`")));
    }
    let json = Value::Object(set).to_string();
    if json.len() > MAX_VARS_BYTES {
        let limit = format_size(MAX_VARS_BYTES as u64);
        return Err(Error::Invalid(format!(
            "the vars that the workflow names are over the limit of {limit}"
        )));
    }
    Ok(json.into_bytes())
}

fn numbers<'a>(
    plan: &Plan,
    (key, verb): (&str, &str),
    names: impl ExactSizeIterator<Item = &'a String>,
) -> Result<Vec<u32>> {
    if names.len() > MAX_SKIPPED {
        return Err(Error::Invalid(format!("{key} names {} tasks; the limit is {MAX_SKIPPED}", names.len())));
    }
    let found =
        names.map(|name| plan.find(name).map_err(|error| Error::Invalid(format!("cannot {verb}: {error}"))));
    let mut tasks = found.collect::<Result<Vec<_>, _>>()?;
    tasks.sort_unstable();
    Ok(tasks)
}
