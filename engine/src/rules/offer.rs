//! What a session can be given.

use std::sync::Arc;

use porpoise_schema::{Project, SessionId, keys::Queue, record, resources::Resources};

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
    /// The same for what those have asked for, and for what is reserved.
    pub used: Resources,
    pub reserved: Resources,
}

impl Offer {
    /// For a session that is believed to hold nothing.
    pub fn new(session: SessionId, worker: Arc<record::Worker>, capacity: u32) -> Self {
        let (epoch, used, reserved) = (worker.epoch, Resources::NONE, Resources::NONE);
        Self { session, epoch, worker, capacity, held: 0, used, reserved }
    }

    /// Takes what a lease says for what the session holds.
    pub fn believe(&mut self, lease: &record::Lease) {
        self.held = lease.held;
        (self.used, self.reserved) = (lease.used.unwrap_or_default(), lease.reserved.unwrap_or_default());
    }

    pub fn free(&self) -> u32 {
        self.capacity.saturating_sub(self.held)
    }

    pub(crate) fn serves(&self, queue: &Queue) -> bool {
        self.worker.serves(Project::plain(&queue.group), &queue.task_type)
    }
}
