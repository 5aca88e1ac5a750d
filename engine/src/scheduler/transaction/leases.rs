//! The leases that a transaction has read, and the attempts that it gives to sessions or takes back.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::record::{Held, Lease};
use porpoise_schema::{AttemptId, SessionId, keys, resources::Resources};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::Result;
use crate::storage::{format::format_in_force, sessions};

/// A gateway that can serve only an earlier format clears no guard.
const GUARDS_SINCE: u32 = 5;

pub(crate) struct Leases<'a> {
    tx: &'a Transaction,
    /// `None` for one that has ended or is damaged.
    pub fetched: BTreeMap<SessionId, Option<Lease>>,
    changed: BTreeSet<SessionId>,
    /// The epochs of the streams whose leases this transaction's pipeline keeps rewriting.
    own_epochs: BTreeSet<u64>,
    /// The sessions that are on those streams. Only others' writes to their leases clear the guards.
    own: BTreeSet<SessionId>,
    /// Those that have given back an attempt.
    pub reporting: BTreeSet<SessionId>,
}

impl<'a> Leases<'a> {
    pub fn new(tx: &'a Transaction) -> Self {
        let (fetched, changed, own_epochs, own, reporting) = Default::default();
        Self { tx, fetched, changed, own_epochs, own, reporting }
    }

    /// For a transaction of the one pipeline that claims on these streams.
    pub fn own(&mut self, epochs: BTreeSet<u64>) {
        self.own_epochs = epochs;
    }

    /// Reads, in one round trip, those that are not here yet.
    pub async fn fetch(&mut self, mut sessions: BTreeSet<SessionId>) -> Result<()> {
        sessions.retain(|session| !self.fetched.contains_key(session));
        let keys = Vec::from_iter(sessions.iter().copied().map(keys::lease));
        let values = self.tx.snapshot_get_many(&keys).await?;
        let may_own = !keys.is_empty()
            && !self.own_epochs.is_empty()
            && format_in_force(self.tx).await? >= GUARDS_SINCE;
        for ((session, key), value) in sessions.into_iter().zip(keys).zip(values) {
            let lease = value.and_then(|bytes| Lease::decode(&*bytes).ok());
            if may_own
                && lease.and_then(|lease| lease.epoch).is_some_and(|epoch| self.own_epochs.contains(&epoch))
            {
                self.own.insert(session);
                self.tx.conflict_on_guarded(key, keys::lease_guard(session));
            } else {
                self.tx.conflict_on(key);
            }
            self.fetched.insert(session, lease);
        }
        Ok(())
    }

    pub fn hold(&mut self, session: SessionId, attempt: AttemptId, held: Held) {
        self.tx.set(keys::held(session, attempt), held.encode_to_vec());
        self.change(session, |lease| {
            lease.held += 1;
            lease.used = lease.used.unwrap_or_default().plus(held.demand.unwrap_or_default()).if_any();
        });
    }

    pub fn reserve(&mut self, session: SessionId, amount: Resources) {
        self.change(session, |lease| lease.reserved = amount.if_any());
    }

    pub fn release(&mut self, session: SessionId, attempt: AttemptId, demand: Resources) {
        let key = keys::held(session, attempt);
        self.tx.conflict_on(key.clone());
        self.tx.clear(key);
        self.change(session, |lease| {
            lease.held = lease.held.saturating_sub(1);
            lease.used = lease.used.unwrap_or_default().minus(demand).if_any();
        });
        self.reporting.insert(session);
    }

    /// For one that has been fetched.
    pub fn is_drained(&self, session: SessionId) -> bool {
        self.fetched.get(&session).is_some_and(|lease| lease.is_some_and(|it| it.is_drained))
    }

    fn change(&mut self, session: SessionId, change: impl FnOnce(&mut Lease)) {
        if let Some(Some(lease)) = self.fetched.get_mut(&session) {
            change(lease);
            self.changed.insert(session);
        }
    }

    /// Writes each that has changed. The end of the transaction does so too.
    pub fn write(&mut self) {
        for session in std::mem::take(&mut self.changed) {
            // A claim, which alone adds such a key, writes the lease.
            self.tx.merge_clears(&keys::all_held(session));
            match self.fetched[&session] {
                Some(lease) if self.own.contains(&session) => {
                    self.tx.set(keys::lease(session), lease.encode_to_vec())
                }
                Some(lease) => sessions::write_lease(self.tx, session, lease),
                None => {}
            }
        }
    }
}
