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
//! 7. `query`, `runs`, `alerts`, `audit`: answers for people, what people do to runs, what they are told, and the log of all that they do
//! 8. `migration`, `backup`, `retention`: the store as a whole
//! 9. `engine`, `repair`, `released`: the handle on all of those, and what takes one

mod access;
mod alerts;
mod audit;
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

pub use crate::access::{BlobAccess, Grants, NewSignIn, People, SignIns, Tokens};
pub use crate::alerts::{AlertRules, Channels, Outbox, Outgoing, StuckRuns, Turn};
pub use crate::audit::{AuditCursor, AuditFilter, AuditLog, Refusal};
pub use crate::backup::{Backup, BackupWatch, Backups};
pub use crate::blobs::{BUCKET_ABOVE_BYTES, Blobs, Bucket, MAX_STORED_BYTES};
pub use crate::catalog::{
    Applied, Calendars, ParsedFile, Pools, Projects, Secrets, Sets, States, Vars, Workflows,
};
pub use crate::encryption::{Keyring, channels::Destination};
pub use crate::engine::{Engine, Services};
pub use crate::migration::{Registration, SERVED_FORMATS, Upgrades};
pub use crate::query::{LogCursor, LogSearch, Overviews, Runs, Tasks, Waiting, Workers};
pub use crate::released::*;
pub use crate::repair::{Losses, repair};
pub use crate::retention::{BACKFILL_LIFE, DEFAULT_AUDIT_LIFE, MIN_RUN_AGE, Pruner, Retention, UPDATE_LIFE};
pub use crate::rules::outbox::{MAX_OUTBOX, Pace, TRY_LASTS, Unsent};
pub use crate::rules::search::{LogicalTime, RunFilter};
pub use crate::rules::shards::{RemoteHeads, STEAL_AFTER, Shards};
pub use crate::rules::{
    amendment::MAX_AMENDED, approval::MAX_RETRIERS, assets::MAX_HOPS, gather::MAX_GATHERED,
    grep::MAX_GREP_BYTES, offer::Offer, person::Identity, restrictions::MAX_RESTRICTIONS,
    schedule::MAX_CATCH_UP, start::MAX_SKIPPED, task::MAX_LOSSES, upgrade::GATEWAY_TIMEOUT,
    values::MAX_VALUES,
};
pub use crate::runs::{Control, ExpectedEnd, MAX_FROM, Prepared, Retries, StartRequest, Starts};
pub use crate::scheduler::{
    Batch, Claim, Dispatched, MAX_DEPTH, Pipeline, Prefetched, Report, Scheduler, Staged, Start, Started,
};
pub use crate::storage::format::{format_in_force, require_format};
pub use crate::storage::{
    Reading, Signal, Signals, Timer, TimerIndex, artifacts::MAX_INPUT_FILES, audit::Change,
    blobs::BLOB_GRACE, idempotency::IDEMPOTENCY_LIFE, logs::LogPiece,
};
pub use crate::telemetry::{
    Event, MAX_UNSENT_AGE, MAX_UNSENT_BYTES, Notification, Observer, SpanBatchId, SpanCursor, Spans,
};
pub use crate::triggers::{Assets, Backfills, DELIVERIES_KEPT, Hook, Receipt, Schedules, Webhooks};
pub use crate::workers::{
    ClusterJobs, Drains, Launch, Launcher, LogRead, LogWindow, Logs, MAX_INPUT_BYTES, SessionEnd, Sessions,
};
pub use crate::{error::Error, plan::Plan, time::Now};
