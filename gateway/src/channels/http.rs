//! One POST of JSON, and the start of its answer.

use std::{sync::OnceLock, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{Timestamp, fmt::rfc2822};
use porpoise_tls::Trust;
use ring::hmac;
use serde_json::Value;
use url::{Host, Url};

use super::failure::Failure;

const MAX_ANSWER_BYTES: usize = 16 << 10;
const MAX_WAIT_SECONDS: u64 = 3_600;

pub(super) type Judge = fn(&Answer) -> Result<(), Failure>;

pub(super) struct Request {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Request {
    pub fn new(url: Url, body: &Value) -> Self {
        Self { url, headers: Vec::new(), body: body.to_string() }
    }
}

/// HMAC-SHA256, in base64.
pub(super) fn sign(key: &[u8], message: &str) -> String {
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes()))
}

pub(super) struct Answer {
    pub status: u16,
    pub body: String,
    retry_after: Option<Duration>,
}

impl Answer {
    pub fn new(status: u16, body: &str) -> Self {
        Self { status, body: body.trim().into(), retry_after: None }
    }

    pub fn failure(&self, is_refusal: bool) -> Failure {
        let reason = match self.status {
            300..400 => format!("it answered {}, and redirects are not followed", self.status),
            status if self.body.is_empty() => format!("it answered {status}"),
            status => format!("it answered {status}: {}", self.body),
        };
        Failure { reason, is_refusal: is_refusal || self.status == 413, retry_after: self.retry_after }
    }

    /// For a service whose status is its verdict. `is_refusal` counts only if that is a failure.
    pub fn by_status(&self, is_refusal: bool) -> Result<(), Failure> {
        if (200..300).contains(&self.status) { Ok(()) } else { Err(self.failure(is_refusal)) }
    }

    /// For a service whose verdict is a number in the body, where 0 is success. Each of `waits` is a code, and
    /// the seconds to wait after it.
    pub fn by_code(&self, field: &str, refusals: &[i64], waits: &[(i64, u64)]) -> Result<(), Failure> {
        match serde_json::from_str::<Value>(&self.body).ok().and_then(|body| body[field].as_i64()) {
            Some(0) => self.by_status(false),
            Some(code) => {
                let wait = waits.iter().find(|wait| wait.0 == code).map(|wait| Duration::from_secs(wait.1));
                let retry_after = self.retry_after.or(wait);
                Err(Failure { retry_after, ..self.failure(refusals.contains(&code)) })
            }
            None => Err(self.failure(false)),
        }
    }
}

/// The header holds seconds, or a date.
fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let date = rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    let until = date.and_then(|date| u64::try_from(date.as_second() - now.as_second()).ok());
    let seconds = header.parse::<u64>().ok().or(until)?;
    Some(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS)))
}

#[derive(Default)]
pub(super) struct Client {
    /// For this machine, which a proxy cannot reach.
    local: OnceLock<Result<reqwest::Client, String>>,
    remote: OnceLock<Result<reqwest::Client, String>>,
}

impl Client {
    fn reaching(&self, url: &Url) -> Result<reqwest::Client, String> {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let build = || {
            let builder = reqwest::Client::builder()
                .tls_backend_preconfigured(Trust::system().http(None))
                .redirect(reqwest::redirect::Policy::none())
                // Alerts are far apart, and one that is sent on a dead connection must wait for its next try.
                .pool_max_idle_per_host(0)
                .user_agent(concat!("porpoise/", env!("CARGO_PKG_VERSION")));
            let builder = if is_local { builder.no_proxy() } else { builder };
            builder.build().map_err(|error| error.to_string())
        };
        let client = if is_local { &self.local } else { &self.remote };
        client.get_or_init(build).clone()
    }

    pub async fn post(&self, request: Request, now: Timestamp) -> Result<Answer, Failure> {
        let client = self.reaching(&request.url).map_err(Failure::new)?;
        let mut post = client.post(request.url).header("content-type", "application/json");
        for (name, value) in request.headers {
            post = post.header(name, value);
        }
        let mut response = post.body(request.body).send().await.map_err(|error| {
            let cause = porpoise_tls::root_cause(&error.without_url(), "SSL_CERT_FILE");
            Failure::new(format!("cannot reach it: {cause}"))
        })?;
        let mut body = Vec::new();
        // A body that breaks off is judged as far as it came: for most kinds the status has said it all.
        while body.len() < MAX_ANSWER_BYTES {
            let Ok(Some(piece)) = response.chunk().await else { break };
            body.extend_from_slice(&piece[..piece.len().min(MAX_ANSWER_BYTES - body.len())]);
        }
        let header = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        let answer = Answer::new(response.status().as_u16(), &String::from_utf8_lossy(&body));
        Ok(Answer { retry_after: header.and_then(|header| retry_after(header, now)), ..answer })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    #[test]
    fn a_wait_is_seconds_or_a_date_and_at_most_an_hour() {
        let seconds = |header: &str| retry_after(header, samples::now()).map(|wait| wait.as_secs());
        let headers = ["30", "Tue, 14 Nov 2023 22:14:20 GMT", "99999", "soon"];
        assert_eq!(headers.map(seconds), [Some(30), Some(60), Some(3_600), None]);
    }

    #[test]
    fn a_200_without_the_code_for_success_is_a_failure() {
        let judge = |body: &str| Answer::new(200, body).by_code("code", &[1], &[(2, 60)]);
        assert_eq!(judge(r#"{"code":0}"#), Ok(()));
        assert!(judge(r#"{"code":1}"#).unwrap_err().is_refusal);
        assert_eq!(judge(r#"{"code":2}"#).unwrap_err().retry_after, Some(Duration::from_secs(60)));
        for body in [r#"{"code":3}"#, "<html>", "[]", ""] {
            assert!(!judge(body).unwrap_err().is_refusal);
        }
    }
}
