//! A store whose reads take time.

use std::time::Duration;

use async_trait::async_trait;
use porpoise_engine::Engine;
use porpoise_store::{Backend, Commit, Direction, Error, KeyRange, Memory, Pair, Snapshot, Store, Value};
use tokio::time::sleep;

use crate::rig::Rig;

/// Another gateway's engine on the rig's store.
pub async fn engine(rig: &Rig, round_trip: Duration) -> Engine {
    Engine::open(Store::new(Distant(rig.memory.clone(), round_trip)), "http://distant").await.unwrap()
}

/// Each read takes this long on the test's paused clock, so that reads which overlap count as one.
struct Distant<T>(T, Duration);

#[async_trait]
impl Backend for Distant<Memory> {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        Ok(Box::new(Distant(self.0.snapshot().await?, self.1)))
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        self.0.watch(key, seen).await
    }
}

#[async_trait]
impl Snapshot for Distant<Box<dyn Snapshot>> {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        sleep(self.1).await;
        self.0.get(keys).await
    }

    async fn range(&self, range: &KeyRange, limit: usize, order: Direction) -> Result<Vec<Pair>, Error> {
        sleep(self.1).await;
        self.0.range(range, limit, order).await
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        self.0.commit(commit).await
    }
}
