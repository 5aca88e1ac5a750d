//! Bounds the starts that are in a gateway at once, from before their bodies are read until their commit.

use axum::body::{Body, HttpBody};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    Problem,
    extract::{self, MAX_JSON_BYTES},
};
use crate::StartError;

const ROOM_BYTES: usize = 32 << 20;
/// What a start is taken to cost besides its body.
const START_BYTES: usize = 8 << 10;

pub(crate) struct Admission(Semaphore);

impl Default for Admission {
    fn default() -> Self {
        Self(Semaphore::new(ROOM_BYTES))
    }
}

impl Admission {
    /// A body that does not state its length counts as the largest.
    pub(super) async fn admit(&self, body: Body) -> Result<(SemaphorePermit<'_>, Body), Problem> {
        let stated = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_JSON_BYTES as u64);
        match self.0.try_acquire_many(stated as u32 + START_BYTES as u32) {
            Ok(room) => Ok((room, body)),
            Err(_) => {
                // A connection with a body left unread would be closed, perhaps before its client has the answer.
                extract::discard(body).await;
                Err(StartError::Busy.into())
            }
        }
    }
}
