//! Which worker gets which task.

use porpoise_schema::keys::Ready;

use crate::Offer;

/// Goes through `candidates`, best first, and gives each to the worker that can run it and has the
/// most of its credit left. Returns at most `limit` pairs of a candidate's place and an offer's.
pub(crate) fn allot(candidates: &[Ready], offers: &[Offer], limit: usize) -> Vec<(usize, usize)> {
    let mut free: Vec<u32> = offers.iter().map(Offer::free).collect();
    let limit = limit.min(free.iter().sum::<u32>() as usize);
    let picks = candidates.iter().enumerate().filter_map(|(place, ready)| {
        let able = (0..offers.len()).filter(|&offer| free[offer] > 0 && offers[offer].serves(&ready.queue));
        let offer = able.max_by_key(|&offer| free[offer])?;
        free[offer] -= 1;
        Some((place, offer))
    });
    picks.take(limit).collect()
}
