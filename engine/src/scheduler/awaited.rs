//! The new runs whose clients wait on this gateway. The commit that ends one answers its client directly, which
//! saves the store a watch and three reads.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use porpoise_schema::{RunId, record::Run};
use tokio::sync::oneshot;

use crate::telemetry::{Event, Notification};

#[derive(Default)]
pub(crate) struct Awaited(Mutex<BTreeMap<RunId, oneshot::Sender<Arc<Run>>>>);

impl Awaited {
    pub fn add(&self, id: RunId) -> oneshot::Receiver<Arc<Run>> {
        let (waiter, ended) = oneshot::channel();
        self.0.lock().insert(id, waiter);
        ended
    }

    pub fn remove(&self, id: RunId) -> Option<oneshot::Sender<Arc<Run>>> {
        self.0.lock().remove(&id)
    }

    /// Their commit is durable.
    pub(super) fn notify(&self, notifications: &[Notification]) {
        for ended in notifications.iter().filter(|it| matches!(it.event, Event::RunEnded)) {
            self.remove(ended.id).map(|waiter| waiter.send(ended.run.clone()));
        }
    }
}
