//! What one item has read that the next would otherwise read again.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
};

use porpoise_schema::{Digest, RunId, expr::Outputs, keys, record};
use prost::Message;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

/// The memory that it takes, and the most entries of each kind.
const MAX_BYTES: usize = 32 << 20;
const MAX_ENTRIES: usize = 256;
/// The memory of one converted value, and of a list or an object besides what it holds.
const VALUE_BYTES: usize = 48;
const CONTAINER_BYTES: usize = 160;

/// Other outputs come with another record, since that says how and when its task ended.
pub(super) fn key(run: RunId, (task, record): &(u32, record::Task)) -> Digest {
    Digest::of(&[keys::task(run, *task), record.encode_to_vec()].concat())
}

pub(super) struct Entry {
    pub outputs: Outputs,
    pub secrets: Vec<String>,
    bytes: usize,
}

impl Entry {
    pub fn new(outputs: Outputs, source: &Map<String, Value>, secrets: Vec<String>) -> Self {
        let bytes = object_bytes(source) + secrets.iter().map(|it| VALUE_BYTES + it.len()).sum::<usize>();
        Self { outputs, secrets, bytes }
    }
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

#[derive(Default)]
pub(crate) struct Cache {
    /// Large outputs. The one that was used last comes first.
    outputs: Mutex<VecDeque<(Digest, Arc<Entry>)>>,
    searches: Mutex<BTreeMap<Vec<u8>, Arc<OnceCell<bool>>>>,
}

impl Cache {
    /// Whether one of a definition's files mentions `PORPOISE_INPUT`, once they have been searched.
    pub fn reads_input(&self, definition: &[u8]) -> Arc<OnceCell<bool>> {
        let mut searches = self.searches.lock().unwrap_or_else(PoisonError::into_inner);
        if searches.len() > MAX_ENTRIES {
            searches.clear();
        }
        searches.entry(definition.into()).or_default().clone()
    }

    pub(super) fn get(&self, key: &Digest) -> Option<Arc<Entry>> {
        let mut entries = self.outputs.lock().unwrap_or_else(PoisonError::into_inner);
        let at = entries.iter().position(|(other, _)| other == key)?;
        let (key, entry) = entries.remove(at)?;
        entries.push_front((key, entry.clone()));
        Some(entry)
    }

    pub(super) fn insert(&self, key: Digest, entry: Arc<Entry>) {
        let mut entries = self.outputs.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|(other, _)| *other != key);
        entries.push_front((key, entry));
        entries.truncate(MAX_ENTRIES);
        let mut room = MAX_BYTES;
        entries.retain(|(_, entry)| room.checked_sub(entry.bytes).inspect(|left| room = *left).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outputs_unused_for_longest_make_way() {
        let (cache, keys) = (Cache::default(), [b"a", b"b", b"c", b"d"].map(|name| Digest::of(name)));
        let entry =
            |bytes| Arc::new(Entry { outputs: Outputs::new(&Map::new()), secrets: Vec::new(), bytes });
        cache.insert(keys[0], entry(MAX_BYTES / 2));
        cache.insert(keys[1], entry(MAX_BYTES / 2));
        cache.get(&keys[0]);
        cache.insert(keys[2], entry(1));
        cache.insert(keys[3], entry(MAX_BYTES + 1));
        assert_eq!(keys.map(|key| cache.get(&key).is_some()), [true, false, true, false]);
    }
}
