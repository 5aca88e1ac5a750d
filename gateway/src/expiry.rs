//! Ending the sessions of workers that have stopped renewing their leases.
//!
//! No clock is compared with another: a session ends when its count of renewals has stood still for
//! a lease on this gateway's monotonic clock.

use std::{collections::BTreeMap, time::Duration};

use porpoise_engine::{Ending, Error};
use porpoise_schema::{SessionId, record::Worker};
use tokio::time::{Instant, sleep};

use crate::{Node, node::Trouble};

const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) async fn run(node: &Node) {
    let mut trouble = Trouble::new("watch workers' leases");
    let mut observer = Observer::default();
    loop {
        match trouble.note(pass(node, &mut observer).await).await {
            Some(interval) => sleep(interval).await,
            // Workers could not renew either, so each gets a whole lease again.
            None => observer = Observer::default(),
        }
    }
}

async fn pass(node: &Node, observer: &mut Observer) -> Result<Duration, Error> {
    let sessions = node.engine.sessions().await?;
    for (session, worker) in observer.observe(&sessions, Instant::now()) {
        if node.engine.end_session(*session, Ending::Silent { beats: worker.beats }, node.clock.now()).await?
        {
            tracing::warn!(worker = ?worker.name, %session, "a worker is lost; its tasks are released");
        }
    }
    let shortest = sessions.iter().map(|(_, worker)| lease(worker) / 10).min();
    Ok(shortest.unwrap_or(LONGEST_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
}

fn lease(worker: &Worker) -> Duration {
    Duration::from_millis(worker.lease_ms)
}

#[derive(Default)]
struct Observer {
    /// Each session's count, and when it was first seen at that.
    seen: BTreeMap<SessionId, (u64, Instant)>,
    last_look: Option<Instant>,
}

impl Observer {
    /// The sessions to end, given all of them as they were read just before `now`.
    fn observe<'a>(
        &mut self,
        sessions: &'a [(SessionId, Worker)],
        now: Instant,
    ) -> Vec<&'a (SessionId, Worker)> {
        let gap = self.last_look.replace(now).map_or(Duration::ZERO, |last| now - last);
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

    /// Whether a session with a lease of 10 s is ended at each look, given as (second, renewals).
    fn ended_at(looks: &[(u64, u64)]) -> Vec<bool> {
        let (start, mut observer) = (Instant::now(), Observer::default());
        let look = |&(second, beats): &(u64, u64)| {
            let sessions = [(SessionId([1; 16]), Worker { lease_ms: 10_000, beats, ..Worker::default() })];
            !observer.observe(&sessions, start + Duration::from_secs(second)).is_empty()
        };
        looks.iter().map(look).collect()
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
    fn the_wait_starts_again_after_a_stall() {
        assert_eq!(ended_at(&[(0, 1), (100, 1), (105, 1), (110, 1)]), [false, false, false, true]);
    }
}
