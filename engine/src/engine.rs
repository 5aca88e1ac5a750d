//! The handle that a gateway holds.

use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use parking_lot::RwLock;
use porpoise_schema::keys;
use porpoise_store::Store;

use crate::access::{BlobAccess, Grants, People, SignIns, Tokens};
use crate::alerts::{AlertRules, Channels, Outbox, StuckRuns};
use crate::blobs::{Blobs, Bucket};
use crate::catalog::{Calendars, Pools, Projects, Secrets, Sets, States, Vars, Workflows};
use crate::inputs::{Inputs, PublicUrl};
use crate::migration::{SERVED_FORMATS, Upgrades};
use crate::query::{LogSearch, Overviews, Runs, Tasks, Waiting, Workers};
use crate::runs::{Control, Retries, Starts};
use crate::storage::{Db, Signals};
use crate::telemetry::{Observer, Spans, Tracer};
use crate::triggers::{Assets, Backfills, Schedules, Webhooks};
use crate::workers::{ClusterJobs, Drains, Launcher, Logs, Sessions};
use crate::{
    audit::AuditLog, backup::Backups, encryption::Keyring, error::Result, plans::Plans, retention::Pruner,
    rules::shards::Shards, scheduler::Scheduler,
};

/// A set of services over one store, reached through its fields. It holds only caches and hints, so any number
/// can share a store, and it is cheap to clone.
#[derive(Clone)]
pub struct Engine(Arc<Services>);

pub struct Services {
    pub(crate) settings: Settings,
    pub scheduler: Arc<Scheduler>,
    pub signals: Signals,
    pub blobs: Blobs,
    pub spans: Spans,
    pub schedules: Schedules,
    pub webhooks: Webhooks,
    pub backfills: Backfills,
    pub projects: Projects,
    pub workflows: Workflows,
    pub sets: Sets,
    pub secrets: Secrets,
    pub vars: Vars,
    pub states: States,
    pub calendars: Calendars,
    pub assets: Assets,
    pub pools: Pools,
    pub sessions: Sessions,
    pub drains: Drains,
    pub launcher: Launcher,
    pub logs: Logs,
    pub cluster_jobs: ClusterJobs,
    pub tokens: Tokens,
    pub people: People,
    pub sign_ins: SignIns,
    pub grants: Grants,
    pub blob_access: BlobAccess,
    pub runs: Runs,
    pub tasks: Tasks,
    pub log_search: LogSearch,
    pub waiting: Waiting,
    pub workers: Workers,
    pub overviews: Overviews,
    pub starts: Starts,
    pub control: Control,
    pub retries: Retries,
    pub channels: Channels,
    pub alert_rules: AlertRules,
    pub outbox: Outbox,
    pub stuck_runs: StuckRuns,
    pub audit: AuditLog,
    pub backups: Backups,
    pub retention: Pruner,
    pub upgrades: Upgrades,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub db: Db,
    formats: RangeInclusive<u32>,
    url: PublicUrl,
    keyring: Arc<Keyring>,
    bucket: Option<Bucket>,
    observer: Option<Arc<dyn Observer>>,
    shards: Arc<RwLock<Arc<Shards>>>,
    is_private: bool,
}

impl Deref for Engine {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}

impl Engine {
    /// Marks an empty store with today's format, refuses a newer, and migrates one that is too old to serve.
    pub async fn open(store: Store, public_url: &str) -> Result<Self> {
        Self::open_serving(store, public_url, SERVED_FORMATS).await
    }

    /// As [`Self::open`] does in a build that serves these formats.
    pub async fn open_serving(store: Store, public_url: &str, formats: RangeInclusive<u32>) -> Result<Self> {
        let (url, (keyring, shards)) =
            (PublicUrl(public_url.trim_end_matches('/').into()), Default::default());
        let db = Db(store.up_to_format(*formats.end()));
        let engine = Self::new(Settings {
            db,
            formats,
            url,
            keyring,
            bucket: None,
            observer: None,
            shards,
            is_private: false,
        });
        engine.upgrades.open().await?;
        Ok(engine)
    }

    /// Without this, no secret can be stored or read.
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self::new(Settings { keyring: Arc::new(keyring), ..self.settings.clone() })
    }

    pub fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self::new(Settings { bucket, ..self.settings.clone() })
    }

    /// For a store that only the starter of its runs can reach. They may mock even a restricted approval, or leave it out.
    pub fn private(self) -> Self {
        Self::new(Settings { is_private: true, ..self.settings.clone() })
    }

    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self::new(Settings { observer: Some(observer), ..self.settings.clone() })
    }

    pub fn store(&self) -> &Store {
        &self.settings.db
    }

    /// Fails if the store cannot be read.
    pub async fn ping(&self) -> Result<()> {
        self.settings.db.get(&keys::format()).await.map(drop)
    }

    /// Fails once a later build has migrated the store.
    pub async fn check_format(&self) -> Result<()> {
        self.upgrades.check().await.map(drop)
    }

    fn new(settings: Settings) -> Self {
        let Settings { db: store, formats, url, keyring, bucket, observer, shards, is_private } =
            settings.clone();
        let (db, reserve) = (|| store.clone(), Db(store.using_reserve()));
        let blobs = Blobs { db: db(), bucket };
        let cache = Plans::new(blobs.clone());
        let plans = || cache.clone();
        let inputs =
            Arc::new(Inputs { keyring: keyring.clone(), url: url.clone(), cache: Default::default() });
        let (tracer, awaited, serial) = (Tracer::new(observer), Default::default(), 1.into());
        let shared = Arc::new(Scheduler {
            db: db(),
            plans: plans(),
            inputs: inputs.clone(),
            tracer,
            shards,
            awaited,
            hints: Default::default(),
            serial,
        });
        let scheduler = || shared.clone();
        let schedules = Schedules { db: db(), plans: plans(), scheduler: scheduler() };
        let workflows = Workflows { db: db(), blobs: blobs.clone(), plans: plans(), scheduler: scheduler() };
        let runs = Runs { db: db(), plans: plans(), url: url.clone() };
        let (tasks, logs) = (|| Tasks { db: db(), plans: plans() }, || Logs { db: db() });
        Self(Arc::new(Services {
            signals: Signals { db: db() },
            spans: Spans { db: db() },
            webhooks: Webhooks { db: db(), plans: plans(), scheduler: scheduler() },
            backfills: Backfills { db: db(), plans: plans(), scheduler: scheduler() },
            projects: Projects { db: db() },
            audit: AuditLog { db: db() },
            channels: Channels { db: db(), keyring: keyring.clone(), url: url.clone() },
            alert_rules: AlertRules { db: db() },
            outbox: Outbox { db: db(), keyring: keyring.clone(), url, logs: logs() },
            stuck_runs: StuckRuns { db: db(), plans: plans(), tasks: tasks(), resume_at: Default::default() },
            sets: Sets { db: db(), blobs: blobs.clone(), scheduler: scheduler() },
            secrets: Secrets { db: db(), keyring },
            vars: Vars { db: db() },
            states: States { db: db(), plans: plans() },
            calendars: Calendars { db: db() },
            assets: Assets { db: db(), plans: plans(), scheduler: scheduler() },
            drains: Drains { db: db() },
            log_search: LogSearch { db: db(), plans: plans(), logs: logs() },
            pools: Pools { db: db(), scheduler: scheduler() },
            sessions: Sessions { db: db(), scheduler: scheduler() },
            launcher: Launcher { db: db(), blobs: blobs.clone(), plans: plans(), inputs },
            logs: logs(),
            cluster_jobs: ClusterJobs { db: db() },
            tokens: Tokens { db: db() },
            people: People { db: db() },
            sign_ins: SignIns { db: db() },
            grants: Grants { db: db() },
            blob_access: BlobAccess { db: db(), plans: plans() },
            tasks: tasks(),
            waiting: Waiting { db: db(), plans: plans() },
            workers: Workers { db: db() },
            overviews: Overviews {
                workflows: workflows.clone(),
                schedules: schedules.clone(),
                runs: runs.clone(),
            },
            starts: Starts::new(db(), scheduler(), runs.clone(), is_private),
            control: Control { db: db(), plans: plans(), scheduler: scheduler() },
            retries: Retries {
                db: db(),
                blobs: blobs.clone(),
                plans: plans(),
                scheduler: scheduler(),
                tasks: tasks(),
            },
            backups: Backups { db: db(), blobs: blobs.clone(), plans: plans() },
            upgrades: Upgrades { db: db(), plans: plans(), formats },
            retention: Pruner { db: reserve, blobs: blobs.clone(), plans: plans() },
            scheduler: scheduler(),
            settings,
            blobs,
            schedules,
            workflows,
            runs,
        }))
    }
}
