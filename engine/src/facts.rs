//! Reading what expressions can see: params, the outputs of tasks, and a task's item.

mod ancestors;
mod cache;
mod hidden;
mod params;

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{
    RunId,
    expr::{Item, RunFacts, Scope, TaskFacts},
    keys,
    record::{self, CHUNK_BYTES},
};
use porpoise_store::{Direction, Transaction};
use serde_json::{Map, Value, json};

pub(crate) use self::{
    ancestors::{Ancestors, Reader},
    cache::Cache,
    hidden::Hidden,
    params::{Params, StoredParams},
};
use crate::{
    Engine, Error, Plan,
    blobs::join_chunks,
    error::{damaged, decode_optional},
};

/// What reading the result of one item is taken to cost besides its outputs.
const RESULT_BYTES: u64 = 16;

/// All but the task's ancestors.
pub(crate) struct Facts {
    params: Map<String, Value>,
    run: RunFacts,
    item: Option<Item>,
    /// The texts in the params and the item that people must not see.
    pub inherited: BTreeSet<String>,
    /// The secrets that the task names, by name.
    pub named: BTreeMap<String, String>,
}

impl Facts {
    pub fn scope<'a>(&'a self, plan: &'a Plan, ancestors: &'a Ancestors) -> Scope<'a> {
        Scope {
            tasks: &ancestors.whole,
            ancestors: &ancestors.prepared,
            item: self.item.as_ref(),
            secrets: &self.named,
            ..Scope::new(&plan.workflow.timezone, &self.params, &self.run)
        }
    }

    /// What the file named by `PORPOISE_INPUT` holds.
    pub fn into_input(self, ancestors: Ancestors) -> Vec<u8> {
        let described = |task: TaskFacts| {
            let mut fields = json!({"state": task.state});
            fields["outputs"] = task.outputs.into();
            if let Some(results) = task.results {
                fields["results"] = results.into();
            }
            (task.name, fields)
        };
        let mut tasks: Map<_, _> = ancestors.whole.into_iter().map(described).collect();
        for task in ancestors.prepared {
            // A text in place of the object, so that a program which reads it fails, and does not find it empty.
            tasks.entry(task.name).or_insert_with(|| LEFT_OUT.into());
        }
        let mut input =
            Map::from_iter([("params".into(), self.params.into()), ("tasks".into(), tasks.into())]);
        if let Some(Item { index, value }) = self.item {
            input.extend([("item".into(), value), ("index".into(), index.into())]);
        }
        Value::Object(input).to_string().into_bytes()
    }
}

const LEFT_OUT: &str = "left out for its size: mention PORPOISE_INPUT in the task to have it";

/// How much is read of a task. Each includes the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Detail {
    /// As people see them.
    Outputs,
    Unmasked,
    Results,
}

impl Detail {
    pub fn bytes(self, record: &record::Task) -> u64 {
        let sealed = if self >= Self::Unmasked { record.sealed_bytes } else { 0 };
        let items = record.items.as_ref().filter(|_| self == Self::Results);
        record.outputs_bytes
            + sealed
            + items.map_or(0, |it| it.outputs_bytes + u64::from(it.count) * RESULT_BYTES)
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

/// Cuts `records` after the one whose outputs take the total past `limit`.
pub(crate) fn keep_within(records: &mut Vec<(u32, record::Task)>, limit: u64, detail: Detail) {
    let mut total = 0;
    records.retain(|(_, record)| {
        let fits = total <= limit;
        total += detail.bytes(record);
        fits
    });
}

/// Reads the outputs of `records` as people see them, in one round trip.
pub(crate) async fn read_outputs(
    tx: &Transaction,
    id: RunId,
    records: &[(u32, record::Task)],
) -> Result<Vec<Map<String, Value>>, Error> {
    let chunks = |record: &record::Task| record.outputs_bytes.div_ceil(CHUNK_BYTES as u64);
    let keys_of = |(task, record): &(u32, record::Task)| {
        let task = *task;
        (0..chunks(record)).map(move |chunk| keys::outputs(id, task, chunk))
    };
    let keys: Vec<_> = records.iter().flat_map(keys_of).collect();
    let mut values = tx.snapshot_get_many(&keys).await?.into_iter();
    let parse = |(_, record): &(u32, record::Task)| {
        let mut outputs = parse_object(&join_chunks(values.by_ref().take(chunks(record) as usize)))?;
        outputs.extend(record.items.as_ref().map(|items| ("count".into(), items.count.into())));
        Ok(outputs)
    };
    records.iter().map(parse).collect()
}

impl Engine {
    /// It names no secrets yet.
    pub(crate) async fn read_facts(
        &self,
        tx: &Transaction,
        (id, run): (RunId, &record::Run),
        plan: &Plan,
        task: u32,
    ) -> Result<Facts, Error> {
        let (Params { values, mut secrets }, item) =
            tokio::try_join!(self.read_params(tx, id), self.read_item(tx, id, plan, task))?;
        let (item, in_item) = item.unzip();
        secrets.extend(in_item.into_iter().flatten());
        Ok(Facts {
            params: values,
            run: self.run_facts(id, run),
            item,
            inherited: secrets,
            named: BTreeMap::new(),
        })
    }

    /// `None` if `task` is not an item. It comes with the texts in its page that people must not see.
    async fn read_item(
        &self,
        tx: &Transaction,
        id: RunId,
        plan: &Plan,
        task: u32,
    ) -> Result<Option<(Item, Vec<String>)>, Error> {
        let Some((owner, index)) = plan.item(task) else { return Ok(None) };
        let broken = || damaged("a page of items");
        let pages = keys::items(id, owner, index)..keys::items(id, owner, u32::MAX);
        let (key, mut page) =
            tx.snapshot_range(pages, 1, Direction::Forward).await?.pop().ok_or_else(broken)?;
        let ((_, last), mut secrets) = (keys::parse_numbered(&key).ok_or_else(broken)?, Vec::new());
        if page.is_empty() {
            let chunks = keys::Sealed::items(id, owner, last).chunks();
            let (_, sealed) =
                self.unseal(tx, chunks, |_| "its item".into()).await?.pop().ok_or_else(broken)?;
            (page, secrets) = (sealed.json, sealed.secrets);
        }
        let items = serde_json::from_slice::<Vec<Value>>(&page).unwrap_or_default();
        let value = items.into_iter().nth_back((last - index) as usize).ok_or_else(broken)?;
        Ok(Some((Item { index, value }, secrets)))
    }
}

/// Params and outputs that are empty are stored as nothing at all.
pub(crate) fn parse_object(json: &[u8]) -> Result<Map<String, Value>, Error> {
    if json.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(json).map_err(damaged) }
}
