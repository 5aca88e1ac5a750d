//! The index of runs by their terms. A run keeps a list of its own, by which its entries are found again.

use porpoise_schema::RunId;
use porpoise_schema::keys::{self, Term};
use porpoise_store::{Pair, Transaction};

use crate::error::Result;

/// The first format whose gateways keep this index.
pub(crate) const INDEXED_SINCE: u32 = 5;

/// All that is stored for a run with these terms.
pub(crate) fn entries(id: RunId, terms: &[Term]) -> impl Iterator<Item = Pair> {
    let list = (!terms.is_empty()).then(|| (keys::terms(id), terms.iter().flat_map(|term| term.0).collect()));
    terms.iter().map(move |&term| (keys::run_by_term(term, id), Vec::new())).chain(list)
}

pub(crate) fn index(tx: &Transaction, id: RunId, terms: &[Term]) {
    entries(id, terms).for_each(|(key, value)| tx.set(key, value));
}

pub(crate) async fn replace(tx: &Transaction, id: RunId, terms: &[Term]) -> Result<()> {
    unindex(tx, id, &tx.get(&keys::terms(id)).await?.unwrap_or_default());
    tx.clear(keys::terms(id));
    index(tx, id, terms);
    Ok(())
}

/// Clears a run's entries if its list is among `pairs`, which are being deleted with it.
pub(crate) fn release(tx: &Transaction, id: RunId, pairs: &[Pair]) {
    let list = keys::terms(id);
    pairs.iter().filter(|(key, _)| *key == list).for_each(|(_, terms)| unindex(tx, id, terms));
}

fn unindex(tx: &Transaction, id: RunId, list: &[u8]) {
    list.as_chunks().0.iter().for_each(|&term| tx.clear(keys::run_by_term(Term(term), id)));
}
