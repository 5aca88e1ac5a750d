//! Webhooks, apart from HTTP's own plumbing: who sent a delivery, what it says, and how much may come.

pub(crate) mod event;
pub(crate) mod limits;
pub(crate) mod verify;

use axum::http::HeaderMap;

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}
