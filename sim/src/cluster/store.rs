//! The store as a gateway's process reaches it: as one of two releases, and with commits that may be held up.

use std::sync::Arc;

use async_trait::async_trait;
use porpoise_engine::{Engine, Error};
use porpoise_schema::keys::FORMAT_VERSION;
use porpoise_store::{
    self as store, Backend, Commit, Direction, KeyRange, MAX_AGE, Memory, Pair, Pipelining, Receipt,
    Snapshot, Store, Value, Write,
};
use tokio::time::sleep;

use crate::{checker::OLD_RELEASE_KEY, world::World};

/// The next release differs from this one only in its newest format.
pub(crate) async fn open_engine(world: &Arc<World>, memory: &Memory, is_next: bool) -> Result<Engine, Error> {
    let store = Store::new(Reached { inner: memory.clone(), world: world.clone(), is_next });
    let formats = FORMAT_VERSION..=FORMAT_VERSION + u32::from(is_next);
    let keyring = format!("{}=", "A".repeat(43)).parse().expect("it is a key");
    Ok(Engine::open_serving(store, "http://simulated", formats).await?.with_keyring(keyring))
}

struct Reached<T> {
    inner: T,
    world: Arc<World>,
    is_next: bool,
}

#[async_trait]
impl Backend for Reached<Memory> {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, store::Error> {
        let inner = self.inner.snapshot().await?;
        Ok(Box::new(Reached { inner, world: self.world.clone(), is_next: self.is_next }))
    }

    fn pipelining(&self) -> Pipelining {
        self.inner.pipelining()
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), store::Error> {
        self.inner.watch(key, seen).await
    }
}

#[async_trait]
impl Snapshot for Reached<Box<dyn Snapshot>> {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, store::Error> {
        self.inner.get(keys).await
    }

    async fn range(
        &self,
        range: &KeyRange,
        limit: usize,
        order: Direction,
    ) -> Result<Vec<Pair>, store::Error> {
        self.inner.range(range, limit, order).await
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), store::Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.inner.version()
    }

    async fn commit_after(
        self: Box<Self>,
        mut commit: Commit,
        after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), store::Error> {
        if !self.is_next {
            // By this the checker knows a commit of the older release when it lands.
            commit.writes.keys.insert(OLD_RELEASE_KEY.into(), Write::Add(1));
        }
        let world = &self.world;
        if world.scenario.has_races && world.checker().relies_on_guard(&commit) && world.rng.percent(50) {
            world.count("overlapping commits held");
            world.trace(format_args!("an overlapping commit is held, and every stream breaks"));
            world.streams_break.notify_waiters();
            sleep(world.rng.up_to(MAX_AGE / 2)).await;
        }
        self.inner.commit_after(commit, after, receipt).await
    }
}
