//! Watches for the backends that live in this process.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Either;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::data::{Key, Writes};
use crate::{backend::Backend, error::Error};

#[derive(Default)]
pub(crate) struct Watches(Mutex<BTreeMap<Key, Arc<Notify>>>);

impl Watches {
    pub(crate) async fn wait(&self, of: &impl Backend, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        // Declared first, so that it is dropped after `changed`.
        let _cleanup = Cleanup(self, key);
        // Made before the read, so that no commit can fall between the two.
        let changed = self.0.lock().entry(key.to_vec()).or_default().clone().notified_owned();
        if of.snapshot().await?.get(&[key]).await?[0].as_deref() == seen {
            changed.await;
        }
        Ok(())
    }

    /// Wakes those who watch what was written. New snapshots must already show the writes.
    pub(crate) fn wake(&self, writes: &Writes) {
        let watched = self.0.lock();
        let cleared =
            writes.cleared.iter().flat_map(|range| watched.range::<Key, _>(&range.start..&range.end));
        let written = if watched.len() < writes.keys.len() {
            Either::Left(watched.iter().filter(|(key, _)| writes.keys.contains_key(*key)))
        } else {
            Either::Right(writes.keys.keys().filter_map(|key| watched.get_key_value(key)))
        };
        written.chain(cleared).for_each(|(_, it)| it.notify_waiters());
    }
}

/// Forgets a key once nobody waits for it.
struct Cleanup<'a>(&'a Watches, &'a [u8]);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        let mut watched = self.0.0.lock();
        if watched.get(self.1).is_some_and(|notify| Arc::strong_count(notify) == 1) {
            watched.remove(self.1);
        }
    }
}
