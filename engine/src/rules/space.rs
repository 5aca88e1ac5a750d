//! The processors, memory and GPUs of workers, as they are given out.
//!
//! A task that finds no room has one worker reserved for it: the one that lacks least. Others get only what that worker
//! has beyond the reservation, so it empties until the task fits. A lease stores just the amount. Each allotment finds a
//! queued task for that again, or drops it.

use porpoise_schema::keys::{Rank, Ready};
use porpoise_schema::{Project, resources::Resources};

use super::offer::Offer;

pub(crate) struct Space<'a> {
    offers: &'a [Offer],
    unused: Vec<Resources>,
    reservations: Vec<Option<Reservation>>,
    /// What each has been given last.
    given: Vec<Resources>,
}

#[derive(Clone)]
struct Reservation {
    amount: Resources,
    project: Project,
    rank: Rank,
    is_new: bool,
}

impl Reservation {
    fn of(task: &Ready, is_new: bool) -> Self {
        Self { amount: task.queue.demand(), project: Project::of(&task.queue.group), rank: task.rank, is_new }
    }

    /// Priorities count only within a project.
    fn yields_to(&self, task: &Ready) -> bool {
        task.rank < self.rank && Project::of(&task.queue.group) == self.project
    }
}

impl<'a> Space<'a> {
    pub fn new(offers: &'a [Offer]) -> Self {
        Self {
            offers,
            unused: offers.iter().map(|it| it.worker.resources.unwrap_or_default().minus(it.used)).collect(),
            reservations: vec![None; offers.len()],
            given: vec![Resources::NONE; offers.len()],
        }
    }

    /// Finds among one project's `candidates` the tasks that the stored reservations are for.
    pub fn resume<'t>(
        &mut self,
        candidates: impl Iterator<Item = &'t Ready> + Clone,
        can_run: impl Fn(usize, &Ready) -> bool,
    ) {
        for (at, offer) in self.offers.iter().enumerate() {
            if offer.reserved.is_none() || offer.capacity == 0 || self.reservations[at].is_some() {
                continue;
            }
            let alike = candidates.clone().filter(|it| it.queue.demand() == offer.reserved);
            let holder = alike
                .filter(|it| self.reserved_for(it).is_none() && can_run(at, it))
                .min_by_key(|it| it.rank);
            self.reservations[at] = holder.map(|it| Reservation::of(it, false));
        }
    }

    fn reserved_for(&self, task: &Ready) -> Option<usize> {
        self.reservations.iter().position(|it| it.as_ref().is_some_and(|it| it.rank == task.rank))
    }

    pub fn fits(&self, offer: usize, task: &Ready) -> bool {
        let demand = task.queue.demand();
        if demand.is_none() {
            return true;
        }
        let in_the_way =
            self.reservations[offer].as_ref().filter(|it| it.amount != demand && !it.yields_to(task));
        demand.fits(self.unused[offer].minus(in_the_way.map_or(Resources::NONE, |it| it.amount)))
    }

    /// For each offer, what is neither used nor reserved.
    pub fn open(&self) -> impl Iterator<Item = Resources> {
        let reserved = self.reservations.iter().map(|it| it.as_ref().map_or(Resources::NONE, |it| it.amount));
        self.unused.iter().zip(reserved).map(|(unused, reserved)| unused.minus(reserved))
    }

    pub fn take(&mut self, offer: usize, task: &Ready) {
        let Some(demand) = task.queue.demand().if_any() else { return };
        (self.unused[offer], self.given[offer]) = (self.unused[offer].minus(demand), demand);
        self.reservations[offer].take_if(|it| it.amount == demand);
        if let Some(other) = self.reserved_for(task) {
            self.reservations[other] = None;
        }
    }

    /// For a task that has found no room on the offers that `can_run` it. Says whether it has made a reservation.
    pub fn reserve(&mut self, task: &Ready, can_run: impl Fn(usize) -> bool) -> bool {
        let Some(demand) = task.queue.demand().if_any().filter(|_| self.reserved_for(task).is_none()) else {
            return false;
        };
        let is_open = |&at: &usize| {
            self.offers[at].free() > 0 && self.reservations[at].as_ref().is_none_or(|it| it.yields_to(task))
        };
        let open = (0..self.offers.len()).filter(is_open).filter(|&at| can_run(at));
        let nearest = open.min_by_key(|&at| demand.shortfall(self.unused[at]));
        nearest.map(|at| self.reservations[at] = Some(Reservation::of(task, true))).is_some()
    }

    /// Reserves each worker that has just given out room for one of the tasks that are left `waiting` for
    /// it. Amounts take turns in a circle, so that none is passed over for ever, whatever its project's share.
    pub fn reserve_for_passed<'t>(&mut self, waiting: impl Fn(usize) -> Vec<&'t Ready>) {
        for at in 0..self.offers.len() {
            let given = self.given[at];
            if given.is_none() || self.reservations[at].as_ref().is_some_and(|it| !it.is_new) {
                continue;
            }
            let passed = waiting(at).into_iter().filter(|task| {
                let is_served = self.reserved_for(task).is_some_and(|other| other != at);
                task.queue.demand() != given && !is_served
            });
            if let Some(next) = passed.min_by_key(|it| (it.queue.demand() < given, it.queue.demand())) {
                self.reservations[at] = Some(Reservation::of(next, true));
            }
        }
    }

    /// The offers whose reservations are no longer what they were. Nothing was read for one without a free slot.
    pub fn changes(&self) -> Vec<(usize, Resources)> {
        let amounts = self.reservations.iter().map(|it| it.as_ref().map_or(Resources::NONE, |it| it.amount));
        let changed =
            |&(at, amount): &(usize, _)| self.offers[at].free() > 0 && self.offers[at].reserved != amount;
        amounts.enumerate().filter(changed).collect()
    }
}
