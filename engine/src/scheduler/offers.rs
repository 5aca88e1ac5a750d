//! Checking the offers of free slots against the sessions' leases.

use porpoise_schema::record::{Charge, Due, Lease};
use porpoise_schema::{keys::Ready, resources::Resources};

use super::transaction::SchedulerTx;
use crate::error::Result;
use crate::rules::{allot::Room, offer::Offer};

/// The most claims in one transaction.
pub(super) const MAX_CLAIMS: usize = 512;

#[derive(Default)]
pub(super) struct Picks {
    pub picked: Vec<Picked>,
    /// The search was cut short.
    pub has_more: bool,
}

/// A task for an offer.
pub(super) struct Picked {
    pub ready: Ready,
    pub offer: usize,
    /// Where its attempt is counted, if there are projects.
    pub charge: Option<Charge>,
    /// When its project is due again, if it costs a turn.
    pub next_due: Option<Due>,
}

/// Runs `allot` on the free slots of `offers`.
pub(super) fn with_room<T>(stx: &SchedulerTx, offers: &[Offer], allot: impl FnOnce(Room) -> T) -> T {
    let is_quick =
        |ready: &Ready| stx.records.plan(ready.rank.run).is_some_and(|plan| plan.is_quick(ready.rank.task));
    allot(Room::new(offers, |offer| stx.leases.reporting.contains(&offer.session), &is_quick))
}

/// Whether the offers that were `chosen` have the slots and the room that they were thought to. If so, it stores what is
/// `reserved`. Only the leases of workers that get something are read, however many are idle.
pub(super) async fn confirm(
    stx: &mut SchedulerTx<'_>,
    offers: &mut [Offer],
    chosen: Vec<usize>,
    reserved: &[(usize, Resources)],
) -> Result<bool> {
    let touched = chosen.into_iter().chain(reserved.iter().map(|&(offer, _)| offer));
    stx.leases.fetch(touched.map(|offer| offers[offer].session).collect()).await?;
    // The queues were read for just those slots, so any more could go to tasks that others there outrank.
    if adopt(stx, offers, u32::max) {
        return Ok(false);
    }
    for &(offer, amount) in reserved {
        offers[offer].reserved = amount;
        stx.leases.reserve(offers[offer].session, amount);
    }
    Ok(true)
}

/// Replaces what the gateway believes of its sessions by what their fetched leases say. Returns
/// whether anything changed.
pub(super) fn correct(stx: &SchedulerTx, offers: &mut [Offer]) -> bool {
    adopt(stx, offers, |_, stored| stored)
}

/// `held` chooses between the count of attempts that is believed and the one that is stored.
fn adopt(stx: &SchedulerTx, offers: &mut [Offer], held: fn(u32, u32) -> u32) -> bool {
    let mut changed = false;
    for offer in offers {
        let Some(lease) = stx.leases.fetched.get(&offer.session) else { continue };
        let before = (offer.free(), offer.used, offer.reserved);
        match lease {
            Some(lease) if lease.epoch == Some(offer.epoch) && !lease.is_drained => {
                offer.believe(&Lease { held: held(offer.held, lease.held), ..*lease })
            }
            _ => offer.capacity = 0,
        }
        changed |= (offer.free(), offer.used, offer.reserved) != before;
    }
    changed
}
