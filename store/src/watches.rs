//! Watches for the backends that live in this process.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

use crate::{Backend, Error, Key, Writes};

#[derive(Default)]
pub(crate) struct Watches(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: BTreeMap<Key, BTreeMap<u64, oneshot::Sender<()>>>,
    next_id: u64,
}

impl Watches {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn wait(
        &self,
        backend: &impl Backend,
        key: &[u8],
        seen: Option<&[u8]>,
    ) -> Result<(), Error> {
        let (wake, woken) = oneshot::channel();
        // Registered before the read, so that no commit can fall between the two.
        let _registered = self.register(key, wake);
        let now = backend.snapshot().await?.get(&[key]).await?;
        if now[0].as_deref() == seen {
            let _ = woken.await;
        }
        Ok(())
    }

    fn register<'a>(&'a self, key: &'a [u8], wake: oneshot::Sender<()>) -> Registered<'a> {
        let mut state = self.state();
        state.next_id += 1;
        let id = state.next_id;
        state.waiting.entry(key.to_vec()).or_default().insert(id, wake);
        Registered { watches: self, key, id }
    }

    /// Wakes those who watch what was written. New snapshots must already show the writes.
    pub(crate) fn wake(&self, writes: &Writes) {
        let mut state = self.state();
        // Dropping a sender wakes its receiver.
        for key in writes.keys.keys() {
            state.waiting.remove(key);
        }
        for range in &writes.cleared {
            state.waiting.extract_if(range.clone(), |_, _| true).for_each(drop);
        }
    }
}

struct Registered<'a> {
    watches: &'a Watches,
    key: &'a [u8],
    id: u64,
}

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        let mut state = self.watches.state();
        if let Some(waiters) = state.waiting.get_mut(self.key) {
            waiters.remove(&self.id);
            if waiters.is_empty() {
                state.waiting.remove(self.key);
            }
        }
    }
}
