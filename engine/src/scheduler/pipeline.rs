//! Batches that overlap: one is worked out while those before it are made durable.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use parking_lot::Mutex;
use porpoise_schema::SessionId;
use porpoise_store::{Committing, Pipelining, TRANSACTION_TIMEOUT, TransactError, timed_out};
use tokio::time::{Instant, timeout_at};

use super::dispatch::{self, Batch, Dispatched};
use super::{Scheduler, transaction::SchedulerTx, work};
use crate::error::{Error, Result};
use crate::{telemetry::Notification, time::Now};

/// [Stage](Self::stage) one batch at a time, and [finish](Staged::finish) them in the same order.
pub struct Pipeline<'a> {
    scheduler: &'a Scheduler,
    store: porpoise_store::Pipeline,
}

/// A batch whose first try is on its way to the store, or has failed.
pub struct Staged<'a> {
    scheduler: &'a Scheduler,
    tried: Result<(Dispatched, Vec<Notification>)>,
    /// Until the first try has settled.
    commit: Option<Committing>,
    /// The sessions that its tries have claimed for.
    claimed: Mutex<BTreeSet<SessionId>>,
    deadline: Instant,
}

impl Scheduler {
    pub fn pipeline(&self) -> Pipeline<'_> {
        Pipeline { scheduler: self, store: porpoise_store::Pipeline::new(self.db.0.clone()) }
    }
}

impl<'a> Pipeline<'a> {
    /// How the next batch may overlap those that are not finished.
    pub fn pipelining(&self) -> Pipelining {
        self.store.pipelining()
    }

    pub async fn stage(&self, batch: &Batch, now: Now) -> Staged<'a> {
        let (scheduler, claimed) = (self.scheduler, Mutex::default());
        let (deadline, broken, by_tries) = (Instant::now() + TRANSACTION_TIMEOUT, &BTreeMap::new(), &claimed);
        let staged = self.store.stage(|tx| async move {
            let mut stx = SchedulerTx::new(scheduler, &tx, now, broken);
            stx.leases.own(batch.offers.iter().map(|offer| offer.epoch).collect());
            let outcome = dispatch::apply(&mut stx, batch, by_tries).boxed().await?;
            Ok((outcome, work::conclude(stx).await?))
        });
        let (tried, commit) = match staged.await {
            Ok((tried, commit)) => (Ok(tried), Some(commit)),
            Err(error) => (Err(error), None),
        };
        Staged { scheduler, tried, commit, claimed, deadline }
    }
}

impl Staged<'_> {
    /// What will hold if its first try commits. Nobody may be told of it.
    pub fn expected(&self) -> Option<&Dispatched> {
        self.tried.as_ref().ok().map(|(outcome, _)| outcome)
    }

    /// Waits for the first try, and says whether it has committed. It may be dropped and called again.
    pub async fn settle(&mut self) -> bool {
        if let Some(commit) = &mut self.commit
            && let Err(error) = commit.await
        {
            self.tried = Err(error.into());
        }
        self.commit = None;
        self.tried.is_ok()
    }

    /// As [`Scheduler::dispatch`] of the `batch` that was staged. If the first try has failed, the batches after it should
    /// have settled by now, since the next tries would conflict with them.
    pub async fn finish(mut self, batch: &Batch, now: Now) -> Result<Dispatched> {
        self.settle().await;
        match self.tried {
            Ok((outcome, notifications)) => {
                self.scheduler.announce(&notifications);
                Ok(outcome)
            }
            Err(error) if error.store_error().is_some_and(|error| !error.is_retryable()) => Err(error),
            Err(error) => {
                let again = Box::pin(self.scheduler.dispatch_again(batch, &self.claimed, now));
                let late = |_| Err(Error::from(timed_out(error.store_error().cloned())));
                timeout_at(self.deadline, again).await.unwrap_or_else(late)
            }
        }
    }
}
