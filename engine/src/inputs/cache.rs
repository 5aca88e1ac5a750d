//! What one item has read that the next would otherwise read again.

use porpoise_schema::{Digest, RunId, expr::Outputs, keys, record};
use prost::Message;
use serde_json::{Map, Value};

use crate::cache::{Cache, bounded};

/// The memory of the outputs that are kept, and the number of definitions whose searches are.
const MAX_BYTES: usize = 32 << 20;
const MAX_SEARCHES: usize = 256;
/// The memory of one converted value, and of a list or an object besides what it holds.
const VALUE_BYTES: usize = 48;
const CONTAINER_BYTES: usize = 160;

pub(crate) struct InputCache {
    /// Large outputs, each with the texts in it that people must not see.
    pub(super) outputs: Cache<(Outputs, Vec<String>)>,
    /// By definition, whether one of its files mentions `PORPOISE_INPUT`.
    pub searches: quick_cache::sync::Cache<Vec<u8>, bool>,
}

impl Default for InputCache {
    fn default() -> Self {
        Self { outputs: bounded(MAX_BYTES), searches: quick_cache::sync::Cache::new(MAX_SEARCHES) }
    }
}

/// Other outputs come with another record, since that says how and when its task ended.
pub(super) fn key(run: RunId, (task, record): &(u32, record::Task)) -> Digest {
    Digest::of(&[keys::task(run, *task), record.encode_to_vec()].concat())
}

pub(super) fn weight(object: &Map<String, Value>, secrets: &[String]) -> usize {
    object_bytes(object) + secrets.iter().map(|it| VALUE_BYTES + it.len()).sum::<usize>()
}

fn object_bytes(object: &Map<String, Value>) -> usize {
    CONTAINER_BYTES + object.iter().map(|(name, it)| VALUE_BYTES + name.len() + bytes(it)).sum::<usize>()
}

fn bytes(value: &Value) -> usize {
    match value {
        Value::Object(object) => object_bytes(object),
        Value::Array(items) => CONTAINER_BYTES + items.iter().map(bytes).sum::<usize>(),
        scalar => VALUE_BYTES + scalar.as_str().map_or(0, str::len),
    }
}
