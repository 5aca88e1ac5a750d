//! The completions that a transaction records for dependents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use porpoise_schema::RunId;
use porpoise_schema::keys::{self, Topic};
use porpoise_schema::record::{Run, Subscriptions};
use porpoise_store::Transaction;
use prost::Message;

use crate::{error::Result, storage, telemetry::link_to};

pub(crate) struct UpstreamEvents<'a> {
    tx: &'a Transaction,
    /// By workflow, as far as they have been read.
    subscriptions: BTreeMap<String, Option<Arc<Subscriptions>>>,
    /// The completions whose waiters are still to be notified, by the start of their quarter of an hour. The end
    /// of a run comes with its workflow.
    pub unsent: BTreeMap<(Topic, i64), Option<String>>,
}

impl<'a> UpstreamEvents<'a> {
    pub fn new(tx: &'a Transaction) -> Self {
        Self { tx, subscriptions: BTreeMap::new(), unsent: BTreeMap::new() }
    }

    /// Reads, in one round trip, the subscriptions to those of the workflows that are not known here yet.
    pub async fn fetch(&mut self, mut workflows: BTreeSet<&str>) -> Result<()> {
        workflows.retain(|workflow| !self.subscriptions.contains_key(*workflow));
        let keys = Vec::from_iter(workflows.iter().copied().map(keys::subscriptions));
        let stored = self.tx.snapshot_get_many(&keys).await?;
        for ((workflow, key), stored) in workflows.into_iter().zip(keys).zip(stored) {
            self.tx.conflict_on(key);
            let found = stored.map(|bytes| Arc::new(storage::dependents::decode_subscriptions(&bytes)));
            self.subscriptions.insert(workflow.into(), found);
        }
        Ok(())
    }

    pub async fn subscriptions(&mut self, workflow: &str) -> Result<Option<Arc<Subscriptions>>> {
        if !self.subscriptions.contains_key(workflow) {
            self.fetch([workflow].into()).await?;
        }
        Ok(self.subscriptions[workflow].clone())
    }

    pub fn complete(&mut self, id: RunId, run: &Run, topic: Topic) {
        self.tx.set(keys::completion(topic, run.time), link_to(id, run).unwrap_or_default().encode_to_vec());
        let ended = (topic == Topic::end(&run.workflow)).then(|| run.workflow.clone());
        self.unsent.insert((topic, keys::quarter(run.time).start), ended);
    }
}
