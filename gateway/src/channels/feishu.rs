//! The custom bots of Feishu and Lark.

use jiff::Timestamp;
use porpoise_schema::api::Alert;
use serde_json::json;
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request, sign};
use super::text::{CHAT_BYTES, Text, defuse};

const MALFORMED: i64 = 9499;
const TOO_FAST: i64 = 11232;

pub(super) fn request(url: Url, secret: Option<&str>, alert: &Alert, now: Timestamp) -> Request {
    let text = Text::new(alert, defuse, CHAT_BYTES).plain();
    let mut body = json!({"msg_type": "text", "content": {"text": text}});
    if let Some(secret) = secret {
        let time = now.as_second().to_string();
        // The time and the secret are the key, and the message is empty.
        body["sign"] = sign(format!("{time}\n{secret}").as_bytes(), "").into();
        body["timestamp"] = time.into();
    }
    Request::new(url, &body)
}

pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    // The code for a malformed body also comes with the words "too many request".
    let is_busy = answer.status == 429 || answer.body.to_ascii_lowercase().contains("too many request");
    let refusals: &[i64] = if is_busy { &[] } else { &[MALFORMED] };
    answer.by_code("code", refusals, &[(TOO_FAST, 60)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    /// The signature is from Python's `hmac`.
    #[test]
    fn the_body_is_signed_and_fits_and_mentions_nobody() {
        for piece in ["\"", samples::MARKUP] {
            let body = request(samples::url(), Some("SEC1"), &samples::long(piece), samples::now()).body;
            assert!(body.contains(r#""sign":"s3Va4ru9IQUY6HTJcYx7OEVyXl0V0S/y32v4ZbfOHCI=""#));
            assert!(body.contains(r#""timestamp":"1700000000""#));
            assert!(body.len() < 20_000 && !body.contains("<at"));
        }
    }
}
