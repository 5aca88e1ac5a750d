//! The handle that callers hold, and the one retry loop.

use std::sync::{Arc, OnceLock};
use std::{path::Path, time::Duration};

use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};

use crate::backend::{Backend, Pipelining, Snapshot};
use crate::error::{Error, TransactError};
use crate::mode::{FencedSnapshot, Mode};
use crate::{embedded::Embedded, excerpt::Excerpt, stats::Stats, transaction::Transaction};

/// How long a transaction, with all its tries, may take before the store counts as unavailable.
pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(6);

/// A conflict means that someone else made progress, so the first few tries follow at once.
const PROMPT_TRIES: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_millis(100);
/// After this many conflicts a pipeline gives way. That is enough tries for its commits to end, and if they fail too, it is not the cause.
const TRIES_WITH_PRECEDENCE: std::ops::RangeInclusive<u32> = 2..=7;
/// How long a pipeline waits for a transaction that keeps conflicting. A page of work takes at most that.
const GIVE_WAY_FOR: Duration = Duration::from_millis(500);

/// What a transaction ends in after [`TRANSACTION_TIMEOUT`].
pub fn timed_out(last_try: Option<Error>) -> Error {
    let last = last_try.map(|error| format!(" (last try: {error})")).unwrap_or_default();
    Error::Unavailable(format!("no result within {} s{last}", TRANSACTION_TIMEOUT.as_secs()))
}

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    stats: Arc<Mutex<Stats>>,
    holder: Option<u64>,
    newest_format: u32,
    may_use_reserve: bool,
    timer: Arc<OnceLock<Timer>>,
    /// Shared by the transactions that keep conflicting on a store that only this process has.
    precedence: Arc<RwLock<()>>,
}

type Timer = Box<dyn Fn(Duration) + Send + Sync>;

impl Store {
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            stats: Arc::default(),
            holder: None,
            newest_format: u32::MAX,
            may_use_reserve: false,
            timer: Arc::default(),
            precedence: Arc::default(),
        }
    }

    /// Calls `timer` with the duration of every later commit. Only the first timer counts.
    pub fn time_commits(&self, timer: impl Fn(Duration) + Send + Sync + 'static) {
        let _ = self.timer.set(Box::new(timer));
    }

    /// A handle whose transactions pass a fence, and fail unless `holder` has the [`Mode`].
    pub fn held_by(&self, holder: u64) -> Self {
        Self { holder: Some(holder), ..self.clone() }
    }

    /// A handle whose transactions fail with [`Error::Outdated`] once the [format](Mode::format) is above `newest_format`.
    pub fn up_to_format(&self, newest_format: u32) -> Self {
        Self { newest_format, ..self.clone() }
    }

    /// Whether other processes can have it open too.
    pub fn is_shared(&self) -> bool {
        self.backend.is_shared()
    }

    /// A handle for deleting, whose commits are tried even when the disk is full.
    pub fn using_reserve(&self) -> Self {
        Self { may_use_reserve: true, ..self.clone() }
    }

    pub(crate) async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        Ok(self.fenced(self.bare_snapshot().await?))
    }

    /// It knows nothing of the format and the mode.
    pub(crate) async fn bare_snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        self.backend.snapshot().await
    }

    fn fenced(&self, bare: Box<dyn Snapshot>) -> Box<dyn Snapshot> {
        Box::new(FencedSnapshot::new(bare, self.holder, self.newest_format))
    }

    pub(crate) fn pipelining(&self) -> Pipelining {
        self.backend.pipelining()
    }

    /// A pipeline always has a commit under way, so without this a transaction that reads what it writes would never commit.
    pub(crate) async fn give_way(&self) {
        if self.precedence.try_write().is_err() {
            let _ = timeout(GIVE_WAY_FOR, self.precedence.write()).await;
        }
    }

    pub(crate) fn begin(&self, bare: Box<dyn Snapshot>) -> (Transaction, Transaction) {
        Transaction::begin(self.fenced(bare), self.may_use_reserve)
    }

    pub(crate) async fn commit(&self, tx: Transaction) -> Result<(), Error> {
        if let Some((time, timer)) = tx.commit(&self.stats).await?.zip(self.timer.get()) {
            timer(time);
        }
        Ok(())
    }

    /// Why commits are being refused, if that is known without trying one.
    pub fn health(&self) -> Result<(), Error> {
        self.backend.health()
    }

    /// Returns once it can never be written again, as when it has found damage.
    pub async fn failed(&self) -> Error {
        self.backend.failed().await
    }

    /// Opens the embedded store in `folder`, creating it if need be. One process at a time can.
    pub fn embedded(folder: &Path) -> Result<Self, Error> {
        Embedded::open(folder).map(Self::new)
    }

    /// Opens the keys under `prefix` in a FoundationDB cluster, and checks that it answers.
    #[cfg(feature = "fdb")]
    pub async fn foundationdb(cluster_file: &Path, prefix: &str) -> Result<Self, Error> {
        crate::fdb::connect(cluster_file, prefix).await.map(Self::new)
    }

    /// Runs `body` and commits what it wrote, trying again after a conflict or an unknown result.
    /// Once this returns `Ok`, the writes survive any crash. If `body` fails, that try writes nothing.
    ///
    /// `body` must have no effect outside its transaction, and must be safe to repeat: a try may
    /// follow one that did commit, and an earlier try may commit after it, unless they conflict.
    pub async fn transact<T, E, F>(&self, mut body: impl FnMut(Transaction) -> F) -> Result<T, E>
    where
        E: TransactError,
        F: Future<Output = Result<T, E>>,
    {
        let mut last = None;
        let tries = async {
            let (mut failures, mut precedence) = (0u32, None);
            loop {
                match self.try_once(&mut body).await {
                    Err(error) if error.store_error().is_some_and(Error::is_retryable) => {
                        last = error.store_error().cloned();
                    }
                    result => return result,
                }
                failures += 1;
                if !TRIES_WITH_PRECEDENCE.contains(&failures)
                    || last != Some(Error::Conflict)
                    || self.is_shared()
                {
                    precedence = None;
                } else if precedence.is_none() {
                    precedence = self.precedence.try_read().ok();
                }
                if let Some(doublings) = failures.checked_sub(PROMPT_TRIES) {
                    sleep(Duration::from_millis(1 << doublings.min(16)).min(MAX_BACKOFF)).await;
                }
            }
        };
        timeout(TRANSACTION_TIMEOUT, tries).await.unwrap_or_else(|_| Err(timed_out(last).into()))
    }

    /// Runs `body`, which only reads, on `excerpt`. If that lacks anything that it asks for, or there is none, it runs
    /// as a transaction.
    pub async fn read_through<T, E, F>(
        &self,
        excerpt: Option<&Arc<Excerpt>>,
        mut body: impl FnMut(Transaction) -> F,
    ) -> Result<T, E>
    where
        E: TransactError,
        F: Future<Output = Result<T, E>>,
    {
        if let Some(excerpt) = excerpt {
            match body(Transaction::begin(Box::new(excerpt.clone()), false).0).await {
                Err(error) if error.store_error().is_some() => {}
                result => return result,
            }
        }
        Box::pin(self.transact(body)).await
    }

    async fn try_once<T, E, F>(&self, body: &mut impl FnMut(Transaction) -> F) -> Result<T, E>
    where
        E: TransactError,
        F: Future<Output = Result<T, E>>,
    {
        let (for_body, for_commit) = self.begin(self.bare_snapshot().await?);
        let value = body(for_body).await?;
        self.commit(for_commit).await?;
        Ok(value)
    }

    /// Returns once `key` holds something other than `seen`, or after `poll` at the latest: a watch
    /// may fail or miss a change that is undone, so callers look again either way.
    pub async fn watch(&self, key: &[u8], seen: Option<&[u8]>, poll: Duration) {
        let changed = async {
            if let Err(error) = self.backend.watch(key, seen).await {
                tracing::debug!(%error, "a watch failed; polling instead");
                sleep(MAX_BACKOFF).await;
            }
        };
        let _ = timeout(poll, changed).await;
    }

    /// Returns to [`Mode::Plain`] if `holder` has the mode, and says whether the store is now plain.
    pub async fn release(&self, holder: u64) -> Result<bool, Error> {
        self.transact(|tx| async move {
            let current = Mode::read(&tx).await?.holder();
            if current == Some(holder) {
                Mode::Plain.write(&tx);
            }
            Ok(current.is_none_or(|current| current == holder))
        })
        .await
    }

    pub fn stats(&self) -> Stats {
        *self.stats.lock()
    }
}
