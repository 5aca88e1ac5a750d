//! Why a channel did not take an alert.

use std::time::Duration;

use super::text;

const MAX_REASON_BYTES: usize = 400;

#[derive(Debug, PartialEq)]
pub(crate) struct Failure {
    /// One short line, without the secret parts of the address.
    pub reason: String,
    /// This very message will never be taken. Otherwise the channel is down, busy or wrongly set up.
    pub is_refusal: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_refusal: false, retry_after: None }
    }

    /// Makes it fit to show: a server may quote the request in its answer.
    pub(super) fn without(self, secrets: &[String]) -> Self {
        let reason = secrets.iter().fold(self.reason, |reason, secret| reason.replace(secret, "***"));
        Self { reason: text::head(&text::line(&reason), MAX_REASON_BYTES), ..self }
    }
}
