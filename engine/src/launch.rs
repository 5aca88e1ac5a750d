//! Turning a claim into what a worker runs.
//!
//! This happens after the claim's commit, in transactions of its own: all that it reads is final by
//! then, and a join may have more needs than one transaction can read.

use std::sync::Arc;

use porpoise_schema::{
    AttemptId, RunId, SessionId,
    expr::{Scope, TaskFacts},
    keys,
    record::{self, CHUNK_BYTES},
    units::format_size,
    workflow::{Process, Script},
};
use porpoise_store::Transaction;
use serde_json::{Map, Value, json};

use crate::{
    Claim, Engine, Error, Plan,
    blobs::join_chunks,
    error::{damaged, decode, decode_optional},
    rules,
};

/// The size of the params and upstream outputs that one task is given.
pub const MAX_INPUT_BYTES: u64 = 32 << 20;

const TASKS_PER_READ: usize = 2048;
const OUTPUT_BYTES_PER_READ: u64 = 4 << 20;

pub struct Launch {
    pub process: Process,
    /// What the file named by `PORPOISE_INPUT` holds.
    pub input: Vec<u8>,
}

impl Engine {
    /// The claim behind an attempt that a session holds, to send it again.
    pub async fn claim_of(&self, session: SessionId, attempt: AttemptId) -> Result<Claim, Error> {
        let run: record::Run =
            decode(&self.peek(&keys::run(attempt.run)).await?.ok_or_else(|| Error::no_run(attempt.run))?)?;
        Ok(Claim { session, attempt, plan: self.plan(&run.definition).await?, run: Arc::new(run) })
    }

    /// Expands the `script` of a claimed task, unless its run has been halted since the claim. Any
    /// error but the store's will not pass.
    pub async fn launch(&self, claim: &Claim, script: &Script) -> Result<Option<Launch>, Error> {
        let (id, plan) = (claim.attempt.run, &*claim.plan);
        let mut upstream = [&plan.task(claim.attempt.task).needs, script.reads()].concat();
        upstream.sort_unstable();
        upstream.dedup();
        let keys = &[keys::run(id), keys::params(id)];
        let stored = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await });
        let (stored, tasks) = tokio::join!(stored, self.upstream_facts(id, plan, &upstream));
        let mut stored = stored?.into_iter().map(Option::unwrap_or_default);
        if rules::stops(&decode(&stored.next().unwrap_or_default())?, plan.task(claim.attempt.task)).is_some()
        {
            return Ok(None);
        }
        let (params, tasks) = (parse_object(&stored.next().unwrap_or_default())?, tasks?);

        let run = self.run_facts(id, &claim.run);
        let scope = Scope { timezone: &plan.workflow.timezone, params: &params, run: &run, tasks: &tasks };
        let process = script.render(&scope).map_err(|error| Error::Invalid(error.to_string()))?;
        let described = |task: TaskFacts| {
            (task.name, json!({"state": task.state, "outputs": Value::Object(task.outputs)}))
        };
        let tasks: Map<_, _> = tasks.into_iter().map(described).collect();
        let input = Map::from_iter([("params".into(), params.into()), ("tasks".into(), tasks.into())]);
        Ok(Some(Launch { process, input: Value::Object(input).to_string().into_bytes() }))
    }

    async fn upstream_facts(&self, id: RunId, plan: &Plan, tasks: &[u32]) -> Result<Vec<TaskFacts>, Error> {
        let mut facts = Vec::with_capacity(tasks.len());
        let mut bytes = 0;
        while facts.len() < tasks.len() {
            let page = crate::graph::page(tasks, facts.len() as u32, TASKS_PER_READ);
            let (read, size) = self
                .store
                .transact(|tx| async move {
                    let mut records = read_tasks(&tx, id, page).await?;
                    let size = keep_within(&mut records, OUTPUT_BYTES_PER_READ);
                    Ok::<_, Error>((read_facts(&tx, id, plan, &records).await?, size))
                })
                .await?;
            bytes += size + read.iter().map(|task| task.name.len() as u64).sum::<u64>();
            if bytes > MAX_INPUT_BYTES {
                let limit = format_size(MAX_INPUT_BYTES);
                return Err(Error::Invalid(format!(
                    "the outputs of the tasks that it needs are over the limit of {limit}"
                )));
            }
            facts.extend(read);
        }
        Ok(facts)
    }
}

pub(crate) async fn read_tasks(
    tx: &Transaction,
    id: RunId,
    tasks: &[u32],
) -> Result<Vec<(u32, record::Task)>, Error> {
    let keys: Vec<_> = tasks.iter().map(|&task| keys::task(id, task)).collect();
    let values = tx.snapshot_get_many(&keys).await?;
    tasks
        .iter()
        .zip(values)
        .map(|(&task, value)| Ok((task, decode_optional(value)?.unwrap_or_default())))
        .collect()
}

/// Cuts `records` after the one whose outputs take the total past `limit`, and returns that total.
pub(crate) fn keep_within(records: &mut Vec<(u32, record::Task)>, limit: u64) -> u64 {
    let mut total = 0;
    records.retain(|(_, record)| {
        let fits = total <= limit;
        total += if fits { record.outputs_bytes } else { 0 };
        fits
    });
    total
}

/// Reads the outputs of `records`, in one round trip.
pub(crate) async fn read_facts(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    records: &[(u32, record::Task)],
) -> Result<Vec<TaskFacts>, Error> {
    let chunks = |record: &record::Task| record.outputs_bytes.div_ceil(CHUNK_BYTES as u64);
    let keys_of = |(task, record): &(u32, record::Task)| {
        let task = *task;
        (0..chunks(record)).map(move |chunk| keys::outputs(id, task, chunk))
    };
    let keys: Vec<_> = records.iter().flat_map(keys_of).collect();
    let mut values = tx.snapshot_get_many(&keys).await?.into_iter();
    let facts = records.iter().map(|(task, record)| {
        let outputs = parse_object(&join_chunks(values.by_ref().take(chunks(record) as usize)))?;
        Ok(TaskFacts { name: plan.task(*task).name.clone(), state: record.state(), outputs })
    });
    facts.collect()
}

/// Params and outputs that are empty are stored as nothing at all.
pub(crate) fn parse_object(json: &[u8]) -> Result<Map<String, Value>, Error> {
    if json.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(json).map_err(damaged) }
}
