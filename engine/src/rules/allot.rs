//! Which worker gets which task.

use porpoise_schema::{keys::Ready, resources::Resources};

use super::{offer::Offer, space::Space};

/// The free slots of some offers, as they are given out.
///
/// A task goes to the worker with the most of them, which spreads the load. But waking a worker costs more than a quick
/// task does, so one of those goes first to a worker that is sent a message anyway.
pub(crate) struct Room<'a> {
    pub free: Vec<u32>,
    pub space: Space<'a>,
    is_awake: Vec<bool>,
    is_quick: &'a dyn Fn(&Ready) -> bool,
}

impl<'a> Room<'a> {
    pub fn new(
        offers: &'a [Offer],
        is_awake: impl Fn(&Offer) -> bool,
        is_quick: &'a dyn Fn(&Ready) -> bool,
    ) -> Self {
        Self {
            free: offers.iter().map(Offer::free).collect(),
            space: Space::new(offers),
            is_awake: offers.iter().map(is_awake).collect(),
            is_quick,
        }
    }

    /// The best of these offers for a task, among those that `can_run` it and have room.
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
            if merit > most && can_run(offer) && self.space.fits(offer, task) {
                (best, most) = (Some(offer), merit);
            }
        }
        best
    }

    pub(super) fn take(&mut self, offer: usize, task: &Ready) {
        self.space.take(offer, task);
        self.free[offer] -= 1;
        self.is_awake[offer] = true;
    }
}

/// The index of a candidate, and that of the offer which it gets.
type Pick = (usize, usize);

/// Goes through `candidates`, best first, and gives each to the best worker that can run it. Returns at most `limit`
/// picks, and the reservations that change.
pub(crate) fn allot(
    candidates: &[Ready],
    offers: &[Offer],
    mut room: Room,
    limit: usize,
) -> (Vec<Pick>, Vec<(usize, Resources)>) {
    let limit = limit.min(room.free.iter().sum::<u32>() as usize);
    room.space.resume(candidates.iter(), |offer, ready| offers[offer].serves(&ready.queue));
    let picks = candidates.iter().enumerate().filter_map(|(index, ready)| {
        let can_run = |offer: usize| offers[offer].serves(&ready.queue);
        let Some(offer) = room.choose(0..offers.len(), ready, can_run) else {
            room.space.reserve(ready, can_run);
            return None;
        };
        room.take(offer, ready);
        Some((index, offer))
    });
    (picks.take(limit).collect(), room.space.changes())
}
