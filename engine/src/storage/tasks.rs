//! Tasks' records and outputs.

use porpoise_schema::record::{self, CHUNK_BYTES};
use porpoise_schema::{AttemptId, RunId, keys};
use porpoise_store::{Direction, Transaction};
use prost::Message;
use serde_json::{Map, Value};

use super::blobs::join_chunks;
use super::decode::{decode_optional, parse_object};
use crate::error::{Result, damaged};

/// What reading the result of one item is taken to cost besides its outputs.
const RESULT_BYTES: u64 = 16;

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
) -> Result<Vec<(u32, record::Task)>> {
    let keys: Vec<_> = tasks.iter().map(|&task| keys::task(id, task)).collect();
    let values = tx.snapshot_get_many(&keys).await?;
    tasks.iter().zip(values).map(|(&task, it)| Ok((task, decode_optional(it)?.unwrap_or_default()))).collect()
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

fn output_chunks(record: &record::Task) -> u64 {
    record.outputs_bytes.div_ceil(CHUNK_BYTES as u64)
}

pub(crate) fn output_keys(
    id: RunId,
    task: u32,
    record: &record::Task,
) -> impl Iterator<Item = keys::Key> + use<> {
    (0..output_chunks(record)).map(move |chunk| keys::outputs(id, task, chunk))
}

/// Reads the outputs of `records` as people see them, in one round trip.
pub(crate) async fn read_outputs(
    tx: &Transaction,
    id: RunId,
    records: &[(u32, record::Task)],
) -> Result<Vec<Map<String, Value>>> {
    let keys: Vec<_> = records.iter().flat_map(|(task, record)| output_keys(id, *task, record)).collect();
    let mut values = tx.snapshot_get_many(&keys).await?.into_iter();
    let parse = |(_, record): &(u32, record::Task)| {
        let mut outputs = parse_object(&join_chunks(values.by_ref().take(output_chunks(record) as usize)))?;
        outputs.extend(record.items.as_ref().map(|items| ("count".into(), items.count.into())));
        Ok(outputs)
    };
    records.iter().map(parse).collect()
}

/// The number in a task's key.
pub(crate) fn number(key: &[u8]) -> Result<u32> {
    keys::parse_task(key).ok_or_else(|| damaged("a task's key"))
}

/// The first `limit` of a run's tasks, items and handlers that are listed as failed. The caller conflicts on that, if it must.
pub(crate) async fn read_failures(tx: &Transaction, id: RunId, limit: usize) -> Result<Vec<u32>> {
    let entries = tx.snapshot_range(keys::failures(id), limit, Direction::Forward).await?;
    entries
        .iter()
        .map(|(key, _)| keys::parse_failure(key).ok_or_else(|| damaged("a failure's key")))
        .collect()
}

/// Keeps a task's latest attempt under a key of its own, before another replaces it.
pub(crate) fn archive_attempt(tx: &Transaction, run: RunId, task: u32, record: &record::Task) {
    if let Some(attempt) = &record.attempt {
        tx.set(keys::attempt(AttemptId { run, task, number: attempt.number }), attempt.encode_to_vec());
    }
}

/// Stores outputs that fit in one chunk, and gives their size.
pub(crate) fn write_outputs(tx: &Transaction, id: RunId, task: u32, outputs: &Value) -> u64 {
    let json = outputs.to_string().into_bytes();
    let size = json.len() as u64;
    tx.set(keys::outputs(id, task, 0), json);
    size
}
