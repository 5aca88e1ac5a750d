//! Sign-ins, and their indexes by person and by expiry.

use porpoise_schema::{api::MAX_SIGN_INS, keys, record::SignIn};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::decode::decode;
use crate::error::Result;

pub(crate) fn write(tx: &Transaction, sign_in: &SignIn) {
    let entry = SignIn { groups: Vec::new(), ..sign_in.clone() }.encode_to_vec();
    tx.set(keys::sign_in(&sign_in.id), sign_in.encode_to_vec());
    tx.set(keys::sign_in_of(&sign_in.person, &sign_in.id), entry.clone());
    tx.set(keys::sign_in_by_expiry(sign_in.expires_at, &sign_in.id), entry);
}

pub(crate) fn clear(tx: &Transaction, SignIn { id, person, expires_at, .. }: &SignIn) {
    tx.clear(keys::sign_in(id));
    tx.clear(keys::sign_in_of(person, id));
    tx.clear(keys::sign_in_by_expiry(*expires_at, id));
}

/// Without their groups.
pub(crate) async fn of(tx: &Transaction, person: &str) -> Result<Vec<SignIn>> {
    let entries = tx.range(keys::sign_ins_of(Some(person)), MAX_SIGN_INS, Direction::Forward).await?;
    entries.iter().map(|(_, entry)| decode(entry)).collect()
}

/// Says how many there were.
pub(crate) async fn clear_all_of(tx: &Transaction, person: &str) -> Result<usize> {
    let all = of(tx, person).await?;
    all.iter().for_each(|sign_in| clear(tx, sign_in));
    Ok(all.len())
}
