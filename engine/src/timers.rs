//! Firing timers: delays, run timeouts, and the pages of work too large for one transaction.

use std::time::Duration;

use futures::FutureExt;
use porpoise_schema::{keys, record::Job};
use porpoise_store::{Direction, KeyRange};
use prost::Message;

use crate::{Engine, Error, Now, error::damaged, now::between, step::Step};

const PAGE: usize = 128;

impl Engine {
    /// The key of the timer that is due first, and how long it is until then.
    pub async fn first_timer(&self, now: Now) -> Result<Option<(Vec<u8>, Duration)>, Error> {
        self.first_due(keys::timers(), now.steady, |key| {
            Ok(keys::parse_timer(key).ok_or_else(|| damaged("a timer's key"))?.0)
        })
        .await
    }

    /// The first key of an index by time, and how long after `now` it is due.
    pub(crate) async fn first_due(
        &self,
        index: KeyRange,
        now: i64,
        due: fn(&[u8]) -> Result<i64, Error>,
    ) -> Result<Option<(Vec<u8>, Duration)>, Error> {
        let index = &index;
        let first = self
            .store
            .transact(|tx| async move { tx.snapshot_range(index.clone(), 1, Direction::Forward).await });
        let Some((key, _)) = first.await?.pop() else { return Ok(None) };
        let wait = between(now, due(&key)?);
        Ok(Some((key, wait)))
    }

    /// Does a page of the timers that are due. Returns how long it is until the next, if there is
    /// one; whoever sets a timer moves [`keys::timer_signal`].
    pub async fn fire_timers(&self, now: Now) -> Result<Option<Duration>, Error> {
        self.step(now, &(), |step, ()| fire(step, now).boxed()).await
    }
}

async fn fire(step: &mut Step<'_>, now: Now) -> Result<Option<Duration>, Error> {
    let timers = step.tx.snapshot_range(keys::timers(), PAGE, Direction::Forward).await?;
    let mut next = None;
    for (key, value) in timers {
        let (due, run) = keys::parse_timer(&key).ok_or_else(|| damaged("a timer's key"))?;
        next.get_or_insert(between(now.steady, due));
        if due > now.steady {
            break;
        }
        step.tx.conflict_on(key.clone());
        step.tx.clear(key);
        // A job of no known kind sets its run aside, where it can be seen.
        step.push(run, Job::decode(&*value).unwrap_or(Job { kind: -1, ..Job::default() }));
    }
    Ok(next)
}
