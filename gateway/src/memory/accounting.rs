//! Who holds how much of a gateway's room, and who must give way. Time is an argument.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use porpoise_schema::Digest;
use tokio::time::Instant;

/// How long a client may keep the gateway waiting for more of a request, or for the next. It is longer than the
/// 60 s that load balancers and clients commonly keep an idle connection, so that they close it first.
const SENDER_PATIENCE: Duration = Duration::from_secs(120);
const READER_PATIENCE: Duration = Duration::from_secs(60);
/// A holder that has kept the gateway waiting for this long is among the first to give way.
const STALLED_AFTER: Duration = Duration::from_secs(1);

pub(crate) type Id = u64;
/// The hash of a token, or of a webhook's name. All who have proved nothing yet are one party.
pub(super) type Party = Option<Digest>;
const STRANGERS: Party = None;

/// A request for more room.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub bytes: usize,
    /// It fits if the whole room then holds no more than this.
    pub limit: usize,
    /// Holders that have not stalled may be cut off for it too.
    pub is_urgent: bool,
}

pub(crate) enum Change {
    /// A request has proved whose it is, and so whose its connection is.
    Known(Digest),
    /// Whether the gateway waits for more of a request's body.
    Receiving(bool),
    /// More of an answer is in memory, and waits for the client.
    Unsent(usize),
    Sent(usize),
    Released(usize),
}

/// A connection or a request. `C` is the means to cut it off.
struct Holder<C> {
    /// `None` if it is one.
    connection: Option<Id>,
    party: Party,
    bytes: usize,
    requests: usize,
    unsent: usize,
    is_receiving: bool,
    /// Its bytes then count as free, although it is still here.
    is_cut: bool,
    /// When it last moved on.
    since: Instant,
    cut: C,
}

impl<C> Holder<C> {
    /// `None` unless the gateway is waiting for the client. All of a stranger's request counts as that.
    fn patience(&self) -> Option<Duration> {
        match self.connection {
            _ if self.is_cut => Some(STALLED_AFTER),
            None => (self.requests == 0).then_some(SENDER_PATIENCE),
            Some(_) if self.party == STRANGERS => Some(SENDER_PATIENCE),
            Some(_) if self.unsent > 0 => Some(READER_PATIENCE),
            Some(_) => self.is_receiving.then_some(SENDER_PATIENCE),
        }
    }

    /// A stranger gets no credit for that, or a trickle would keep its room.
    fn move_on(&mut self, now: Instant) {
        if !self.is_cut && (self.party != STRANGERS || self.connection.is_none()) {
            self.since = now;
        }
    }
}

/// What one party holds, oldest first.
#[derive(Default)]
struct Share {
    bytes: usize,
    waiting: BTreeSet<(Instant, Id)>,
    busy: BTreeSet<(Instant, Id)>,
}

impl Share {
    fn line<C>(&mut self, holder: &Holder<C>) -> &mut BTreeSet<(Instant, Id)> {
        if holder.patience().is_some() { &mut self.waiting } else { &mut self.busy }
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
struct Shares {
    bytes: usize,
    parties: BTreeMap<Party, Share>,
}

impl Shares {
    fn add<C>(&mut self, id: Id, holder: &Holder<C>) {
        if !holder.is_cut {
            let share = self.parties.entry(holder.party).or_default();
            share.line(holder).insert((holder.since, id));
            (share.bytes, self.bytes) = (share.bytes + holder.bytes, self.bytes + holder.bytes);
        }
    }

    fn remove<C>(&mut self, id: Id, holder: &Holder<C>) {
        if let Some(share) = self.parties.get_mut(&holder.party).filter(|_| !holder.is_cut) {
            share.line(holder).remove(&(holder.since, id));
            (share.bytes, self.bytes) = (share.bytes - holder.bytes, self.bytes - holder.bytes);
        }
    }
}

pub(super) struct Ledger<C> {
    capacity: usize,
    last: Id,
    holders: HashMap<Id, Holder<C>>,
    shares: Shares,
    /// Those that the caller is still to cut off.
    pub to_cut: Vec<C>,
}

impl<C: Clone> Ledger<C> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, last: 0, holders: HashMap::new(), shares: Shares::default(), to_cut: Vec::new() }
    }

    /// Enters a stranger's connection, or its request on `connection`. Room is always made for it.
    pub fn open(&mut self, connection: Option<Id>, bytes: usize, cut: C, now: Instant) -> Id {
        self.insist(STRANGERS, bytes, now);
        let holder = Holder {
            connection,
            party: STRANGERS,
            bytes,
            requests: 0,
            unsent: 0,
            is_receiving: false,
            is_cut: false,
            since: now,
            cut,
        };
        self.last += 1;
        self.shares.add(self.last, &holder);
        self.holders.insert(self.last, holder);
        self.count_request(connection, 1, now);
        self.last
    }

    pub fn close(&mut self, id: Id, now: Instant) {
        if let Some(holder) = self.holders.remove(&id) {
            self.shares.remove(id, &holder);
            self.count_request(holder.connection, -1, now);
        }
    }

    /// False, with nothing taken, if no room can be made.
    pub fn take(&mut self, id: Id, need: Need, now: Instant) -> bool {
        let Some(holder) = self.holders.get(&id).filter(|holder| !holder.is_cut) else { return false };
        let fits = self.make_room(holder.party, need, now);
        if fits {
            self.update(id, |holder| holder.bytes += need.bytes);
        }
        fits
    }

    /// For bytes that are in memory already.
    pub fn force(&mut self, id: Id, bytes: usize, now: Instant) {
        let Some(&Holder { party, .. }) = self.holders.get(&id) else { return };
        self.insist(party, bytes, now);
        self.update(id, |holder| holder.bytes += bytes);
    }

    pub fn change(&mut self, id: Id, change: Change, now: Instant) {
        let Some(&Holder { connection, party, .. }) = self.holders.get(&id) else { return };
        match (&change, connection) {
            (&Change::Known(party), Some(connection))
                if self.holders.get(&connection).is_some_and(|it| it.party != Some(party)) =>
            {
                self.update(connection, |connection| connection.party = Some(party));
            }
            (&Change::Unsent(bytes), _) => self.insist(party, bytes, now),
            _ => {}
        }
        self.update(id, |holder| {
            let has_moved = match change {
                Change::Unsent(_) | Change::Receiving(_) => holder.unsent == 0,
                Change::Known(_) | Change::Sent(_) => true,
                Change::Released(_) => false,
            };
            match change {
                Change::Known(party) => holder.party = Some(party),
                Change::Receiving(is) => holder.is_receiving = is,
                Change::Unsent(bytes) => {
                    (holder.unsent, holder.bytes) = (holder.unsent + bytes, holder.bytes + bytes)
                }
                Change::Sent(bytes) => {
                    (holder.unsent, holder.bytes) = (holder.unsent - bytes, holder.bytes - bytes)
                }
                Change::Released(bytes) => holder.bytes -= bytes,
            }
            if has_moved {
                holder.move_on(now);
            }
        });
    }

    /// Cuts off all that have used up the gateway's patience, and again those that a cut has not ended.
    pub fn sweep(&mut self, now: Instant) {
        let is_overdue = |holder: &Holder<C>| holder.patience().is_some_and(|it| now - holder.since >= it);
        for id in Vec::from_iter(self.holders.iter().filter(|(_, it)| is_overdue(it)).map(|(&id, _)| id)) {
            self.cut(id, now);
        }
        self.shares.parties.retain(|_, share| share.any().is_some());
    }

    fn update(&mut self, id: Id, change: impl FnOnce(&mut Holder<C>)) {
        if let Some(holder) = self.holders.get_mut(&id) {
            self.shares.remove(id, holder);
            change(holder);
            self.shares.add(id, holder);
        }
    }

    fn count_request(&mut self, connection: Option<Id>, more: isize, now: Instant) {
        if let Some(connection) = connection {
            self.update(connection, |connection| {
                connection.requests = connection.requests.saturating_add_signed(more);
                if connection.requests == 0 {
                    connection.move_on(now);
                }
            });
        }
    }

    fn cut(&mut self, id: Id, now: Instant) {
        self.update(id, |holder| (holder.is_cut, holder.since) = (true, now));
        self.to_cut.extend(self.holders.get(&id).map(|holder| holder.cut.clone()));
    }

    /// Makes room for what cannot be refused.
    fn insist(&mut self, party: Party, bytes: usize, now: Instant) {
        self.make_room(party, Need { bytes, limit: self.capacity, is_urgent: true }, now);
    }

    fn make_room(&mut self, party: Party, need: Need, now: Instant) -> bool {
        while self.shares.bytes + need.bytes > need.limit {
            let Some(id) = self.first_to_give_way(party, need, now) else { return false };
            self.cut(id, now);
        }
        true
    }

    /// Strangers that have stalled go first, and then the party that holds most, so that none can keep out another.
    fn first_to_give_way(&self, party: Party, need: Need, now: Instant) -> Option<Id> {
        let parties = &self.shares.parties;
        let (&largest, most) = parties.iter().max_by_key(|(_, share)| share.bytes)?;
        if let Some(id) = parties.get(&STRANGERS).and_then(|share| share.stalled(now)).or(most.stalled(now)) {
            return Some(id);
        }
        let must_fit = need.is_urgent && need.limit == self.capacity;
        if most.bytes > self.capacity / 4 {
            let yields = must_fit || need.is_urgent && party != STRANGERS && party != largest;
            return most.any().filter(|_| yields);
        }
        let stalled = parties.values().filter_map(|share| Some((share.bytes, share.stalled(now)?))).max();
        stalled.map(|(_, id)| id).or(most.any().filter(|_| must_fit))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    const CAPACITY: usize = 1000;

    struct Rig {
        ledger: Ledger<&'static str>,
        now: Instant,
    }

    impl Rig {
        fn new() -> Self {
            Self { ledger: Ledger::new(CAPACITY), now: Instant::now() }
        }

        /// A request on a connection of its own. Token 0 is none.
        fn request(&mut self, name: &'static str, token: u8, bytes: usize) -> Id {
            self.now += Duration::from_millis(1);
            let connection = self.ledger.open(None, 0, "a connection", self.now);
            let id = self.ledger.open(Some(connection), bytes, name, self.now);
            if token != 0 {
                self.change(id, Change::Known(Digest([token; 32])));
            }
            id
        }

        fn change(&mut self, id: Id, change: Change) {
            self.ledger.change(id, change, self.now);
        }

        /// Whether a large need is met, and who is cut off for it.
        fn take(&mut self, id: Id, bytes: usize) -> (bool, Vec<&'static str>) {
            let need = Need { bytes, limit: 800, is_urgent: true };
            (self.ledger.take(id, need, self.now), std::mem::take(&mut self.ledger.to_cut))
        }

        fn after(&mut self, seconds: u64) -> Vec<&'static str> {
            self.now += Duration::from_secs(seconds);
            self.ledger.sweep(self.now);
            std::mem::take(&mut self.ledger.to_cut)
        }
    }

    #[test]
    fn a_reader_that_has_stalled_gives_way_and_one_that_reads_does_not() {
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
    fn a_token_that_fills_the_room_gives_way_to_another_but_not_to_a_strangers_body() {
        let mut rig = Rig::new();
        let _ = ["old", "newest"].map(|name| rig.request(name, 1, 400));
        let (stranger, other) = (rig.request("stranger", 0, 0), rig.request("other", 2, 0));
        assert_eq!(rig.take(stranger, 100), (false, vec![]));
        assert_eq!(rig.take(other, 100), (true, vec!["newest"]));
    }

    #[test]
    fn strangers_give_way_oldest_first_however_they_trickle_and_leave_a_token_alone() {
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
            rig.ledger.close(id, rig.now);
            assert_eq!([rig.after(119), rig.after(1)], [vec![], vec!["a connection"]]);
        }
    }

    #[test]
    fn the_room_is_never_overdrawn_and_all_of_it_comes_back() {
        let (mut rig, mut open) = (Rig::new(), Vec::new());
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..5000 {
            open.push(rig.request("any", random.random_range(0..8), random.random_range(1..50)));
            let id = open[random.random_range(0..open.len())];
            match random.random_range(0..4) {
                0 => _ = rig.take(id, random.random_range(0..300)),
                1 => rig.change(id, Change::Receiving(random.random())),
                2 => rig.now += Duration::from_millis(300),
                _ => rig.ledger.close(id, rig.now),
            }
            let held = rig.ledger.holders.values().filter(|it| !it.is_cut).map(|it| it.bytes);
            assert!(rig.ledger.shares.bytes <= CAPACITY && rig.ledger.shares.bytes == held.sum::<usize>());
        }
        (1..=rig.ledger.last).for_each(|id| rig.ledger.close(id, rig.now));
        rig.after(1);
        assert!(rig.ledger.shares.bytes == 0 && rig.ledger.shares.parties.is_empty());
    }
}
