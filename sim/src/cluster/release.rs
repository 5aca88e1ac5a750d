//! The two releases of a seed that has an upgrade. The next differs from this one only in its newest format.

use std::sync::Arc;

use async_trait::async_trait;
use porpoise_engine::{Engine, Error};
use porpoise_schema::keys::FORMAT_VERSION;
use porpoise_store::{
    self as store, Backend, Commit, Direction, KeyRange, Memory, Pair, Pipelining, Receipt, Snapshot, Store,
    Value, Write,
};

use crate::checker::OLD_RELEASE_KEY;

pub(crate) async fn open_engine(memory: &Memory, is_next: bool) -> Result<Engine, Error> {
    let store = if is_next { Store::new(memory.clone()) } else { Store::new(Signing(memory.clone())) };
    Engine::open_serving(store, "http://simulated", FORMAT_VERSION..=FORMAT_VERSION + u32::from(is_next))
        .await
}

/// Adds a key to every commit, by which the checker knows one of the older release when it lands.
struct Signing<T>(T);

#[async_trait]
impl Backend for Signing<Memory> {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, store::Error> {
        Ok(Box::new(Signing(self.0.snapshot().await?)))
    }

    fn pipelining(&self) -> Pipelining {
        self.0.pipelining()
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), store::Error> {
        self.0.watch(key, seen).await
    }
}

#[async_trait]
impl Snapshot for Signing<Box<dyn Snapshot>> {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, store::Error> {
        self.0.get(keys).await
    }

    async fn range(
        &self,
        range: &KeyRange,
        limit: usize,
        order: Direction,
    ) -> Result<Vec<Pair>, store::Error> {
        self.0.range(range, limit, order).await
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), store::Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    async fn commit_after(
        self: Box<Self>,
        mut commit: Commit,
        after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), store::Error> {
        commit.writes.keys.insert(OLD_RELEASE_KEY.into(), Write::Add(1));
        self.0.commit_after(commit, after, receipt).await
    }
}
