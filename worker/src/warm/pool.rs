//! Hands out hosts, and retires those that are idle, old, large or too many.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use porpoise_proto::Report;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::growth::Growth;
use crate::{clock, config::Config, environments::Environment, supervisor::Supervisor};

/// How long a host that is quick to start is kept without work.
const BRIEFLY: Duration = Duration::from_secs(5);
/// A host ends with its first call after this, so that nothing that it has loaded or leaked stays for ever.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// A host that has grown by more since its first call is taken to leak.
const MAX_GROWTH_BYTES: u64 = 512 << 20;
/// A worker with few slots still takes turns among several modules.
const LEAST_IDLE: usize = 8;
const MAX_BATCH: usize = 32;

/// What calls have in common that may share a host.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub identity: Arc<[u8]>,
    pub is_quick_to_start: bool,
}

pub(crate) struct Pool {
    cores: usize,
    most_idle: usize,
    warm_for: Duration,
    most_bytes: u64,
    state: Mutex<State>,
    calls: AtomicU64,
    retiring: TaskTracker,
}

#[derive(Default)]
struct State {
    groups: BTreeMap<Key, Group>,
    idle: usize,
    waiting: usize,
    /// Of all hosts, as each was after its last call.
    bytes: u64,
}

#[derive(Default)]
struct Group {
    growth: Growth,
    /// The longest idle first.
    idle: Vec<Idle>,
    waiting: VecDeque<Member>,
    /// The one that its hosts run in, which must not be removed under them.
    environment: Option<Arc<Environment>>,
}

struct Idle {
    since: Duration,
    supervisor: Supervisor,
    host: Host,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Host {
    began: Duration,
    is_ready: bool,
    /// Whether its last call was.
    was_slow: bool,
    first_bytes: Option<u64>,
    bytes: u64,
}

/// A call that waits.
pub(super) struct Member {
    pub id: u64,
    /// Encoded, if it may be made in a batch.
    pub call: Option<Vec<u8>>,
    pub grant: oneshot::Sender<Grant>,
}

impl Member {
    pub fn give(self, grant: Grant) {
        // A call stops listening only as the whole worker ends.
        let _ = self.grant.send(grant);
    }

    pub fn send_back(mut self) {
        let call = self.call.take();
        self.give(Grant::Again(call));
    }
}

pub(super) enum Grant {
    Start(Host),
    Warm(Host, Supervisor),
    /// The call is to carry out a batch of itself and the others.
    Batch {
        host: Host,
        supervisor: Supervisor,
        own: Vec<u8>,
        others: Vec<Member>,
    },
    Running(Host, Supervisor),
    /// A batch has ended before this call. It gets back its encoding, and is to wait again.
    Again(Option<Vec<u8>>),
    Ended(Report),
}

/// One call's use of a host. Dropping it says that the host has gone.
pub(crate) struct Turn<'a> {
    pool: &'a Pool,
    key: Key,
    host: Option<Host>,
    is_slow: bool,
}

impl Pool {
    pub fn new(config: &Config) -> Self {
        Self {
            cores: thread::available_parallelism().map_or(1, usize::from),
            most_idle: LEAST_IDLE.max(config.slots as usize),
            warm_for: config.warm_for,
            most_bytes: config.warm_memory,
            state: Mutex::default(),
            calls: AtomicU64::new(0),
            retiring: TaskTracker::new(),
        }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.calls.fetch_add(1, Ordering::Relaxed)
    }

    /// A call that has waited before gets its place back.
    pub(super) fn enqueue(&self, key: &Key, environment: Option<Arc<Environment>>, member: Member) {
        self.change(key, |group, now| {
            if group.waiting.is_empty() {
                group.growth.handle_first_waiter(now);
            }
            group.waiting.insert(group.waiting.partition_point(|it| it.id < member.id), member);
            group.environment = environment;
        });
    }

    /// Starts the hosts that are due. Says whether the call to `withdraw` was still in the queue.
    pub(super) fn look_again(&self, key: &Key, withdraw: Option<u64>) -> bool {
        let mut was_there = false;
        self.change(key, |group, _| {
            let position = withdraw.and_then(|id| group.waiting.iter().position(|member| member.id == id));
            was_there = position.and_then(|position| group.waiting.remove(position)).is_some();
        });
        was_there
    }

    pub(super) fn turn(&self, key: Key, host: Host) -> Turn<'_> {
        Turn { pool: self, key, host: Some(host), is_slow: false }
    }

    /// Whether a call might get a host at once.
    pub fn has_idle(&self) -> bool {
        let state = self.state.lock();
        state.idle > 0 && state.waiting == 0
    }

    /// The calls that wait for a host.
    pub fn waiting(&self) -> usize {
        self.state.lock().waiting
    }

    /// Retires the hosts that have long been idle, or all idle ones if the machine `is_short_of_memory`.
    pub fn maintain(&self, is_short_of_memory: bool) {
        let (mut state, now) = (self.state.lock(), clock::now());
        let is_due = |key: &Key, idle: &Idle| {
            is_short_of_memory
                || now - idle.since > if key.is_quick_to_start { BRIEFLY } else { self.warm_for }
        };
        while self.retire_oldest(&mut state, is_due) {}
    }

    /// Returns once the hosts that were idle have gone.
    pub async fn retire_all(&self) {
        self.maintain(true);
        self.retiring.close();
        self.retiring.wait().await;
    }

    /// Applies `change` to the key's group, and serves the calls that wait in it.
    fn change(&self, key: &Key, change: impl FnOnce(&mut Group, Duration)) {
        let (mut state, now) = (self.state.lock(), clock::now());
        let State { groups, idle, waiting, bytes } = &mut *state;
        let group = groups.entry(key.clone()).or_default();
        (*idle, *waiting) = (*idle - group.idle.len(), *waiting - group.waiting.len());
        change(group, now);
        *bytes -= group.serve(now, self.cores);
        (*idle, *waiting) = (*idle + group.idle.len(), *waiting + group.waiting.len());
        if group.growth.is_empty() {
            groups.remove(key);
        }
        while state.idle > self.most_idle && self.retire_oldest(&mut state, |_, _| true) {}
    }

    /// Counts a host's new size, and makes room for it among the idle ones. Says whether it then fits.
    fn resize(&self, from: u64, to: u64) -> bool {
        let mut state = self.state.lock();
        state.bytes = state.bytes - from + to;
        while to <= self.most_bytes
            && state.bytes > self.most_bytes
            && self.retire_oldest(&mut state, |_, _| true)
        {}
        state.bytes <= self.most_bytes
    }

    fn retire_oldest(&self, state: &mut State, is_due: impl Fn(&Key, &Idle) -> bool) -> bool {
        let due = state
            .groups
            .iter_mut()
            .filter(|(key, group)| group.idle.first().is_some_and(|it| is_due(key, it)));
        let Some((key, group)) = due.min_by_key(|(_, group)| group.idle[0].since) else { return false };
        let (Idle { supervisor, host, .. }, key) = (group.idle.remove(0), key.clone());
        group.growth.handle_gone(None);
        if group.growth.is_empty() {
            state.groups.remove(&key);
        }
        (state.idle, state.bytes) = (state.idle - 1, state.bytes - host.bytes);
        self.retiring.spawn(supervisor.retire());
        true
    }
}

impl Group {
    /// Gives the calls that wait the idle hosts, and then leave to start others. Returns the bytes of the hosts that
    /// it finds dead. Afterwards no call waits in a group that has no host.
    fn serve(&mut self, now: Duration, cores: usize) -> u64 {
        let mut freed = 0;
        while !self.waiting.is_empty() {
            let Some(Idle { since, supervisor, host }) = self.idle.pop() else {
                if !self.growth.poll_start(now, cores) {
                    break;
                }
                self.next().give(Grant::Start(Host { began: now, ..Host::default() }));
                continue;
            };
            // One that has just reported needs no look.
            match if since == now { Some(supervisor) } else { supervisor.if_alive() } {
                Some(supervisor) => self.hand_out(host, supervisor),
                None => {
                    freed += host.bytes;
                    self.growth.handle_gone(None);
                }
            }
        }
        freed
    }

    /// A host whose calls are quick gets its share of those that wait.
    fn hand_out(&mut self, host: Host, supervisor: Supervisor) {
        let share =
            if host.was_slow { 1 } else { self.waiting.len().div_ceil(self.growth.quick()).min(MAX_BATCH) };
        let count = self.waiting.iter().take(share).take_while(|member| member.call.is_some()).count();
        let mut first = self.next();
        let grant = match first.call.take().filter(|_| count > 1) {
            Some(own) => {
                Grant::Batch { host, supervisor, own, others: self.waiting.drain(..count - 1).collect() }
            }
            None => Grant::Warm(host, supervisor),
        };
        first.give(grant);
    }

    fn next(&mut self) -> Member {
        self.waiting.pop_front().expect("a call waits")
    }
}

impl Turn<'_> {
    pub fn handle_ready(&mut self) {
        // A supervisor replaces a host that cannot take the call.
        let Some(host) = self.host.as_mut() else { return };
        host.first_bytes = None;
        if !mem::replace(&mut host.is_ready, true) {
            self.pool.change(&self.key, |group, now| group.growth.handle_ready(host.began, now));
        }
    }

    pub fn handle_slow(&mut self) {
        // One that is starting is counted as that.
        if self.host.is_some_and(|host| host.is_ready) && !mem::replace(&mut self.is_slow, true) {
            self.pool.change(&self.key, |group, _| group.growth.handle_slow());
        }
    }

    /// Takes back a supervisor whose host has this many bytes resident, and whose spool is empty.
    pub fn keep(mut self, supervisor: Supervisor, bytes: u64) {
        let (pool, host) = (self.pool, self.host.as_mut().expect("a turn has a host until it ends"));
        let before = mem::replace(&mut host.bytes, bytes);
        let fits = pool.resize(before, bytes);
        let leaks = bytes > *host.first_bytes.get_or_insert(bytes) + MAX_GROWTH_BYTES;
        if leaks || !fits {
            let cause = if leaks { "it has grown by over 512 MiB" } else { "of the --warm-memory" };
            tracing::info!("a process of {} MiB is not kept for further calls, because {cause}", bytes >> 20);
        }
        if leaks || !fits || pool.warm_for.is_zero() || clock::now() - host.began > MAX_AGE {
            pool.retiring.spawn(supervisor.retire());
            return;
        }
        host.was_slow = self.is_slow;
        self.keep_unused(supervisor);
    }

    pub(super) fn keep_unused(mut self, supervisor: Supervisor) {
        let host = self.host.take().expect("a turn has a host until it ends");
        self.pool.change(&self.key, |group, now| {
            group.growth.handle_call_ended(self.is_slow);
            group.idle.push(Idle { since: now, supervisor, host });
        });
    }

    /// Gives up the host, for another call to make a turn of.
    pub(super) fn hand_over(mut self) -> Host {
        self.host.take().expect("a turn has a host until it ends")
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(host) = self.host {
            self.pool.state.lock().bytes -= host.bytes;
            self.pool.change(&self.key, |group, _| {
                group.growth.handle_call_ended(self.is_slow);
                group.growth.handle_gone((!host.is_ready).then_some(host.began))
            });
        }
    }
}
