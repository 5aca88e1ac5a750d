//! DingTalk's custom robots.

use jiff::Timestamp;
use porpoise_schema::api::Alert;
use serde_json::json;
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request, sign};
use super::text::{CHAT_BYTES, Text, defuse};

/// A link or content that it does not allow, and a message that is too long.
const REFUSALS: [i64; 5] = [430101, 430102, 430103, 430104, 460101];
/// A robot that has sent too fast is shut out for ten minutes.
const WAITS: [(i64, u64); 2] = [(410100, 600), (130101, 600)];

pub(super) fn request(mut url: Url, secret: Option<&str>, alert: &Alert, now: Timestamp) -> Request {
    if let Some(secret) = secret {
        let time = now.as_millisecond().to_string();
        let signature = sign(secret.as_bytes(), &format!("{time}\n{secret}"));
        url.query_pairs_mut().append_pair("timestamp", &time).append_pair("sign", &signature);
    }
    let content = Text::new(alert, defuse, CHAT_BYTES).plain();
    Request::new(url, &json!({"msgtype": "text", "text": {"content": content}}))
}

pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    answer.by_code("errcode", &REFUSALS, &WAITS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    /// The signature is from Python's `hmac`.
    #[test]
    fn the_query_is_signed_and_the_body_fits() {
        let sent = request(samples::url(), Some("SEC1"), &samples::long("\""), samples::now());
        assert_eq!(
            sent.url.query(),
            Some("token=t&timestamp=1700000000000&sign=ukR4%2BWoOOBTGaOauYqugxVrMSFyr92q4hPxJxuOkiio%3D")
        );
        assert!(sent.body.len() < 20_000);
    }
}
