//! Who holds how much of the budget, and who is evicted when it is spent. Time is an argument.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use porpoise_schema::Digest;
use tokio::time::Instant;

/// How long a client may keep the gateway waiting for more of a request, or for the next. It is longer than the
/// 60 s that load balancers and clients commonly keep an idle connection, so that they close it first.
const SEND_TIMEOUT: Duration = Duration::from_secs(120);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// An entry that has kept the gateway waiting for this long is among the first to be evicted.
const STALLED_AFTER: Duration = Duration::from_secs(1);

pub(crate) type Id = u64;
/// The hash of a token, or of a webhook's name. All who have not authenticated yet are one owner.
pub(super) type Owner = Option<Digest>;
const ANONYMOUS: Owner = None;

/// A demand for more memory.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub bytes: usize,
    /// It fits if the total is then no more than this.
    pub limit: usize,
    /// Entries that have not stalled may be evicted for it too.
    pub is_urgent: bool,
}

pub(crate) enum Change {
    /// It gives an owner to a request, and so to its connection.
    Authenticated(Digest),
    /// Whether the gateway waits for more of a request's body.
    Receiving(bool),
    /// More of a response is in memory, and waits for the client.
    Unsent(usize),
    Sent(usize),
    Released(usize),
}

/// A connection or a request. `C` is the means to abort it.
struct Entry<C> {
    /// `None` if it is a connection itself.
    connection: Option<Id>,
    owner: Owner,
    bytes: usize,
    requests: usize,
    unsent: usize,
    is_receiving: bool,
    /// Its bytes then count as free, although it is still here.
    is_evicted: bool,
    /// When it last made progress.
    since: Instant,
    abort: C,
}

impl<C> Entry<C> {
    /// `None` unless the gateway is waiting for the client. All of an anonymous request counts as that.
    fn timeout(&self) -> Option<Duration> {
        match self.connection {
            _ if self.is_evicted => Some(STALLED_AFTER),
            None => (self.requests == 0).then_some(SEND_TIMEOUT),
            Some(_) if self.owner == ANONYMOUS => Some(SEND_TIMEOUT),
            Some(_) if self.unsent > 0 => Some(READ_TIMEOUT),
            Some(_) => self.is_receiving.then_some(SEND_TIMEOUT),
        }
    }

    /// An anonymous request gets no credit for it, or a trickle would keep its memory.
    fn record_progress(&mut self, now: Instant) {
        if !self.is_evicted && (self.owner != ANONYMOUS || self.connection.is_none()) {
            self.since = now;
        }
    }
}

/// What one owner holds, oldest first.
#[derive(Default)]
struct Usage {
    bytes: usize,
    waiting: BTreeSet<(Instant, Id)>,
    busy: BTreeSet<(Instant, Id)>,
}

impl Usage {
    fn set_for<C>(&mut self, entry: &Entry<C>) -> &mut BTreeSet<(Instant, Id)> {
        if entry.timeout().is_some() { &mut self.waiting } else { &mut self.busy }
    }

    fn stalled(&self, now: Instant) -> Option<Id> {
        self.waiting.first().filter(|(since, _)| now - *since >= STALLED_AFTER).map(|&(_, id)| id)
    }

    /// Of those that are busy, the newest loses least.
    fn any(&self) -> Option<Id> {
        self.waiting.first().or(self.busy.last()).map(|&(_, id)| id)
    }
}

#[derive(Default)]
struct Totals {
    bytes: usize,
    by_owner: BTreeMap<Owner, Usage>,
}

impl Totals {
    fn add<C>(&mut self, id: Id, entry: &Entry<C>) {
        if !entry.is_evicted {
            let usage = self.by_owner.entry(entry.owner).or_default();
            usage.set_for(entry).insert((entry.since, id));
            (usage.bytes, self.bytes) = (usage.bytes + entry.bytes, self.bytes + entry.bytes);
        }
    }

    fn remove<C>(&mut self, id: Id, entry: &Entry<C>) {
        if let Some(usage) = self.by_owner.get_mut(&entry.owner).filter(|_| !entry.is_evicted) {
            usage.set_for(entry).remove(&(entry.since, id));
            (usage.bytes, self.bytes) = (usage.bytes - entry.bytes, self.bytes - entry.bytes);
        }
    }
}

pub(super) struct Accounting<C> {
    capacity: usize,
    last: Id,
    entries: HashMap<Id, Entry<C>>,
    totals: Totals,
    /// Those that the caller is still to abort.
    pub to_abort: Vec<C>,
}

impl<C: Clone> Accounting<C> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, last: 0, entries: HashMap::new(), totals: Totals::default(), to_abort: Vec::new() }
    }

    /// Adds an anonymous connection, or a request on `connection`. It is never refused.
    pub fn open(&mut self, connection: Option<Id>, bytes: usize, abort: C, now: Instant) -> Id {
        self.force_free(ANONYMOUS, bytes, now);
        let entry = Entry {
            connection,
            owner: ANONYMOUS,
            bytes,
            requests: 0,
            unsent: 0,
            is_receiving: false,
            is_evicted: false,
            since: now,
            abort,
        };
        self.last += 1;
        self.totals.add(self.last, &entry);
        self.entries.insert(self.last, entry);
        self.count_request(connection, 1, now);
        self.last
    }

    pub fn close(&mut self, id: Id, now: Instant) {
        if let Some(entry) = self.entries.remove(&id) {
            self.totals.remove(id, &entry);
            self.count_request(entry.connection, -1, now);
        }
    }

    /// False, with nothing taken, if not enough can be freed.
    pub fn take(&mut self, id: Id, demand: Demand, now: Instant) -> bool {
        let Some(entry) = self.entries.get(&id).filter(|entry| !entry.is_evicted) else { return false };
        let fits = self.free_up(entry.owner, demand, now);
        if fits {
            self.update(id, |entry| entry.bytes += demand.bytes);
        }
        fits
    }

    /// For bytes that are in memory already.
    pub fn force(&mut self, id: Id, bytes: usize, now: Instant) {
        let Some(&Entry { owner, .. }) = self.entries.get(&id) else { return };
        self.force_free(owner, bytes, now);
        self.update(id, |entry| entry.bytes += bytes);
    }

    pub fn change(&mut self, id: Id, change: Change, now: Instant) {
        let Some(&Entry { connection, owner, .. }) = self.entries.get(&id) else { return };
        match (&change, connection) {
            (&Change::Authenticated(owner), Some(connection))
                if self.entries.get(&connection).is_some_and(|it| it.owner != Some(owner)) =>
            {
                self.update(connection, |connection| connection.owner = Some(owner));
            }
            (&Change::Unsent(bytes), _) => self.force_free(owner, bytes, now),
            _ => {}
        }
        self.update(id, |entry| {
            let has_progressed = match change {
                Change::Unsent(_) | Change::Receiving(_) => entry.unsent == 0,
                Change::Authenticated(_) | Change::Sent(_) => true,
                Change::Released(_) => false,
            };
            match change {
                Change::Authenticated(owner) => entry.owner = Some(owner),
                Change::Receiving(is) => entry.is_receiving = is,
                Change::Unsent(bytes) => {
                    (entry.unsent, entry.bytes) = (entry.unsent + bytes, entry.bytes + bytes)
                }
                Change::Sent(bytes) => {
                    (entry.unsent, entry.bytes) = (entry.unsent - bytes, entry.bytes - bytes)
                }
                Change::Released(bytes) => entry.bytes -= bytes,
            }
            if has_progressed {
                entry.record_progress(now);
            }
        });
    }

    /// Evicts all that have timed out, and again those that an abort has not ended.
    pub fn sweep(&mut self, now: Instant) {
        let is_overdue = |entry: &Entry<C>| entry.timeout().is_some_and(|it| now - entry.since >= it);
        for id in Vec::from_iter(self.entries.iter().filter(|(_, it)| is_overdue(it)).map(|(&id, _)| id)) {
            self.evict(id, now);
        }
        self.totals.by_owner.retain(|_, usage| usage.any().is_some());
    }

    fn update(&mut self, id: Id, change: impl FnOnce(&mut Entry<C>)) {
        if let Some(entry) = self.entries.get_mut(&id) {
            self.totals.remove(id, entry);
            change(entry);
            self.totals.add(id, entry);
        }
    }

    fn count_request(&mut self, connection: Option<Id>, more: isize, now: Instant) {
        if let Some(connection) = connection {
            self.update(connection, |connection| {
                connection.requests = connection.requests.saturating_add_signed(more);
                if connection.requests == 0 {
                    connection.record_progress(now);
                }
            });
        }
    }

    fn evict(&mut self, id: Id, now: Instant) {
        self.update(id, |entry| (entry.is_evicted, entry.since) = (true, now));
        self.to_abort.extend(self.entries.get(&id).map(|entry| entry.abort.clone()));
    }

    /// Frees memory for what cannot be refused.
    fn force_free(&mut self, owner: Owner, bytes: usize, now: Instant) {
        self.free_up(owner, Demand { bytes, limit: self.capacity, is_urgent: true }, now);
    }

    fn free_up(&mut self, owner: Owner, demand: Demand, now: Instant) -> bool {
        while self.totals.bytes + demand.bytes > demand.limit {
            let Some(id) = self.next_to_evict(owner, demand, now) else { return false };
            self.evict(id, now);
        }
        true
    }

    /// Stalled anonymous entries go first, then the owner that holds most, so that none can keep out another.
    fn next_to_evict(&self, owner: Owner, demand: Demand, now: Instant) -> Option<Id> {
        let owners = &self.totals.by_owner;
        let (&largest, most) = owners.iter().max_by_key(|(_, usage)| usage.bytes)?;
        if let Some(id) = owners.get(&ANONYMOUS).and_then(|usage| usage.stalled(now)).or(most.stalled(now)) {
            return Some(id);
        }
        let must_fit = demand.is_urgent && demand.limit == self.capacity;
        if most.bytes > self.capacity / 4 {
            let yields = must_fit || demand.is_urgent && owner != ANONYMOUS && owner != largest;
            return most.any().filter(|_| yields);
        }
        let stalled = owners.values().filter_map(|usage| Some((usage.bytes, usage.stalled(now)?))).max();
        stalled.map(|(_, id)| id).or(most.any().filter(|_| must_fit))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    const CAPACITY: usize = 1000;

    struct Rig {
        accounting: Accounting<&'static str>,
        now: Instant,
    }

    impl Rig {
        fn new() -> Self {
            Self { accounting: Accounting::new(CAPACITY), now: Instant::now() }
        }

        /// A request on a connection of its own. Token 0 is none.
        fn request(&mut self, name: &'static str, token: u8, bytes: usize) -> Id {
            self.now += Duration::from_millis(1);
            let connection = self.accounting.open(None, 0, "a connection", self.now);
            let id = self.accounting.open(Some(connection), bytes, name, self.now);
            if token != 0 {
                self.change(id, Change::Authenticated(Digest([token; 32])));
            }
            id
        }

        fn change(&mut self, id: Id, change: Change) {
            self.accounting.change(id, change, self.now);
        }

        /// Whether a large demand is met, and who is evicted for it.
        fn take(&mut self, id: Id, bytes: usize) -> (bool, Vec<&'static str>) {
            let demand = Demand { bytes, limit: 800, is_urgent: true };
            (self.accounting.take(id, demand, self.now), std::mem::take(&mut self.accounting.to_abort))
        }

        fn after(&mut self, seconds: u64) -> Vec<&'static str> {
            self.now += Duration::from_secs(seconds);
            self.accounting.sweep(self.now);
            std::mem::take(&mut self.accounting.to_abort)
        }
    }

    #[test]
    fn a_reader_that_has_stalled_is_evicted_and_one_that_reads_is_not() {
        let mut rig = Rig::new();
        let readers = ["reading", "stalled"].map(|name| rig.request(name, 1, 0));
        readers.into_iter().for_each(|id| rig.change(id, Change::Unsent(400)));
        let new = rig.request("new", 1, 0);
        assert_eq!(rig.take(new, 300), (false, vec![]));
        rig.after(1);
        rig.change(readers[0], Change::Sent(1));
        assert_eq!(rig.take(new, 300), (true, vec!["stalled"]));
        assert_eq!(rig.take(new, 300), (false, vec![]));
    }

    #[test]
    fn a_token_that_spends_the_budget_is_evicted_for_another_but_not_for_an_anonymous_body() {
        let mut rig = Rig::new();
        let _ = ["old", "newest"].map(|name| rig.request(name, 1, 400));
        let (anonymous, other) = (rig.request("anonymous", 0, 0), rig.request("other", 2, 0));
        assert_eq!(rig.take(anonymous, 100), (false, vec![]));
        assert_eq!(rig.take(other, 100), (true, vec!["newest"]));
    }

    #[test]
    fn anonymous_requests_are_evicted_oldest_first_however_they_trickle_and_leave_a_token_alone() {
        let mut rig = Rig::new();
        rig.request("worker", 1, 100);
        let [first, _, _] = ["first", "second", "third"].map(|name| rig.request(name, 0, 300));
        rig.change(first, Change::Receiving(true));
        let signed = rig.request("signed", 0, 10);
        assert_eq!(rig.take(signed, 300), (false, vec!["first"]), "it is let in at once");
        rig.after(1);
        assert_eq!(rig.take(signed, 300), (true, vec!["second"]));
    }

    #[test]
    fn each_kind_of_wait_for_a_client_ends_at_its_limit_and_a_wait_for_the_gateway_does_not() {
        let kinds =
            [(1, Some(Change::Unsent(1)), 60), (1, Some(Change::Receiving(true)), 120), (0, None, 120)];
        for (token, change, seconds) in kinds {
            let mut rig = Rig::new();
            rig.request("busy", 1, 1);
            let id = rig.request("waiting", token, 1);
            change.into_iter().for_each(|change| rig.change(id, change));
            assert_eq!([rig.after(seconds - 1), rig.after(1)], [vec![], vec!["waiting"]]);
            assert_eq!(rig.after(1), ["waiting"], "it is still there");
            rig.accounting.close(id, rig.now);
            assert_eq!([rig.after(119), rig.after(1)], [vec![], vec!["a connection"]]);
        }
    }

    #[test]
    fn the_budget_is_never_exceeded_and_all_of_it_comes_back() {
        let (mut rig, mut open) = (Rig::new(), Vec::new());
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..5000 {
            open.push(rig.request("any", random.random_range(0..8), random.random_range(1..50)));
            let id = open[random.random_range(0..open.len())];
            match random.random_range(0..4) {
                0 => _ = rig.take(id, random.random_range(0..300)),
                1 => rig.change(id, Change::Receiving(random.random())),
                2 => rig.now += Duration::from_millis(300),
                _ => rig.accounting.close(id, rig.now),
            }
            let held = rig.accounting.entries.values().filter(|it| !it.is_evicted).map(|it| it.bytes);
            assert!(
                rig.accounting.totals.bytes <= CAPACITY && rig.accounting.totals.bytes == held.sum::<usize>()
            );
        }
        (1..=rig.accounting.last).for_each(|id| rig.accounting.close(id, rig.now));
        rig.after(1);
        assert!(rig.accounting.totals.bytes == 0 && rig.accounting.totals.by_owner.is_empty());
    }
}
