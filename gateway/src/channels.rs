//! Sends one alert to one channel.
//!
//! Each kind has a file that builds its request and judges the answer. Only `http` and `email` open a socket.

mod address;
mod dingtalk;
mod email;
mod failure;
mod feishu;
mod http;
mod pagerduty;
#[cfg(test)]
mod samples;
mod slack;
mod teams;
mod text;
mod webhook;
mod wecom;

use std::time::Duration;

use jiff::Timestamp;
use porpoise_engine::{Destination, Pace, TRY_LASTS, Unsent};
use porpoise_schema::{ChannelKind, api::Alert};
use url::Url;

pub(crate) use address::Address;
use failure::Failure;
use http::{Client, Judge, Request};

/// For the whole of a send.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

const _: () = assert!(SEND_TIMEOUT.as_secs() < TRY_LASTS.as_secs());

pub(crate) fn pace(kind: ChannelKind) -> Pace {
    // There a summary would open an incident of its own, and resolve none.
    Pace { interval: least_interval(kind), takes_summaries: kind != ChannelKind::Pagerduty }
}

/// The least time between two messages to one channel that keeps within the service's documented rate.
fn least_interval(kind: ChannelKind) -> Duration {
    Duration::from_millis(match kind {
        ChannelKind::Webhook => 0,
        // SMTP has no rate of its own.
        ChannelKind::Email | ChannelKind::Slack => 1_000,
        // A workflow may post 25 cards in 5 minutes, and takes a request before it knows whether it can.
        ChannelKind::Teams => 12_500,
        // 20 a minute. At exactly 3 s, a minute could hold 21.
        ChannelKind::Dingtalk | ChannelKind::Wecom => 3_200,
        // 100 a minute.
        ChannelKind::Feishu => 650,
        // 120 a minute.
        ChannelKind::Pagerduty => 550,
    })
}

/// Costs nothing until it first sends.
pub(crate) struct Sender(Client);

impl Sender {
    pub fn new() -> Self {
        Self(Client::default())
    }

    /// Tries once. After a failure that is no refusal, the alert may have arrived all the same.
    pub async fn send(&self, to: Destination, alert: &Alert, now: Timestamp) -> Result<(), Unsent> {
        let address = &Address { kind: to.kind, url: to.url, secret: to.secret };
        let late = || Failure::new(format!("it did not answer in {} s", SEND_TIMEOUT.as_secs()));
        let outcome = tokio::time::timeout(SEND_TIMEOUT, self.deliver(address, alert, now)).await;
        outcome.unwrap_or_else(|_| Err(late())).map_err(|failure| {
            let Failure { reason, is_refusal, retry_after } = failure.without(&address.secrets());
            Unsent { reason, is_refusal, retry_after }
        })
    }

    async fn deliver(&self, address: &Address, alert: &Alert, now: Timestamp) -> Result<(), Failure> {
        let url = Url::parse(&address.url).map_err(|_| Failure::new("its address is not a URL"))?;
        let secret = address.secret.as_deref();
        let (request, judge): (Request, Judge) = match address.kind {
            ChannelKind::Email => return email::send(&url, secret, alert).await,
            ChannelKind::Webhook => (webhook::request(url, secret, alert, now)?, webhook::judge),
            ChannelKind::Slack => (slack::request(url, alert), slack::judge),
            ChannelKind::Teams => (teams::request(url, alert), teams::judge),
            ChannelKind::Dingtalk => (dingtalk::request(url, secret, alert, now), dingtalk::judge),
            ChannelKind::Feishu => (feishu::request(url, secret, alert, now), feishu::judge),
            ChannelKind::Wecom => (wecom::request(url, alert), wecom::judge),
            ChannelKind::Pagerduty => {
                (pagerduty::request(url, secret.unwrap_or_default(), alert), pagerduty::judge)
            }
        };
        judge(&self.0.post(request, now).await?)
    }
}
