//! What a transaction adds to the queue and takes from it.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::keys::{self, Ready};
use porpoise_store::Transaction;

pub(crate) struct QueueChanges<'a> {
    tx: &'a Transaction,
    /// Made ready here. One that is claimed here too is never written to the queue.
    pub added: BTreeSet<Ready>,
    /// By group, how the number of queued tasks in the store changes.
    depths: BTreeMap<String, i64>,
    /// A task has left that any gateway may have reserved room for.
    frees_room: bool,
}

impl<'a> QueueChanges<'a> {
    pub fn new(tx: &'a Transaction) -> Self {
        Self { tx, added: BTreeSet::new(), depths: BTreeMap::new(), frees_room: false }
    }

    pub fn remove(&mut self, ready: &Ready) {
        if !self.added.remove(ready) {
            self.tx.clear(ready.key());
            self.frees_room |= !ready.queue.demand().is_none();
            *self.depths.entry(ready.queue.group.clone()).or_default() -= 1;
        }
    }

    pub fn write(mut self) {
        if !self.added.is_empty() || self.frees_room {
            self.tx.add(keys::ready_signal(), 1);
        }
        for ready in self.added {
            self.tx.set(ready.key(), Vec::new());
            *self.depths.entry(ready.queue.group).or_default() += 1;
        }
        for (group, &change) in self.depths.iter().filter(|(_, change)| **change != 0) {
            self.tx.add(keys::queue_depth(group), change);
        }
    }
}
