//! The scheduling rules, and the transactions that apply them. Start at [`Engine`].
//!
//! Every transaction here is safe to repeat, and has no effect but its writes. The caller acts on what a method
//! returns, which by then is durable. Each module imports only from those listed before it:
//!
//! 1. `error`, `time`, `cache`, `plan`: values that all share
//! 2. `rules`: every decision, as pure functions of records and the time
//! 3. `storage`: typed reads and writes, and paging
//! 4. `encryption`, `blobs`, `plans`, `inputs`, `telemetry`: what a transaction needs besides records
//! 5. `scheduler`: the transactions that change runs
//! 6. `triggers`, `catalog`, `workers`, `access`: what starts runs, what they are made of, and who runs them
//! 7. `query`, `runs`: answers for people, and what people do to runs
//! 8. `migration`, `backup`, `retention`: the store as a whole
//! 9. `engine`, `repair`, `released`: the handle on all of those, and what takes one

mod access;
mod backup;
mod blobs;
mod cache;
mod catalog;
mod encryption;
mod engine;
mod error;
mod inputs;
mod migration;
mod plan;
mod plans;
mod query;
mod released;
mod repair;
mod retention;
mod rules;
mod runs;
mod scheduler;
mod storage;
mod telemetry;
mod time;
mod triggers;
mod workers;

pub use crate::released::*;
pub use crate::{
    access::{BlobAccess, Tokens},
    backup::{Backup, BackupWatch, Backups},
    blobs::{BUCKET_ABOVE_BYTES, Blobs, Bucket, MAX_STORED_BYTES},
    catalog::{Applied, Pools, Secrets, Workflows},
    encryption::Keyring,
    engine::{Engine, Services},
    error::Error,
    migration::{Registration, SERVED_FORMATS, Upgrades},
    plan::Plan,
    query::{Overviews, Runs, Tasks, Waiting, Workers},
    repair::{Losses, repair},
    retention::{BACKFILL_LIFE, MIN_RUN_AGE, Pruner, Retention},
    rules::{
        allot::Offer,
        schedule::MAX_CATCH_UP,
        shards::{RemoteHeads, STEAL_AFTER, Shards},
        start::MAX_SKIPPED,
        task::MAX_LOSSES,
        upgrade::GATEWAY_TIMEOUT,
    },
    runs::{Control, ExpectedEnd, MAX_FROM, Prepared, Retries, StartRequest, Starts},
    scheduler::{Batch, Claim, Dispatched, MAX_DEPTH, Report, Scheduler, Start, Started},
    storage::{
        Reading, Signal, Signals, Timer, TimerIndex,
        artifacts::MAX_INPUT_FILES,
        blobs::BLOB_GRACE,
        format::{format_in_force, require_format},
        idempotency::IDEMPOTENCY_LIFE,
        logs::LogPiece,
    },
    telemetry::{
        Event, MAX_UNSENT_AGE, MAX_UNSENT_BYTES, Notification, Observer, SpanBatchId, SpanCursor, Spans,
    },
    time::Now,
    triggers::{Backfills, DELIVERIES_KEPT, Hook, Receipt, Schedules, Webhooks},
    workers::{ClusterJobs, Launch, Launcher, LogRead, Logs, MAX_INPUT_BYTES, SessionEnd, Sessions},
};
