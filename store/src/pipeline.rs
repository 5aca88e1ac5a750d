//! Transactions that commit in order, each of which may begin before the last is durable.
//!
//! A transaction reads a new snapshot, under the writes of the earlier ones that this lacks. It commits only if they all do.
//! How it is kept from conflicting with them depends on the backend's [`Pipelining`].

mod overlay;

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{self, BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use self::overlay::{Overlaid, Sent};
use crate::backend::{Pipelining, Receipt};
use crate::error::{Error, TransactError};
use crate::store::{Store, TRANSACTION_TIMEOUT, timed_out};
use crate::transaction::Transaction;
use crate::{data::Writes, mode::RESERVED};

/// Never stored. A commit that relies on a guard conflicts on it, so clearing it ends every such commit that might still land.
const FENCE: &[u8] = &[RESERVED, 3];
/// After a conflict, this many transactions do not overlap, which spares work that would be done again.
const SERIAL_AFTER_CONFLICT: u32 = 16;

/// Stage one transaction at a time, and await their commits in the same order. None is tried again.
pub struct Pipeline {
    store: Store,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Those that a new snapshot may lack, the oldest first.
    sent: VecDeque<Sent>,
    must_fence: bool,
    conflicts_seen: u64,
    serial_for: u32,
}

impl State {
    fn add(&mut self, writes: Writes, receipt: &Arc<Receipt>) {
        self.sent
            .extend((!writes.is_empty()).then(|| Sent { writes: writes.into(), receipt: receipt.clone() }));
        self.serial_for = self.serial_for.saturating_sub(1);
    }
}

/// After `Ok` the transaction's writes survive any crash. After an error they may have been applied, or may be later.
pub type Committing = BoxFuture<'static, Result<(), Error>>;

impl Pipeline {
    pub fn new(store: Store) -> Self {
        Self { store, state: Arc::default() }
    }

    /// How a transaction can overlap an earlier one just now.
    pub fn pipelining(&self) -> Pipelining {
        let (conflicts, mut state) = (self.store.stats().conflicts, self.state.lock());
        if std::mem::replace(&mut state.conflicts_seen, conflicts) < conflicts {
            state.serial_for = SERIAL_AFTER_CONFLICT;
        }
        if state.serial_for > 0 { Pipelining::None } else { self.store.pipelining() }
    }

    /// Runs `body` once, which must have no effect outside its transaction. Nothing that it returns holds until the commit.
    pub async fn stage<T, E, F>(&self, body: impl FnOnce(Transaction) -> F) -> Result<(T, Committing), E>
    where
        E: TransactError,
        F: Future<Output = Result<T, E>>,
    {
        let (deadline, receipt) = (Instant::now() + TRANSACTION_TIMEOUT, Arc::<Receipt>::default());
        let run = async {
            self.store.give_way().await;
            self.fence().await?;
            let snapshot = self.store.bare_snapshot().await?;
            let (version, is_ordered) = (snapshot.version(), self.store.pipelining() == Pipelining::Ordered);
            let earlier = self.lacked_by(version)?;
            let snapshot =
                Overlaid { snapshot, earlier: earlier.clone(), receipt: receipt.clone(), is_ordered };
            let (for_body, tx) = self.store.begin(Box::new(snapshot));
            Ok::<_, E>((body(for_body).await?, tx, earlier, version, is_ordered))
        };
        let (value, tx, earlier, version, is_ordered) =
            timeout_at(deadline, run).await.unwrap_or_else(|_| Err(timed_out(None).into()))?;

        let is_guarded = !is_ordered && self.avoid_conflicts(&tx, &earlier)?;
        let writes = tx.with_commit(|commit| commit.writes.clone());
        let must_wait = !earlier.is_empty() && (!is_ordered || writes.is_empty());
        self.state.lock().add(writes, &receipt);

        let (store, mut outcome) = (
            self.store.clone(),
            Outcome { receipt, state: self.state.clone(), is_in_doubt: false, has_succeeded: false },
        );
        let mut committing = async move {
            // One that the snapshot held after all has been applied twice, or has hidden a later write.
            if must_wait
                && !earlier.iter().all(|it| it.receipt.version().is_some_and(|landed| landed > version))
            {
                return Err(Error::Conflict);
            }
            outcome.is_in_doubt = is_guarded;
            let result =
                timeout_at(deadline, store.commit(tx)).await.unwrap_or_else(|_| Err(timed_out(None)));
            outcome.settle(&result);
            result
        }
        .boxed();
        // This sends it.
        if !must_wait && let Some(result) = (&mut committing).now_or_never() {
            committing = future::ready(result).boxed();
        }
        Ok((value, committing))
    }

    async fn fence(&self) -> Result<(), Error> {
        if self.state.lock().must_fence {
            let clear = |tx: Transaction| {
                tx.clear(FENCE.into());
                future::ok::<_, Error>(())
            };
            self.store.transact(clear).await?;
            self.state.lock().must_fence = false;
        }
        Ok(())
    }

    fn lacked_by(&self, version: u64) -> Result<Vec<Sent>, Error> {
        let State { sent, must_fence, .. } = &mut *self.state.lock();
        // A commit has been left in doubt while the snapshot was taken.
        if *must_fence {
            return Err(Error::Conflict);
        }
        sent.retain(|Sent { receipt, .. }| {
            !receipt.has_failed() && receipt.version().is_none_or(|it| it > version)
        });
        Ok(sent.iter().cloned().collect())
    }

    /// For a backend to which the `earlier` commits are anyone's. Says whether `tx` now relies on a guard.
    fn avoid_conflicts(&self, tx: &Transaction, earlier: &[Sent]) -> Result<bool, Error> {
        let is_guarded = tx.use_guards(|key| earlier.iter().any(|it| it.writes.touches_key(key)));
        if tx.with_commit(|commit| earlier.iter().any(|it| commit.conflicts_with(&it.writes))) {
            self.state.lock().serial_for = SERIAL_AFTER_CONFLICT;
            return Err(Error::Conflict);
        }
        if is_guarded {
            tx.conflict_on(FENCE.into());
        }
        Ok(is_guarded)
    }
}

/// Fails a commit that is dropped before it has succeeded.
struct Outcome {
    receipt: Arc<Receipt>,
    state: Arc<Mutex<State>>,
    /// It relies on a guard, and may yet land.
    is_in_doubt: bool,
    has_succeeded: bool,
}

impl Outcome {
    fn settle(&mut self, result: &Result<(), Error>) {
        self.has_succeeded = result.is_ok();
        self.is_in_doubt &= !matches!(result, Ok(()) | Err(Error::Conflict));
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if !self.has_succeeded {
            self.state.lock().must_fence |= self.is_in_doubt;
            self.receipt.fail();
        }
    }
}
