//! The in-memory store as one gateway of the model sees it: across a network, and at a cost to its core.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use porpoise_store::{
    Backend, Commit, Direction, Error, KeyRange, Memory, Pair, Pipelining, Receipt, Snapshot, Value,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::touches::{Touch, Touches};

/// A range costs as much as this many keys, besides those that it finds.
const RANGE_KEYS: usize = 3;

/// Virtual time moves in whole milliseconds, so each wait is rounded up to one.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// For a read version, for a read, and for a commit to reach the resolver.
    pub round_trip: Duration,
    /// From then until the commit is durable and answered.
    pub sync: Duration,
    /// Of the gateway's core, for each key that it reads or writes.
    pub key: Duration,
}

#[derive(Clone)]
pub(super) struct Remote {
    memory: Memory,
    costs: Costs,
    gateway: usize,
    touches: Arc<Touches>,
    busy_until: Arc<Mutex<Instant>>,
}

impl Remote {
    pub fn new(memory: &Memory, costs: Costs, gateway: usize, touches: &Arc<Touches>) -> Self {
        let busy_until = Arc::new(Mutex::new(Instant::now()));
        Self { memory: memory.clone(), costs, gateway, touches: touches.clone(), busy_until }
    }

    /// Waits for the core, and then for the network.
    async fn send(&self, keys: usize) {
        let sent = {
            let mut busy_until = self.busy_until.lock();
            *busy_until = Instant::now().max(*busy_until) + self.costs.key * keys as u32;
            *busy_until
        };
        sleep_until(sent + self.costs.round_trip).await;
    }

    fn note<'k>(&self, touch: Touch, keys: impl Iterator<Item = &'k [u8]>) {
        self.touches.note(self.gateway, touch, keys);
    }
}

#[async_trait]
impl Backend for Remote {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        // The answer takes longest: a proxy asks the logs whether it is still current, after it has its version.
        let snapshot = self.memory.snapshot().await?;
        sleep(self.costs.round_trip).await;
        Ok(Box::new(View { remote: self.clone(), snapshot }))
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        sleep(3 * self.costs.round_trip).await;
        self.memory.watch(key, seen).await?;
        sleep(self.costs.sync).await;
        Ok(())
    }

    fn pipelining(&self) -> Pipelining {
        Pipelining::Independent
    }
}

struct View {
    remote: Remote,
    snapshot: Box<dyn Snapshot>,
}

#[async_trait]
impl Snapshot for View {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        self.remote.note(Touch::Read, keys.iter().copied());
        self.remote.send(keys.len()).await;
        self.snapshot.get(keys).await
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.remote.note(Touch::Read, [&range.start[..]].into_iter());
        let pairs = self.snapshot.range(range, limit, direction).await?;
        self.remote.send(RANGE_KEYS + pairs.len()).await;
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.snapshot.version()
    }

    async fn commit_after(
        self: Box<Self>,
        commit: Commit,
        after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), Error> {
        self.remote.note(Touch::Write, commit.writes.keys.keys().map(Vec::as_slice));
        self.remote.send(commit.writes.keys.len() + commit.writes.cleared.len()).await;
        let result = self.snapshot.commit_after(commit, after, receipt).await;
        sleep(self.remote.costs.sync).await;
        result
    }
}
