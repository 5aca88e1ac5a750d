//! Bounds the starts that are in a gateway at once, from before their bodies are read until their commit.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    Problem,
    extract::{self, MAX_JSON_BYTES},
};
use crate::StartError;

const ROOM_BYTES: usize = 32 << 20;
/// What a start is taken to cost besides its body.
const START_BYTES: usize = 8 << 10;
/// Shorter than for other bodies, since one that stalls keeps others out.
const BODY_WITHIN: Duration = Duration::from_secs(30);

pub(crate) struct Admission(Semaphore);

impl Default for Admission {
    fn default() -> Self {
        Self(Semaphore::new(ROOM_BYTES))
    }
}

impl Admission {
    /// Reads a start's body if there is room. One that does not state its length counts as the largest until it has come.
    pub(super) async fn admit(&self, body: Body) -> Result<(SemaphorePermit<'_>, Bytes), Problem> {
        let stated = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_JSON_BYTES as u64) as usize;
        let Ok(mut room) = self.0.try_acquire_many((stated + START_BYTES) as u32) else {
            // A connection with a body left unread would be closed, perhaps before its client has the answer.
            extract::discard(body, BODY_WITHIN).await;
            return Err(StartError::Busy.into());
        };
        let bytes = extract::bytes_within(body, extract::BODY, MAX_JSON_BYTES, BODY_WITHIN).await?;
        drop(room.split(stated.saturating_sub(bytes.len())));
        Ok((room, bytes))
    }
}
