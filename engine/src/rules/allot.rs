//! Which worker gets which task.

use std::sync::Arc;

use porpoise_schema::keys::{Queue, Ready};
use porpoise_schema::{Project, SessionId, record};

/// A session's credit.
#[derive(Clone, Debug)]
pub struct Offer {
    pub session: SessionId,
    /// Nothing is claimed unless this is still the session's epoch.
    pub epoch: u64,
    pub worker: Arc<record::Worker>,
    pub capacity: u32,
    /// What the gateway believes that the session holds. Too low a figure is corrected from the store.
    pub held: u32,
}

impl Offer {
    pub fn free(&self) -> u32 {
        self.capacity.saturating_sub(self.held)
    }

    pub(crate) fn serves(&self, queue: &Queue) -> bool {
        self.worker.serves(Project::plain(&queue.group), &queue.task_type)
    }
}

/// Goes through `candidates`, best first, and gives each to the worker that can run it and has the
/// most of its credit left. Returns at most `limit` pairs of a candidate's index and an offer's.
pub(crate) fn allot(candidates: &[Ready], offers: &[Offer], limit: usize) -> Vec<(usize, usize)> {
    let mut free: Vec<u32> = offers.iter().map(Offer::free).collect();
    let limit = limit.min(free.iter().sum::<u32>() as usize);
    let picks = candidates.iter().enumerate().filter_map(|(index, ready)| {
        let offer = roomiest(0..offers.len(), &free, |offer| offers[offer].serves(&ready.queue))?;
        free[offer] -= 1;
        Some((index, offer))
    });
    picks.take(limit).collect()
}

/// The one of these offers that has the most `free` slots among those that `can_run` a task.
pub(super) fn roomiest(
    offers: impl DoubleEndedIterator<Item = usize>,
    free: &[u32],
    can_run: impl Fn(usize) -> bool,
) -> Option<usize> {
    // Whether a worker can run it is the costly question, so it is asked only of one with more left than the best so far.
    let (mut best, mut most) = (None, 0);
    for offer in offers.rev() {
        if free[offer] > most && can_run(offer) {
            (best, most) = (Some(offer), free[offer]);
        }
    }
    best
}
