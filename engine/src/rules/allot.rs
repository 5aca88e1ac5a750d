//! Which worker gets which task.

use porpoise_schema::keys::Ready;

use crate::Offer;

/// Goes through `candidates`, best first, and gives each to the worker that can run it and has the
/// most of its credit left. Returns at most `limit` pairs of a candidate's place and an offer's.
pub(crate) fn allot(candidates: &[Ready], offers: &[Offer], limit: usize) -> Vec<(usize, usize)> {
    let mut free: Vec<u32> = offers.iter().map(Offer::free).collect();
    let limit = limit.min(free.iter().sum::<u32>() as usize);
    let picks = candidates.iter().enumerate().filter_map(|(place, ready)| {
        // Whether a worker can run it is the costly question, so it is asked only of one with more left than the best so far.
        let (mut best, mut most) = (None, 0);
        for (offer, &left) in free.iter().enumerate().rev() {
            if left > most && offers[offer].serves(&ready.queue) {
                (best, most) = (Some(offer), left);
            }
        }
        let offer = best?;
        free[offer] -= 1;
        Some((place, offer))
    });
    picks.take(limit).collect()
}
