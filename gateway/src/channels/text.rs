//! An alert's words, made harmless and cut to size.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use porpoise_schema::api::Alert;

/// JSON at most doubles clean text, so this keeps a request under the 20 KB that the strictest services take.
pub(super) const CHAT_BYTES: usize = 8_000;
pub(super) const LINK_LABEL: &str = "Open in Porpoise";
const MAX_TITLE_BYTES: usize = 250;
const MAX_LINK_BYTES: usize = 1_000;
const LOG_LABEL: &str = "End of the log:\n";
const CUT: &str = "…";

/// The parts of a message. Only `log` may be empty.
pub(super) struct Text {
    pub title: String,
    pub reason: String,
    pub log: String,
    pub link: String,
}

impl Text {
    /// All parts fit in `max_bytes`, with a blank line between them. That must leave room for a title and a link.
    pub fn new(alert: &Alert, escape: fn(&str) -> String, max_bytes: usize) -> Self {
        let title = match alert.project.is_default() {
            true => line(&alert.title),
            false => line(&format!("[{}] {}", alert.project, alert.title)),
        };
        let title = head(&escape(&title), MAX_TITLE_BYTES);
        let link = head(&line(&alert.url), MAX_LINK_BYTES);
        let reason = escape(&clean(&alert.reason));
        let reason = if reason.is_empty() { line(&alert.event) } else { reason };
        let log = escape(&clean(alert.log.as_deref().unwrap_or_default()));
        let room = max_bytes - title.len() - link.len() - LOG_LABEL.len() - 3 * "\n\n".len();
        // Each of the two has half of the room, and what the other leaves.
        let reason = head(&reason, room - log.len().min(room / 2));
        let log =
            if log.is_empty() { log } else { format!("{LOG_LABEL}{}", tail(&log, room - reason.len())) };
        Self { title, reason, log, link }
    }

    /// The link comes before the log, so that no line of a log can pass for it.
    pub fn plain(self) -> String {
        [self.title, self.reason, self.link, self.log].join("\n\n").trim_end().into()
    }
}

/// Puts a space of no width into whatever could start a mention, a tag, a named link or a card's function.
pub(super) fn defuse(text: &str) -> String {
    let text = text.replace('@', "@\u{200b}").replace('<', "<\u{200b}");
    text.replace("](", "]\u{200b}(").replace("{{", "{\u{200b}{\u{200b}")
}

/// Without a terminal's colours, control characters other than line feeds and tabs, or marks that reorder text.
fn clean(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\u{1b}' if rest.next_if_eq(&'[').is_some() => {
                while rest.next_if(|next| (' '..='?').contains(next)).is_some() {}
                rest.next_if(|next| ('@'..='~').contains(next));
            }
            '\r' if rest.peek() == Some(&'\n') => {}
            '\r' | '\n' | '\u{2028}' | '\u{2029}' => kept.push('\n'),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            _ if next.is_control() && next != '\t' => {}
            _ => kept.push(next),
        }
    }
    kept.trim_end().into()
}

pub(super) fn line(text: &str) -> String {
    clean(text).replace(['\n', '\t'], " ")
}

pub(super) fn head(text: &str, max_bytes: usize) -> String {
    match text.len() <= max_bytes {
        true => text.into(),
        false => format!("{}{CUT}", &text[..text.floor_char_boundary(max_bytes - CUT.len())]),
    }
}

fn tail(text: &str, max_bytes: usize) -> String {
    match text.len() <= max_bytes {
        true => text.into(),
        false => format!("{CUT}{}", &text[text.ceil_char_boundary(text.len() - max_bytes + CUT.len())..]),
    }
}

/// The alert's id, in characters that any header may hold.
pub(super) fn id(alert: &Alert) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(&alert.id, ENCODED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::samples;

    #[test]
    fn a_message_says_what_and_why_with_a_link_and_a_clean_log() {
        let alert =
            Alert { log: Some("\u{1b}[1;31mno\u{1b}[0m\r\nrows\0\u{202e}\n".into()), ..samples::alert() };
        assert_eq!(
            Text::new(&alert, defuse, 2048).plain(),
            "sales failed\n\nload exited with 1\n\nhttps://example.com/runs/1\n\nEnd of the log:\nno\nrows"
        );
    }

    #[test]
    fn long_text_keeps_the_start_of_the_reason_and_the_end_of_the_log() {
        for max_bytes in 2048..2056 {
            let text = Text::new(&samples::long("数🐬"), defuse, max_bytes).plain();
            assert!((max_bytes - 8..=max_bytes).contains(&text.len()), "{}", text.len());
            assert!(text.contains("\n\nfirst") && text.contains("/runs/1\n") && text.ends_with("last"));
        }
    }

    #[test]
    fn markup_is_broken_and_reads_the_same() {
        let text = defuse(samples::MARKUP);
        assert!(["@all", "<!", "<@", "<at", "<a ", "](", "{{"].iter().all(|start| !text.contains(start)));
        assert_eq!(text.replace('\u{200b}', ""), samples::MARKUP);
    }
}
