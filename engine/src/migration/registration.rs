//! A gateway's entry among those that share a store.

use std::collections::BTreeMap;

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::Gateway;
use porpoise_store::{Direction, Mode, Transaction};
use prost::Message;
use tokio::time::Instant;

use super::pages;
use crate::error::Result;
use crate::rules::upgrade::{self, Heartbeats};
use crate::storage::{self, Db};

/// While it is renewed, no other gateway moves the store to a format that this one lacks, unless an operator says so.
/// Safety rests on the store's fence alone.
pub struct Registration {
    db: Db,
    key: Key,
    record: Gateway,
    created: Instant,
    seen: Heartbeats,
}

impl Registration {
    pub(super) fn new(db: Db, id: u64, record: Gateway) -> Self {
        Self { db, key: keys::gateway(id), record, created: Instant::now(), seen: Heartbeats::default() }
    }

    /// Call it every few seconds. It also deletes the entries of gateways that have gone, and begins a migration that is due.
    pub async fn renew(&mut self) -> Result<()> {
        // Taken first, so that the wait starts again after an error: the others could not renew either.
        let (earlier, this) = (&std::mem::take(&mut self.seen), &*self);
        self.seen = self.db.transact(|tx| async move { this.renew_in(&tx, earlier).await }).await?;
        Ok(())
    }

    /// Lets the others go on without waiting for its entry to expire.
    pub async fn remove(self) -> Result<()> {
        self.db.write(|tx| tx.clear(self.key.clone())).await
    }

    async fn renew_in(&self, tx: &Transaction, earlier: &Heartbeats) -> Result<Heartbeats> {
        let (mut gateways, now) = (read_all(tx).await?, self.created.elapsed());
        let Gateway { heartbeats, finish_to, .. } = gateways.remove(&self.key).unwrap_or_default();
        let own = Gateway { heartbeats: heartbeats + 1, finish_to, ..self.record.clone() };
        tx.conflict_on(self.key.clone());
        tx.set(self.key.clone(), own.encode_to_vec());

        let seen = earlier.observe(&gateways, now);
        for key in seen.expired(now) {
            gateways.remove(key);
            tx.conflict_on(key.clone());
            tx.clear(key.clone());
        }
        let format = storage::format::read(tx, &keys::format()).await?;
        // A migration would end a backup or a restore, so it waits for them.
        if upgrade::may_begin(&format, &own, &Vec::from_iter(gateways.values().cloned()))
            && Mode::read(tx).await? == Mode::Plain
        {
            tx.conflict_on_range(keys::gateways());
            // Once fenced, they cannot remove their own.
            gateways
                .into_iter()
                .filter(|(_, it)| it.newest_format <= format.version)
                .for_each(|(key, _)| tx.clear(key));
            pages::begin(tx, &keys::format(), format.version + 1).await?;
        }
        Ok(seen)
    }
}

/// A snapshot read, so that heartbeats do not conflict. A damaged entry is one that stands still, and so expires.
pub(super) async fn read_all(tx: &Transaction) -> Result<BTreeMap<Key, Gateway>> {
    let pairs = tx.snapshot_range(keys::gateways(), usize::MAX, Direction::Forward).await?;
    Ok(pairs.into_iter().map(|(key, value)| (key, Gateway::decode(&*value).unwrap_or_default())).collect())
}
