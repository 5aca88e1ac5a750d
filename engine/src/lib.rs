//! The scheduling rules, and the transactions that apply them.
//!
//! - `rules` decides, with no I/O: time and records are arguments.
//! - `step` applies those decisions to runs inside one transaction. [`Engine::dispatch`],
//!   [`Engine::fire_timers`], [`Engine::cancel`] and [`Engine::end_session`] are made of it.
//! - `view` answers questions, and explains why a task waits.
//! - `keeping` migrates, saves, restores and repairs the store, and deletes what is no longer wanted.
//!
//! Every transaction here is safe to repeat, and has no effect but its writes. The caller acts on
//! what a method returns, which by then is durable. An [`Engine`] holds only caches and hints,
//! so any number can share a store.

mod access;
mod artifacts;
mod awaited;
mod backfills;
mod blobs;
mod bucket;
mod control;
mod dispatch;
mod error;
mod facts;
mod graph;
mod hooks;
mod jobs;
mod keeping;
mod keyring;
mod launch;
mod logs;
mod now;
mod observer;
mod plans;
mod pools;
mod retries;
mod rules;
mod runs;
mod schedules;
mod sealed;
mod secrets;
mod sessions;
mod shards;
mod step;
mod timers;
mod tokens;
mod traces;
mod upstreams;
mod view;
mod workflows;

use std::sync::{Arc, PoisonError, RwLock, atomic::AtomicU64};

use porpoise_schema::keys;
use porpoise_store::Store;

pub use crate::{
    artifacts::MAX_INPUT_FILES,
    awaited::ExpectedEnd,
    blobs::{BUCKET_ABOVE_BYTES, MAX_STORED_BYTES},
    bucket::Bucket,
    dispatch::{Batch, Claim, Dispatched, Offer, Report},
    error::Error,
    hooks::{DELIVERIES_KEPT, Hook, Receipt},
    keeping::{
        BACKFILL_LIFE, BLOB_GRACE, Backup, BackupWatch, Gone, IDEMPOTENCY_LIFE, MIN_RUN_AGE, Retention, mend,
    },
    keyring::Keyring,
    launch::{Launch, MAX_INPUT_BYTES},
    logs::{LogPiece, LogRead},
    now::Now,
    observer::{Event, Note, Observer},
    plans::Plan,
    retries::MAX_FROM,
    rules::{MAX_LOSSES, schedule::MAX_CATCH_UP},
    runs::{MAX_SKIPPED, Prepared, Start, StartRequest, Started},
    sessions::Ending,
    shards::{STEAL_AFTER, Shards, Sightings},
    step::MAX_DEPTH,
    traces::{MAX_UNSENT_AGE, MAX_UNSENT_BYTES},
    workflows::Applied,
};

#[derive(Clone)]
pub struct Engine {
    store: Store,
    plans: Arc<plans::Cache>,
    facts: Arc<facts::Cache>,
    public_url: Arc<str>,
    shards: Arc<RwLock<Arc<Shards>>>,
    keyring: Arc<Keyring>,
    bucket: Option<Bucket>,
    observer: Option<Arc<dyn Observer>>,
    awaited: Arc<awaited::Awaited>,
    /// Tells apart the keys of endings that are stored at one time.
    serial: Arc<AtomicU64>,
}

impl Engine {
    /// Marks an empty store with today's format, migrates an older one, and refuses a newer.
    pub async fn open(store: Store, public_url: &str) -> Result<Self, Error> {
        let engine = Self {
            store,
            plans: Arc::default(),
            facts: Arc::default(),
            shards: Arc::default(),
            keyring: Arc::default(),
            bucket: None,
            observer: None,
            awaited: Arc::default(),
            serial: Arc::default(),
            public_url: public_url.trim_end_matches('/').into(),
        };
        engine.migrate(&keys::format()).await?;
        Ok(engine)
    }

    /// Without this, no secret can be stored or read.
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self { keyring: Arc::new(keyring), ..self }
    }

    pub fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self { bucket, ..self }
    }

    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn shards(&self) -> Arc<Shards> {
        self.shards.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_shards(&self, shards: Shards) {
        *self.shards.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(shards);
    }

    /// Reads one key on its own.
    pub async fn peek(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.store.transact(|tx| async move { tx.snapshot_get(key).await }).await?)
    }
}
