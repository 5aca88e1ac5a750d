//! Watching workers' sessions: ending those that have stopped renewing their leases, and learning
//! from the rest which gateways are claiming and which workers are drained.
//!
//! No clock is compared with another: a session ends when its count of renewals has stood still for
//! a lease on this gateway's monotonic clock.
//!
//! A gateway that has just started cannot tell the sessions of live gateways from those that a dead one has left, and
//! would race for their tasks until their next heartbeats. So each gateway greets one that it has not seen before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use porpoise_engine::{Error, SessionEnd, Signal};
use porpoise_schema::{SessionId, record::Worker};
use tokio::time::Instant;

use crate::{backoff::ErrorBackoff, context::Context, dispatcher::Message};

/// A little over two of the longest intervals between heartbeats.
const ALIVE_FOR: Duration = Duration::from_secs(12);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn run(cx: &Context) {
    let mut backoff = ErrorBackoff::new("watch workers' leases");
    let (mut tracker, mut drained) = (LeaseTracker::default(), BTreeSet::new());
    loop {
        if backoff.check(pass(cx, &mut tracker, &mut drained).await).await.is_none() {
            // Workers could not renew either, so each gets a whole lease again.
            tracker = LeaseTracker::default();
        }
    }
}

async fn pass(cx: &Context, tracker: &mut LeaseTracker, drained: &mut BTreeSet<u64>) -> Result<(), Error> {
    let seen = cx.engine.signals.read(Signal::Worker).await?;
    let sessions = cx.engine.sessions.all().await?;
    for (session, worker) in tracker.observe(&sessions, Instant::now()) {
        let why = SessionEnd::Silent { beats: worker.beats };
        if cx.engine.sessions.end(*session, why, cx.clock.now()).await? {
            tracing::warn!(worker = worker.name, %session, "a worker is lost; its tasks are released");
        }
    }
    follow_drains(cx, &sessions, drained).await?;
    cx.worker_scope.count_sessions(&sessions);
    let alive = Vec::from_iter(sessions.iter().filter(|(session, it)| tracker.is_alive(*session, it)));
    let (scheduler, earlier) = (&cx.engine.scheduler, cx.engine.scheduler.shards());
    let workers = alive.iter().map(|(_, worker)| worker.clone()).collect();
    scheduler.set_shards(cx.engine.sessions.shards(earlier.own(), workers).await?);
    if alive.iter().any(|(_, worker)| !earlier.knows(worker.shard))
        && let Some((session, worker)) = alive.iter().find(|(_, it)| it.shard == earlier.own())
    {
        cx.engine.sessions.greet(*session, worker.epoch).await?;
    }
    let shortest = sessions.iter().map(|(_, worker)| lease(worker) / 10).min();
    let interval = shortest.unwrap_or(LONGEST_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    // Until it learns of another gateway's new worker, this one would take that gateway's tasks.
    cx.engine.signals.changed(&seen, interval).await;
    Ok(())
}

/// `known` has the streams that the dispatcher takes to be drained.
async fn follow_drains(
    cx: &Context,
    sessions: &[(SessionId, Worker)],
    known: &mut BTreeSet<u64>,
) -> Result<(), Error> {
    let (own, now) = (cx.engine.scheduler.shards().own(), cx.clock.now());
    let drained = || sessions.iter().filter(|(_, worker)| worker.shard == own && worker.drain.is_some());
    let streams = BTreeSet::from_iter(drained().map(|(_, worker)| worker.epoch));
    if streams != *known {
        known.clone_from(&streams);
        cx.dispatcher.send(Message::Drained(streams));
    }
    for (session, worker) in drained() {
        if worker.drain.as_ref().and_then(|drain| drain.due).is_some_and(|due| due <= now.steady) {
            cx.engine.drains.stop_overdue(*session, now).await?;
        }
    }
    Ok(())
}

fn lease(worker: &Worker) -> Duration {
    Duration::from_millis(worker.lease_ms)
}

#[derive(Default)]
struct LeaseTracker {
    /// Each session's count, and when it was first seen at that.
    seen: BTreeMap<SessionId, (u64, Instant)>,
    /// When each was last seen to arrive or renew. A count that was there at the first read proves nothing.
    renewed: BTreeMap<SessionId, Instant>,
    greetings: BTreeMap<SessionId, u64>,
    last_read: Option<Instant>,
}

impl LeaseTracker {
    /// Whether its gateway is evidently claiming for it, as of the last read.
    fn is_alive(&self, session: SessionId, worker: &Worker) -> bool {
        let since = self.renewed.get(&session).zip(self.last_read).map(|(&renewed, read)| read - renewed);
        since.is_some_and(|since| since < ALIVE_FOR.min(lease(worker) / 2))
    }

    /// The shards of the gateways that have greeted since the last read.
    fn greeters(&mut self, sessions: &[(SessionId, Worker)]) -> BTreeSet<u32> {
        let counts = sessions.iter().map(|(session, worker)| (*session, worker.greetings)).collect();
        let earlier = std::mem::replace(&mut self.greetings, counts);
        let moved = sessions.iter().filter(|(id, it)| earlier.get(id).is_some_and(|&was| was < it.greetings));
        moved.map(|(_, worker)| worker.shard).collect()
    }

    /// The sessions to end, given all of them as they were read just before `now`.
    fn observe<'a>(
        &mut self,
        sessions: &'a [(SessionId, Worker)],
        now: Instant,
    ) -> Vec<&'a (SessionId, Worker)> {
        let greeters = self.greeters(sessions);
        let renewed = sessions.iter().filter_map(|(session, worker)| {
            let has_moved = self.last_read.is_some()
                && self.seen.get(session).is_none_or(|(beats, _)| *beats != worker.beats)
                || greeters.contains(&worker.shard) && !self.renewed.contains_key(session);
            Some((*session, if has_moved { now } else { *self.renewed.get(session)? }))
        });
        self.renewed = renewed.collect();
        let gap = self.last_read.replace(now).map_or(Duration::ZERO, |last| now - last);
        let earlier = std::mem::take(&mut self.seen);
        let overdue = sessions.iter().filter(|(session, worker)| {
            // A long gap is a store that stalled without an error, or this gateway frozen.
            let stalled = gap > lease(worker) / 2;
            let standing = earlier.get(session).filter(|(beats, _)| *beats == worker.beats && !stalled);
            let since = standing.map_or(now, |&(_, since)| since);
            self.seen.insert(*session, (worker.beats, since));
            worker.ended || now - since >= lease(worker)
        });
        overdue.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a session with a lease of 10 s is ended at each read, given as (second, renewals).
    fn ended_at(reads: &[(u64, u64)]) -> Vec<bool> {
        let (start, mut tracker) = (Instant::now(), LeaseTracker::default());
        let read = |&(second, beats): &(u64, u64)| {
            let sessions = [(SessionId([1; 16]), Worker { lease_ms: 10_000, beats, ..Worker::default() })];
            !tracker.observe(&sessions, start + Duration::from_secs(second)).is_empty()
        };
        reads.iter().map(read).collect()
    }

    #[test]
    fn a_session_ends_only_after_a_whole_lease_without_a_renewal() {
        assert_eq!(ended_at(&[(0, 1), (5, 1), (9, 1), (10, 1)]), [false, false, false, true]);
        assert_eq!(
            ended_at(&[(0, 1), (5, 2), (10, 2), (14, 2), (15, 2)]),
            [false, false, false, false, true]
        );
    }

    #[test]
    fn a_greeting_vouches_once_for_the_sessions_of_its_gateway_and_renews_none() {
        let (start, mut tracker) = (Instant::now(), LeaseTracker::default());
        let mut read = |second, greetings| {
            let sessions = [(1, 7, greetings), (2, 7, 0), (3, 8, 5)].map(|(id, shard, greetings)| {
                (SessionId([id; 16]), Worker { lease_ms: 10_000, shard, greetings, ..Worker::default() })
            });
            let ended = tracker.observe(&sessions, start + Duration::from_secs(second)).len();
            (sessions.map(|(session, worker)| tracker.is_alive(session, &worker)), ended)
        };
        assert_eq!(read(0, 1), ([false; 3], 0));
        assert_eq!(read(1, 2), ([true, true, false], 0));
        assert_eq!(read(6, 3), ([false; 3], 0));
        assert_eq!(read(10, 4), ([false; 3], 3));
    }

    #[test]
    fn the_wait_starts_again_after_a_stall() {
        assert_eq!(ended_at(&[(0, 1), (100, 1), (105, 1), (110, 1)]), [false, false, false, true]);
    }
}
