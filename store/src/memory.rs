//! The in-memory backend, which misbehaves on request in every way that FoundationDB may.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rpds::RedBlackTreeMapSync as Map;
use tokio::time::{Instant, sleep};

use crate::backend::{Backend, Commit, MAX_AGE, Pipelining, Receipt, Snapshot};
use crate::data::{Direction, Key, KeyRange, Pair, Value, Writes};
use crate::{error::Error, history::ReadVersion, watches::Watches};

/// The chances, from 0 to 1, of each fault at a commit, and the delays.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Refused as a conflict although there was none.
    pub conflict: f64,
    /// Reported as unknown. Half of these are applied.
    pub unknown: f64,
    /// Reported as unknown, and tried seconds later.
    pub late: f64,
    /// Every operation takes a random time up to this.
    pub latency: Duration,
    /// Nothing is answered while this is set.
    pub down: bool,
}

/// A commit at the moment that it takes effect. Versions count commits.
pub struct Landed<'a> {
    pub version: u64,
    /// The last commit that its snapshot held.
    pub read_version: u64,
    pub writes: &'a Writes,
}

type Observer = Box<dyn FnMut(&Landed) + Send>;

/// Keeps nothing past the process. Clones share the data; faults follow from the seed.
#[derive(Clone)]
pub struct Memory {
    state: Arc<Mutex<State>>,
    watches: Arc<Watches>,
    pipelining: Pipelining,
}

struct State {
    data: Map<Key, Value>,
    newest: ReadVersion,
    snapshots: u64,
    observer: Option<Observer>,
    faults: Faults,
    random: Xoshiro256PlusPlus,
}

impl Memory {
    pub fn new(seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let state = State {
            data: Map::new_sync(),
            newest: ReadVersion::default(),
            snapshots: 0,
            observer: None,
            faults: Faults::default(),
            random,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            watches: Arc::default(),
            pipelining: Pipelining::Independent,
        }
    }

    /// It is [`Pipelining::Independent`] otherwise, as FoundationDB is.
    pub fn with_pipelining(self, pipelining: Pipelining) -> Self {
        Self { pipelining, ..self }
    }

    pub fn set_faults(&self, faults: Faults) {
        self.state.lock().faults = faults;
    }

    /// Shows `observer` every commit from now on, in order, late ones included. It must not use the store.
    pub fn on_commit(&self, observer: impl FnMut(&Landed) + Send + 'static) {
        self.state.lock().observer = Some(Box::new(observer));
    }

    /// How many tries of transactions have begun, those that only read included.
    pub fn snapshots(&self) -> u64 {
        self.state.lock().snapshots
    }

    fn up_to(&self, longest: Duration) -> Duration {
        longest.mul_f64(self.state.lock().random.random())
    }

    async fn delay(&self) {
        let latency = self.state.lock().faults.latency;
        if !latency.is_zero() {
            sleep(self.up_to(latency)).await;
        }
        while self.state.lock().faults.down {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[async_trait]
impl Backend for Memory {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        self.delay().await;
        let mut state = self.state.lock();
        state.snapshots += 1;
        let (data, read_at) = (state.data.clone(), state.newest.clone());
        Ok(Box::new(View { memory: self.clone(), data, read_at, taken: Instant::now() }))
    }

    fn pipelining(&self) -> Pipelining {
        self.pipelining
    }

    async fn watch(&self, key: &[u8], seen: Option<&[u8]>) -> Result<(), Error> {
        self.watches.wait(self, key, seen).await
    }
}

struct View {
    memory: Memory,
    data: Map<Key, Value>,
    read_at: ReadVersion,
    taken: Instant,
}

impl View {
    fn apply(&self, commit: Commit, after: &[Arc<Receipt>], receipt: &Receipt) -> Result<u64, Error> {
        if self.taken.elapsed() > MAX_AGE {
            return Err(Error::TooOld);
        }
        let mut state = self.memory.state.lock();
        if self.read_at.conflicts_with(&commit, after) {
            return Err(Error::Conflict);
        }
        let writes = Arc::new(commit.writes);
        for range in &writes.cleared {
            for (key, _) in state.data.clone().range(range.clone()) {
                state.data.remove_mut(key);
            }
        }
        for (key, write) in &writes.keys {
            match write.apply(state.data.get(key).map(Vec::as_slice)) {
                Some(value) => state.data.insert_mut(key.clone(), value),
                None => drop(state.data.remove_mut(key)),
            }
        }
        state.newest.advance(writes.clone());
        let landed =
            Landed { version: state.newest.number, read_version: self.read_at.number, writes: &writes };
        if self.memory.pipelining == Pipelining::Ordered {
            receipt.land(landed.version);
        }
        if let Some(observer) = &mut state.observer {
            observer(&landed);
        }
        self.memory.watches.wake(&writes);
        Ok(landed.version)
    }
}

#[async_trait]
impl Snapshot for View {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        self.memory.delay().await;
        Ok(keys.iter().map(|key| self.data.get(*key).cloned()).collect())
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.memory.delay().await;
        let pairs = self.data.range(range.clone()).map(|(key, value)| (key.clone(), value.clone()));
        Ok(match direction {
            Direction::Forward => pairs.take(limit).collect(),
            Direction::Backward => pairs.rev().take(limit).collect(),
        })
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), Error> {
        self.commit_after(commit, Vec::new(), Arc::default()).await
    }

    fn version(&self) -> u64 {
        self.read_at.number
    }

    async fn commit_after(
        self: Box<Self>,
        commit: Commit,
        after: Vec<Arc<Receipt>>,
        receipt: Arc<Receipt>,
    ) -> Result<(), Error> {
        self.memory.delay().await;
        let (faults, roll) = {
            let mut state = self.memory.state.lock();
            (state.faults, state.random.random::<f64>())
        };
        if roll < faults.late {
            let late_by = self.memory.up_to(MAX_AGE);
            tokio::spawn(async move {
                sleep(late_by).await;
                let _ = self.apply(commit, &after, &receipt);
            });
            return Err(Error::Unknown);
        }
        let roll = roll - faults.late;
        if roll < faults.unknown {
            if roll < faults.unknown / 2.0 {
                let _ = self.apply(commit, &after, &receipt);
            }
            return Err(Error::Unknown);
        }
        if roll - faults.unknown < faults.conflict {
            return Err(Error::Conflict);
        }
        let result = self.apply(commit, &after, &receipt);
        self.memory.delay().await;
        result.map(|version| receipt.land(version))
    }
}
