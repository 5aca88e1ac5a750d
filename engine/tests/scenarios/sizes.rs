//! FoundationDB advises against transactions of more than a million bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use porpoise_engine::Engine;
use porpoise_schema::RunState;
use porpoise_store::{
    Backend, Commit, Direction, Error, KeyRange, Memory, Pair, Snapshot, Store, Value, Write,
};
use serde_json::json;

use crate::rig::{Rig, flow, succeeded};

/// Notes the size of the largest commit, as FoundationDB's manual counts it.
struct Measured<T>(T, Arc<AtomicUsize>);

#[async_trait]
impl Backend for Measured<Memory> {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        Ok(Box::new(Measured(self.0.snapshot().await?, self.1.clone())))
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        self.0.watch(key, seen).await
    }
}

#[async_trait]
impl Snapshot for Measured<Box<dyn Snapshot>> {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        self.0.get(keys).await
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.0.range(range, limit, direction).await
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        let value = |write: &Write| if let Write::Set(value) = write { value.len() } else { 0 };
        let written = commit.writes.keys.iter().map(|(key, write)| 3 * key.len() + value(write));
        let ranges =
            commit.read_ranges.iter().chain(&commit.writes.cleared).map(|it| it.start.len() + it.end.len());
        let size = written.chain(ranges).chain(commit.read_keys.iter().map(|key| 2 * key.len())).sum();
        self.1.fetch_max(size, Ordering::Relaxed);
        self.0.commit(commit).await
    }
}

#[tokio::test]
async fn a_large_file_and_a_wide_run_with_large_items_take_small_transactions() {
    let (mut rig, largest) = (Rig::new().await, Arc::<AtomicUsize>::default());
    let store = Store::new(Measured(rig.memory.clone(), largest.clone()));
    rig.engine = Engine::open(store, "http://gateway").await.unwrap();
    rig.engine.blobs.put(&vec![1; 5 << 20], rig.now).await.unwrap();

    let plain = (0..3000).map(|number| (format!("t{number}"), json!({})));
    let loops =
        (0..150).map(|number| (format!("each{number}"), json!({"for_each": vec!["x".repeat(2000); 10]})));
    let (worker, run) = (rig.worker(256).await, rig.run_of(flow(loops.chain(plain))).await);
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.state(run).await, RunState::Succeeded);
    let largest = largest.load(Ordering::Relaxed);
    assert!((500_000..=1_000_000).contains(&largest), "{largest}");
}
