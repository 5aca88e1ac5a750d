//! Slack's incoming webhooks.

use porpoise_schema::api::Alert;
use serde_json::{Value, json};
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request};
use super::text::{LINK_LABEL, Text};

/// A section holds 3,000 characters, and one part may take nearly all of a message.
const MAX_BYTES: usize = 3_000;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn request(url: Url, alert: &Alert) -> Request {
    let Text { title, reason, log, link } = Text::new(alert, escape, MAX_BYTES);
    let section = |text: &String| json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
    let parts = [&title, &reason, &log].into_iter().filter(|part| !part.is_empty());
    let mut blocks: Vec<Value> = parts.map(section).collect();
    let link = format!("<{}|{LINK_LABEL}>", escape(&link));
    blocks.push(json!({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}}));
    // `text` is what a notification shows.
    Request::new(url, &json!({"text": title, "mrkdwn": false, "unfurl_links": false, "blocks": blocks}))
}

pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    let refusals = ["invalid_payload", "invalid_blocks", "no_text"];
    answer.by_status(refusals.iter().any(|word| answer.body.starts_with(word)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    #[test]
    fn only_the_link_is_markup() {
        let body = request(samples::url(), &samples::long(samples::MARKUP)).body;
        assert_eq!((body.matches('<').count(), body.matches(r#""type":"mrkdwn""#).count()), (1, 1));
    }

    #[test]
    fn a_dead_channel_is_no_refusal() {
        assert!(judge(&Answer::new(400, "invalid_blocks")).unwrap_err().is_refusal);
        assert!(!judge(&Answer::new(410, "channel_is_archived")).unwrap_err().is_refusal);
    }
}
