//! When calls that wait for a host are to start another.
//!
//! A few hosts keep the cores busy with quick calls, and more would only add memory and imports. A host whose call
//! is slow does not count among those few, so each slow call comes to have its own.

use std::time::Duration;

/// So many hosts for each core keep it busy while calls travel to and from the worker.
const HOSTS_PER_CORE: usize = 2;
/// Calls wait for at most this for a quick call's host, however long a new one takes to start.
const LONGEST_PATIENCE: Duration = Duration::from_millis(250);
/// A start that takes longer is probably not using a core, and no longer holds others back.
const LONGEST_START: Duration = Duration::from_secs(1);

/// For the hosts of one key. Times are on the monotonic clock.
#[derive(Default)]
pub(super) struct Growth {
    /// Idle, in a call or starting.
    hosts: usize,
    /// Those in a slow call.
    slow: usize,
    /// When each began that is not ready yet.
    starting: Vec<Duration>,
    /// How long the latest took.
    start_time: Option<Duration>,
    /// Since when there have always been calls that wait.
    waited_since: Duration,
}

impl Growth {
    pub fn is_empty(&self) -> bool {
        self.hosts == 0
    }

    /// The hosts that are ready, and in no slow call.
    pub fn quick(&self) -> usize {
        self.hosts - self.slow - self.starting.len()
    }

    /// A call has begun to wait, and no other does.
    pub fn handle_first_waiter(&mut self, now: Duration) {
        self.waited_since = now;
    }

    pub fn handle_slow(&mut self) {
        self.slow += 1;
    }

    pub fn handle_call_ended(&mut self, was_slow: bool) {
        self.slow -= usize::from(was_slow);
    }

    pub fn handle_ready(&mut self, began: Duration, now: Duration) {
        self.forget_start(began);
        if self.start_time.replace(now - began).is_none() {
            self.waited_since = now;
        }
    }

    /// `began` is given for one that never became ready.
    pub fn handle_gone(&mut self, began: Option<Duration>) {
        self.hosts -= 1;
        began.into_iter().for_each(|began| self.forget_start(began));
    }

    /// Whether a waiting call is to start a host now. If so it is counted, as having begun `now`.
    pub fn poll_start(&mut self, now: Duration, cores: usize) -> bool {
        let is_due = self.needs_more(now, cores);
        if is_due {
            self.hosts += 1;
            self.starting.push(now);
        }
        is_due
    }

    fn needs_more(&self, now: Duration, cores: usize) -> bool {
        let quick = self.quick();
        let starting = self.starting.iter().filter(|&&began| now - began < LONGEST_START).count();
        if quick == 0 {
            // The first host shows whether its calls are quick.
            return starting < if self.start_time.is_some() { cores } else { 1 };
        }
        // A burst may be over before a new host would be ready.
        let patience = self.start_time.unwrap_or_default().min(LONGEST_PATIENCE);
        now - self.waited_since >= patience && starting < cores && quick + starting < HOSTS_PER_CORE * cores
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

    /// The hosts after `for_ms`, on two cores, with calls always waiting.
    fn hosts(start_ms: u64, calls_are_slow: bool, for_ms: u64) -> usize {
        let (mut growth, mut starting) = (Growth::default(), Vec::new());
        for now in (0..for_ms).map(Duration::from_millis) {
            for began in starting.extract_if(.., |began| now - *began >= Duration::from_millis(start_ms)) {
                growth.handle_ready(began, now);
                if calls_are_slow {
                    growth.handle_slow();
                }
            }
            while growth.poll_start(now, 2) {
                starting.push(now);
            }
        }
        growth.hosts
    }

    #[test]
    fn quick_calls_share_a_few_hosts_however_slow_their_import() {
        assert_eq!([hosts(15, false, 10_000), hosts(600, false, 10_000)], [4, 4]);
    }

    #[test]
    fn the_first_host_has_a_chance_to_do_all_the_work() {
        assert_eq!([hosts(600, false, 850), hosts(600, false, 851)], [1, 3]);
    }

    #[test]
    fn slow_calls_get_hosts_as_fast_as_the_cores_start_them() {
        assert_eq!(hosts(20, true, 201), 1 + 2 * 10);
    }

    #[test]
    fn an_import_that_hangs_holds_the_next_back_for_a_second() {
        assert_eq!([hosts(60_000, true, 1000), hosts(60_000, true, 1001)], [1, 2]);
    }
}
