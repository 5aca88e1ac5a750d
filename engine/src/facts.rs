//! Reading what expressions can see: params, the outputs and results of tasks, and a task's item.

use porpoise_schema::{
    RunId,
    expr::{Item, RunFacts, Scope, TaskFacts},
    keys,
    record::{self, CHUNK_BYTES},
};
use porpoise_store::{Direction, Transaction};
use serde_json::{Map, Value, json};

use crate::{
    Error, Plan,
    blobs::join_chunks,
    error::{damaged, decode_optional},
};

/// What reading the result of one item is taken to cost besides its outputs.
const RESULT_BYTES: u64 = 16;

pub(crate) struct Facts {
    pub params: Map<String, Value>,
    pub run: RunFacts,
    pub tasks: Vec<TaskFacts>,
    pub item: Option<Item>,
}

impl Facts {
    pub fn scope<'a>(&'a self, plan: &'a Plan) -> Scope<'a> {
        let scope = Scope::new(&plan.workflow.timezone, &self.params, &self.run);
        Scope { tasks: &self.tasks, item: self.item.as_ref(), ..scope }
    }

    /// What the file named by `PORPOISE_INPUT` holds.
    pub fn into_input(self) -> Vec<u8> {
        let described = |task: TaskFacts| {
            let mut fields = json!({"state": task.state});
            fields["outputs"] = task.outputs.into();
            if let Some(results) = task.results {
                fields["results"] = results.into();
            }
            (task.name, fields)
        };
        let tasks: Map<_, _> = self.tasks.into_iter().map(described).collect();
        let mut input =
            Map::from_iter([("params".into(), self.params.into()), ("tasks".into(), tasks.into())]);
        if let Some(Item { index, value }) = self.item {
            input.extend([("item".into(), value), ("index".into(), index.into())]);
        }
        Value::Object(input).to_string().into_bytes()
    }
}

/// How much is read of a task with `for_each`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Outputs,
    Results,
}

impl Detail {
    pub fn bytes(self, record: &record::Task) -> u64 {
        let items = record.items.as_ref().filter(|_| self == Self::Results);
        record.outputs_bytes + items.map_or(0, |it| it.outputs_bytes + u64::from(it.count) * RESULT_BYTES)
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
pub(crate) fn keep_within(records: &mut Vec<(u32, record::Task)>, limit: u64, detail: Detail) -> u64 {
    let mut total = 0;
    records.retain(|(_, record)| {
        let fits = total <= limit;
        total += if fits { detail.bytes(record) } else { 0 };
        fits
    });
    total
}

/// Reads the outputs of `records` in one round trip, and the results of each that has items in another.
pub(crate) async fn read_facts(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    records: &[(u32, record::Task)],
    detail: Detail,
) -> Result<Vec<TaskFacts>, Error> {
    let chunks = |record: &record::Task| record.outputs_bytes.div_ceil(CHUNK_BYTES as u64);
    let keys_of = |(task, record): &(u32, record::Task)| {
        let task = *task;
        (0..chunks(record)).map(move |chunk| keys::outputs(id, task, chunk))
    };
    let keys: Vec<_> = records.iter().flat_map(keys_of).collect();
    let mut values = tx.snapshot_get_many(&keys).await?.into_iter();
    let mut facts = Vec::with_capacity(records.len());
    for (task, record) in records {
        let mut outputs = parse_object(&join_chunks(values.by_ref().take(chunks(record) as usize)))?;
        let mut results = None;
        if let Some(items) = &record.items {
            outputs.insert("count".into(), items.count.into());
            if detail == Detail::Results {
                results = Some(read_results(tx, id, plan.item_id(*task, 0), items.count).await?);
            }
        }
        facts.push(TaskFacts {
            name: plan.name(*task).into_owned(),
            state: record.state(),
            outputs,
            results,
        });
    }
    Ok(facts)
}

async fn read_results(tx: &Transaction, id: RunId, first: u32, count: u32) -> Result<Vec<Value>, Error> {
    let mut results = vec![Vec::new(); count as usize];
    let all = keys::outputs_of(id, first..first + count);
    for (key, chunk) in tx.snapshot_range(all, usize::MAX, Direction::Forward).await? {
        let (item, _) = keys::parse_numbered(&key).ok_or_else(|| damaged("the key of an output"))?;
        results[(item - first) as usize].extend(chunk);
    }
    results.iter().map(|json| parse_object(json).map(Value::Object)).collect()
}

/// `None` if `task` is not an item.
pub(crate) async fn read_item(
    tx: &Transaction,
    id: RunId,
    plan: &Plan,
    task: u32,
) -> Result<Option<Item>, Error> {
    let Some((owner, index)) = plan.item(task) else { return Ok(None) };
    let pages = keys::items(id, owner, index)..keys::items(id, owner, u32::MAX);
    let found = tx.snapshot_range(pages, 1, Direction::Forward).await?.pop().and_then(|(key, page)| {
        let (_, last) = keys::parse_numbered(&key)?;
        serde_json::from_slice::<Vec<Value>>(&page).ok()?.into_iter().nth_back((last - index) as usize)
    });
    Ok(Some(Item { index, value: found.ok_or_else(|| damaged("a page of items"))? }))
}

/// Params and outputs that are empty are stored as nothing at all.
pub(crate) fn parse_object(json: &[u8]) -> Result<Map<String, Value>, Error> {
    if json.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(json).map_err(damaged) }
}
