//! Hands out hosts, and retires those that are idle, old, large or too many.

use std::collections::{BTreeMap, VecDeque};
use std::{mem, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};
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
/// How often a call that waits asks whether to start a host, if nothing else has happened.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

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
    waiting: VecDeque<oneshot::Sender<Grant>>,
    /// The one that its hosts run in, which must not be removed under them.
    environment: Option<Arc<Environment>>,
}

struct Idle {
    since: Duration,
    supervisor: Supervisor,
    host: Host,
}

#[derive(Clone, Copy)]
struct Host {
    began: Duration,
    is_ready: bool,
    first_bytes: Option<u64>,
    bytes: u64,
}

/// Without a supervisor, it is leave to start the host.
type Grant = (Host, Option<Supervisor>);

/// One call's use of a host. Dropping it says that the host has gone.
pub(crate) struct Turn<'a> {
    pool: &'a Pool,
    key: Key,
    host: Option<Host>,
    is_slow: bool,
    /// While the call waits.
    granted: Option<oneshot::Receiver<Grant>>,
}

impl Pool {
    pub fn new(config: &Config) -> Self {
        Self {
            cores: thread::available_parallelism().map_or(1, usize::from),
            most_idle: LEAST_IDLE.max(config.slots as usize),
            warm_for: config.warm_for,
            most_bytes: config.warm_memory,
            state: Mutex::default(),
            retiring: TaskTracker::new(),
        }
    }

    /// Waits for a supervisor that has a host for `key`, or for leave to start one. Safe to cancel.
    pub async fn turn(
        &self,
        key: Key,
        environment: Option<Arc<Environment>>,
    ) -> (Turn<'_>, Option<Supervisor>) {
        let (grant, granted) = oneshot::channel();
        self.change(&key, |group, now| {
            if group.waiting.is_empty() {
                group.growth.handle_first_waiter(now);
            }
            group.waiting.push_back(grant);
            group.environment = environment;
        });
        let mut turn = Turn { pool: self, key, host: None, is_slow: false, granted: Some(granted) };
        let granted = turn.granted.as_mut().expect("it was just set");
        let (host, supervisor) = loop {
            match timeout(LOOK_AGAIN, &mut *granted).await {
                Ok(grant) => break grant.expect("a group stays while calls wait in it"),
                Err(_) => self.change(&turn.key, |_, _| {}),
            }
        };
        (turn.host, turn.granted) = (Some(host), None);
        (turn, supervisor)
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
        while let Some(waiter) = self.waiting.pop_front() {
            let grant = if waiter.is_closed() {
                continue;
            } else if let Some(Idle { since, supervisor, host }) = self.idle.pop() {
                // One that has just reported needs no look.
                let alive = if since == now { Some(supervisor) } else { supervisor.if_alive() };
                if alive.is_none() {
                    freed += host.bytes;
                    self.growth.handle_gone(None);
                    self.waiting.push_front(waiter);
                    continue;
                }
                (host, alive)
            } else if self.growth.poll_start(now, cores) {
                (Host { began: now, is_ready: false, first_bytes: None, bytes: 0 }, None)
            } else {
                self.waiting.push_front(waiter);
                break;
            };
            if let Err(grant) = waiter.send(grant) {
                self.take_back(grant, now);
            }
        }
        freed
    }

    fn take_back(&mut self, (host, supervisor): Grant, now: Duration) {
        match supervisor {
            Some(supervisor) => self.idle.push(Idle { since: now, supervisor, host }),
            None => self.growth.handle_gone(Some(host.began)),
        }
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
        if !mem::replace(&mut self.is_slow, true) {
            self.pool.change(&self.key, |group, _| group.growth.handle_slow());
        }
    }

    /// Takes back a supervisor whose host has this many bytes resident, and whose spool is empty.
    pub fn keep(mut self, supervisor: Supervisor, bytes: u64) {
        let (pool, host) = (self.pool, self.host.as_mut().expect("a turn that is handed out has a host"));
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
        let host = *host;
        self.host = None;
        pool.change(&self.key, |group, now| {
            group.growth.handle_call_ended(self.is_slow);
            group.take_back((host, Some(supervisor)), now);
        });
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(mut granted) = self.granted.take() {
            granted.close();
            if let Ok(grant) = granted.try_recv() {
                self.pool.change(&self.key, |group, now| group.take_back(grant, now));
            }
        }
        if let Some(host) = self.host {
            self.pool.state.lock().bytes -= host.bytes;
            self.pool.change(&self.key, |group, _| {
                group.growth.handle_call_ended(self.is_slow);
                group.growth.handle_gone((!host.is_ready).then_some(host.began))
            });
        }
    }
}
