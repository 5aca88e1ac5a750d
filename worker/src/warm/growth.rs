//! When calls that wait for a host are to start another.
//!
//! If the hosts get through calls quickly, the processors are the limit, and more hosts would only add memory and
//! imports. If they do not, their calls are waiting for something, and each needs a host of its own.

use std::time::Duration;

/// Hosts that end fewer calls a second than this, for each core, are not limited by the processors.
const QUICK_RATE: f64 = 1000.0;
/// So many hosts for each core keep it busy while calls travel to and from the worker.
const HOSTS_PER_CORE: usize = 2;
/// Calls are counted for a quarter of the time that a host takes to start, within these bounds.
pub(super) const SHORTEST_WINDOW: Duration = Duration::from_millis(20);
const LONGEST_WINDOW: Duration = Duration::from_millis(100);
/// A start that takes longer is probably not using a core, and no longer holds others back.
const LONGEST_START: Duration = Duration::from_secs(1);

/// For the hosts of one key. Times are on the monotonic clock.
#[derive(Default)]
pub(super) struct Growth {
    /// Idle, in a call or starting.
    hosts: usize,
    /// When each began that is not ready yet.
    starting: Vec<Duration>,
    /// How long the latest took.
    start_time: Option<Duration>,
    /// Since when calls have been counted, and how many have ended.
    since: Duration,
    ended: u32,
}

impl Growth {
    pub fn is_empty(&self) -> bool {
        self.hosts == 0
    }

    /// A call has begun to wait, and no other does.
    pub fn handle_first_waiter(&mut self, now: Duration) {
        self.count_from(now);
    }

    pub fn handle_call_ended(&mut self) {
        self.ended += 1;
    }

    pub fn handle_ready(&mut self, began: Duration, now: Duration) {
        self.forget_start(began);
        // The start has slowed the others, or there were none. Hosts that have all stood still need no second look.
        if self.start_time.replace(now - began).is_none() || self.ended > 0 {
            self.count_from(now);
        }
    }

    /// `began` is given for one that never became ready.
    pub fn handle_gone(&mut self, began: Option<Duration>) {
        self.hosts -= 1;
        began.into_iter().for_each(|began| self.forget_start(began));
    }

    /// Whether a waiting call is to start a host now. If so it is counted, as having begun `now`.
    pub fn poll_start(&mut self, now: Duration, cores: usize) -> bool {
        let is_due = self.hosts == 0 || self.needs_more(now, cores);
        if is_due {
            self.hosts += 1;
            self.starting.push(now);
        }
        is_due
    }

    fn needs_more(&mut self, now: Duration, cores: usize) -> bool {
        let starting = self.starting.iter().filter(|&&began| now - began < LONGEST_START).count();
        let window =
            self.start_time.map_or(LONGEST_START, |it| (it / 4).clamp(SHORTEST_WINDOW, LONGEST_WINDOW));
        let (counted_for, ended) = (now - self.since, self.ended);
        if starting >= cores || counted_for < window {
            return false;
        }
        if ended == 0 {
            return true;
        }
        self.count_from(now);
        let is_slow = f64::from(ended) < QUICK_RATE * cores as f64 * counted_for.as_secs_f64();
        starting == 0 && (is_slow || self.hosts < HOSTS_PER_CORE * cores)
    }

    fn count_from(&mut self, now: Duration) {
        (self.since, self.ended) = (now, 0);
    }

    fn forget_start(&mut self, began: Duration) {
        if let Some(position) = self.starting.iter().position(|&it| it == began) {
            self.starting.swap_remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts after `for_ms`, on two cores, with calls always waiting. Together they end `rate` calls a millisecond.
    fn hosts(start_ms: u64, rate: u32, for_ms: u64) -> usize {
        let (mut growth, mut starting) = (Growth::default(), Vec::new());
        for now in (0..for_ms).map(Duration::from_millis) {
            for began in starting.extract_if(.., |began| now - *began >= Duration::from_millis(start_ms)) {
                growth.handle_ready(began, now);
            }
            if growth.hosts > starting.len() {
                (0..rate).for_each(|_| growth.handle_call_ended());
            }
            while growth.poll_start(now, 2) {
                starting.push(now);
            }
        }
        growth.hosts
    }

    #[test]
    fn quick_calls_share_a_few_hosts_however_slow_their_import() {
        assert_eq!([hosts(15, 8, 10_000), hosts(600, 8, 10_000)], [4, 4]);
    }

    #[test]
    fn the_first_host_has_a_chance_to_do_all_the_work() {
        assert_eq!(hosts(600, 8, 690), 1);
    }

    #[test]
    fn calls_that_stand_still_get_hosts_as_fast_as_the_cores_start_them() {
        assert_eq!(hosts(20, 0, 240), 1 + 2 * 10);
    }

    #[test]
    fn calls_that_end_slowly_get_more_hosts() {
        assert!(hosts(20, 1, 1000) > 16);
    }

    #[test]
    fn an_import_that_hangs_holds_the_others_back_for_a_second() {
        assert_eq!([hosts(60_000, 0, 1000), hosts(60_000, 0, 1001)], [1, 3]);
    }
}
