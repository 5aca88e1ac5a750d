//! The counters that loops sleep on, and the two indexes of timers that they wake for.

use std::time::Duration;

use porpoise_schema::SessionId;
use porpoise_schema::keys::{self, Key};

use super::db::Db;
use crate::error::{Result, damaged};
use crate::time::{Now, between};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// A commit has left tasks in the queue.
    Ready,
    Timer(TimerIndex),
    /// A worker has attached to any gateway or been drained or resumed, or a gateway has greeted a new one.
    Worker,
    /// The session's attempts are cancelled, or it has moved or ended.
    Session(SessionId),
    /// An alert has joined an outbox, or a channel has changed.
    Alert,
}

#[derive(Clone, Copy, Debug)]
pub enum TimerIndex {
    /// The scheduler's jobs, on the steady clock.
    Jobs,
    /// On the wall clock.
    Schedules,
}

/// A signal as it stood when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    key: Key,
    value: Option<Vec<u8>>,
}

impl Reading {
    /// Whether nothing has moved the signal yet.
    pub fn is_initial(&self) -> bool {
        self.value.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Timer {
    pub(crate) key: Key,
    pub due_in: Duration,
}

pub struct Signals {
    pub(crate) db: Db,
}

impl Signals {
    /// Read it before the work that it announces, so that a change during that ends the next wait.
    pub async fn read(&self, signal: Signal) -> Result<Reading> {
        let key = match signal {
            Signal::Ready => keys::ready_signal(),
            Signal::Timer(TimerIndex::Jobs) => keys::timer_signal(),
            Signal::Timer(TimerIndex::Schedules) => keys::schedule_signal(),
            Signal::Alert => keys::alert_signal(),
            Signal::Worker => keys::worker_signal(),
            Signal::Session(session) => keys::session_signal(session),
        };
        Ok(Reading { value: self.db.get(&key).await?, key })
    }

    /// Returns once the signal has moved, or after `poll` at the latest, since a watch can be lost.
    pub async fn changed(&self, since: &Reading, poll: Duration) {
        self.db.watch(&since.key, since.value.as_deref(), poll).await;
    }

    pub async fn first_timer(&self, index: TimerIndex, now: Now) -> Result<Option<Timer>> {
        let (range, now) = match index {
            TimerIndex::Jobs => (keys::timers(), now.steady),
            TimerIndex::Schedules => (keys::schedule_timers(), now.wall),
        };
        let Some((key, _)) = self.db.first(&range).await? else { return Ok(None) };
        let due =
            keys::parse_timer(&key).map(|it| it.0).or_else(|| Some(keys::parse_schedule_timer(&key)?.0));
        Ok(Some(Timer { due_in: between(now, due.ok_or_else(|| damaged("a timer's key"))?), key }))
    }

    /// Whether no gateway has fired it yet.
    pub async fn is_set(&self, timer: &Timer) -> Result<bool> {
        Ok(self.db.get(&timer.key).await?.is_some())
    }
}
