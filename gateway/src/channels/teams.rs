//! Microsoft Teams: a workflow's webhook, or the older connector. Both take an Adaptive Card.

use porpoise_schema::api::Alert;
use serde_json::{Value, json};
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request};
use super::text::{CHAT_BYTES, LINK_LABEL, Text, defuse};

pub(super) fn request(url: Url, alert: &Alert) -> Request {
    let Text { title, reason, log, link } = Text::new(alert, defuse, CHAT_BYTES);
    // A `TextBlock` is read as Markdown, and a `TextRun` is not.
    let runs = [
        json!({"type": "TextRun", "text": title, "weight": "Bolder", "size": "Medium"}),
        json!({"type": "TextRun", "text": reason}),
        json!({"type": "TextRun", "text": log, "fontType": "Monospace", "size": "Small"}),
    ];
    let runs = runs.iter().filter(|run| run["text"] != "");
    let body: Vec<Value> = runs.map(|run| json!({"type": "RichTextBlock", "inlines": [run]})).collect();
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": LINK_LABEL, "url": link}],
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    Request::new(url, &json!({"type": "message", "attachments": [attachment]}))
}

/// A connector answers 200 and puts the status that Teams gave it into a sentence. A workflow's own 400 is no
/// refusal, since it may mean that the workflow is turned off.
pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    match answer.body.split_once("returned HTTP error ") {
        Some((_, status)) => Err(answer.failure(status.starts_with("400") || status.starts_with("413"))),
        None if answer.body.contains("delivery failed") => Err(answer.failure(false)),
        None => answer.by_status(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    #[test]
    fn a_card_is_small_and_has_no_markup() {
        for piece in ["\"", "数", samples::MARKUP] {
            let body = request(samples::url(), &samples::long(piece)).body;
            assert!(body.len() < 20_000 && !body.contains("<at") && !body.contains("\"TextBlock"));
        }
    }

    #[test]
    fn a_connectors_error_comes_with_a_200() {
        let inner = |status: u16| {
            judge(&Answer::new(200, &format!("Microsoft Teams endpoint returned HTTP error {status} with")))
        };
        assert!(inner(413).unwrap_err().is_refusal && !inner(429).unwrap_err().is_refusal);
        assert!(judge(&Answer::new(200, "1")).is_ok() && judge(&Answer::new(202, "")).is_ok());
    }
}
