//! Bounds the starts that are in a gateway at once, from when their bodies have come until their commit.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::StartError;

const ADMITTED_BYTES: usize = 32 << 20;
/// What a start is taken to cost besides its body.
const START_BYTES: usize = 8 << 10;

pub(crate) struct Admission(Semaphore);

impl Default for Admission {
    fn default() -> Self {
        Self(Semaphore::new(ADMITTED_BYTES))
    }
}

impl Admission {
    pub(super) fn admit(&self, body: &[u8]) -> Result<SemaphorePermit<'_>, StartError> {
        self.0.try_acquire_many((body.len() + START_BYTES) as u32).map_err(|_| StartError::Busy)
    }
}
