//! WeCom's group robots.

use porpoise_schema::api::Alert;
use serde_json::json;
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request};
use super::text::{Text, defuse};

/// For a message of text. One of Markdown may be twice as long, but has no way to escape.
const MAX_BYTES: usize = 2_048;
/// Content that is invalid, empty or too long.
const REFUSALS: [i64; 3] = [40058, 44004, 45002];
const TOO_FAST: i64 = 45009;

pub(super) fn request(url: Url, alert: &Alert) -> Request {
    let content = Text::new(alert, defuse, MAX_BYTES).plain();
    Request::new(url, &json!({"msgtype": "text", "text": {"content": content}}))
}

pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    answer.by_code("errcode", &REFUSALS, &[(TOO_FAST, 60)])
}
