//! Webhooks, apart from HTTP's own plumbing: who sent a delivery, what it says, and how much may come.

pub(crate) mod event;
mod limits;
pub(crate) mod verify;

use axum::http::HeaderMap;

pub(crate) use self::limits::{MAX_BODY_BYTES, MAX_PER_SECOND, RateLimits};

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}
