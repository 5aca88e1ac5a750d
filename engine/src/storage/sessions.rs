//! A session's records: its worker, its lease, and the attempts that it holds.

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{Held, Lease, Worker};
use porpoise_schema::{AttemptId, SessionId};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::{db::Db, decode::decode_optional, paging::after_key};
use crate::error::{Result, damaged};

/// A damaged record reads as a session that is ending, so its attempts are released.
fn decode_worker(bytes: &[u8]) -> Worker {
    Worker::decode(bytes).unwrap_or_else(|_| Worker { ended: true, ..Worker::default() })
}

pub(crate) async fn read_worker(tx: &Transaction, session: SessionId) -> Result<Option<Worker>> {
    Ok(tx.get(&keys::worker(session)).await?.as_deref().map(decode_worker))
}

pub(crate) async fn read_workers(
    tx: &Transaction,
    after: Option<SessionId>,
    limit: usize,
) -> Result<Vec<(SessionId, Worker)>> {
    let range = after_key(keys::workers(), after.map(keys::worker));
    let pairs = tx.snapshot_range(range, limit, Direction::Forward).await?;
    let parse = |(key, value): &(Vec<u8>, Vec<u8>)| {
        Ok((keys::parse_worker(key).ok_or_else(|| damaged("a worker's key"))?, decode_worker(value)))
    };
    pairs.iter().map(parse).collect()
}

pub(crate) async fn read_lease(tx: &Transaction, session: SessionId) -> Result<Lease> {
    Ok(decode_optional(tx.get(&keys::lease(session)).await?).ok().flatten().unwrap_or_default())
}

/// For all but the pipeline that claims for the session, which learns of it by the guard.
pub(crate) fn write_lease(tx: &Transaction, session: SessionId, lease: Lease) {
    tx.set(keys::lease(session), lease.encode_to_vec());
    tx.clear(keys::lease_guard(session));
}

pub(crate) fn decode_held(bytes: &[u8]) -> Held {
    Held::decode(bytes).unwrap_or_default()
}

pub(crate) async fn read_held(
    tx: &Transaction,
    session: SessionId,
    limit: usize,
) -> Result<Vec<(AttemptId, Held)>> {
    let pairs = tx.snapshot_range(keys::all_held(session), limit, Direction::Forward).await?;
    let parse = |(key, value): &(Vec<u8>, Vec<u8>)| {
        let attempt = keys::parse_held(key).ok_or_else(|| damaged("a held attempt's key"))?;
        Ok((attempt, decode_held(value)))
    };
    pairs.iter().map(parse).collect()
}

/// Asks the session's worker to stop an attempt that it holds, whose record is `stored`.
pub(crate) fn cancel_held(tx: &Transaction, session: SessionId, key: Key, stored: &[u8]) {
    tx.set(key, Held { cancelled: true, ..decode_held(stored) }.encode_to_vec());
    tx.add(keys::session_signal(session), 1);
}

/// Whether the session exists, and began with a token named `owner`.
pub(crate) async fn is_owned(db: &Db, session: SessionId, owner: &str) -> Result<bool> {
    Ok(db.get(&keys::worker(session)).await?.is_some_and(|stored| decode_worker(&stored).owner == owner))
}
