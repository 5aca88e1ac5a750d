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

/// The free slots of some offers, as they are given out.
///
/// A task goes to the worker with the most of them, which spreads the load. But waking a worker costs more than a quick
/// task does, so one of those goes first to a worker that is sent a message anyway.
pub(crate) struct Room<'a> {
    pub free: Vec<u32>,
    is_awake: Vec<bool>,
    is_quick: &'a dyn Fn(&Ready) -> bool,
}

impl<'a> Room<'a> {
    pub fn new(
        offers: &[Offer],
        is_awake: impl Fn(&Offer) -> bool,
        is_quick: &'a dyn Fn(&Ready) -> bool,
    ) -> Self {
        Self {
            free: offers.iter().map(Offer::free).collect(),
            is_awake: offers.iter().map(is_awake).collect(),
            is_quick,
        }
    }

    /// The best of these offers for a task, among those that `can_run` it.
    pub(super) fn choose(
        &self,
        offers: impl DoubleEndedIterator<Item = usize>,
        task: &Ready,
        can_run: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let is_quick = self.free.len() > 1 && (self.is_quick)(task);
        // Whether a worker can run it is the costly question, so it is asked only of one that beats the best so far.
        let (mut best, mut most) = (None, (false, 0));
        for offer in offers.rev().filter(|&offer| self.free[offer] > 0) {
            let merit = (is_quick && self.is_awake[offer], self.free[offer]);
            if merit > most && can_run(offer) {
                (best, most) = (Some(offer), merit);
            }
        }
        best
    }

    pub(super) fn take(&mut self, offer: usize) {
        self.free[offer] -= 1;
        self.is_awake[offer] = true;
    }
}

/// Goes through `candidates`, best first, and gives each to the best worker that can run it. Returns at most `limit`
/// pairs of a candidate's index and an offer's.
pub(crate) fn allot(
    candidates: &[Ready],
    offers: &[Offer],
    mut room: Room,
    limit: usize,
) -> Vec<(usize, usize)> {
    let limit = limit.min(room.free.iter().sum::<u32>() as usize);
    let picks = candidates.iter().enumerate().filter_map(|(index, ready)| {
        let offer = room.choose(0..offers.len(), ready, |offer| offers[offer].serves(&ready.queue))?;
        room.take(offer);
        Some((index, offer))
    });
    picks.take(limit).collect()
}
