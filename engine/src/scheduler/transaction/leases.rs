//! The leases that a transaction has read, and the attempts that it gives to sessions or takes back.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::record::{Charge, Held, Lease};
use porpoise_schema::{AttemptId, SessionId, keys};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::Result;

pub(crate) struct Leases<'a> {
    tx: &'a Transaction,
    /// `None` for one that has ended or is damaged.
    pub fetched: BTreeMap<SessionId, Option<Lease>>,
    changed: BTreeSet<SessionId>,
}

impl<'a> Leases<'a> {
    pub fn new(tx: &'a Transaction) -> Self {
        Self { tx, fetched: BTreeMap::new(), changed: BTreeSet::new() }
    }

    /// Reads, in one round trip, those that are not here yet.
    pub async fn fetch(&mut self, mut sessions: BTreeSet<SessionId>) -> Result<()> {
        sessions.retain(|session| !self.fetched.contains_key(session));
        let keys = Vec::from_iter(sessions.iter().copied().map(keys::lease));
        let values = self.tx.snapshot_get_many(&keys).await?;
        for ((session, key), value) in sessions.into_iter().zip(keys).zip(values) {
            self.tx.conflict_on(key);
            self.fetched.insert(session, value.and_then(|bytes| Lease::decode(&*bytes).ok()));
        }
        Ok(())
    }

    pub fn hold(&mut self, session: SessionId, attempt: AttemptId, charge: Option<Charge>) {
        self.tx.set(keys::held(session, attempt), Held { cancelled: false, charge }.encode_to_vec());
        self.count(session, 1);
    }

    pub fn release(&mut self, session: SessionId, attempt: AttemptId) {
        let key = keys::held(session, attempt);
        self.tx.conflict_on(key.clone());
        self.tx.clear(key);
        self.count(session, -1);
    }

    fn count(&mut self, session: SessionId, change: i32) {
        if let Some(Some(lease)) = self.fetched.get_mut(&session) {
            lease.held = lease.held.saturating_add_signed(change);
            self.changed.insert(session);
        }
    }

    /// Writes each whose count has changed. The end of the transaction does so too.
    pub fn write(&mut self) {
        for session in std::mem::take(&mut self.changed) {
            self.fetched[&session].inspect(|lease| self.tx.set(keys::lease(session), lease.encode_to_vec()));
        }
    }
}
