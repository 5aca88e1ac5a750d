//! Makes users' text safe to show, and figures easy to read.

use std::fmt::Write;

use jiff::SignedDuration;
use serde_json::{Map, Value};

/// Whether a terminal would act on this character, or reorder the text around it, instead of showing it.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spared: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) && !spared(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The text on one line, with control characters written out.
pub fn clean(text: &str) -> String {
    escape(text, |_| false)
}

/// The same for a line of a log, which keeps its tabs.
pub fn log_line(text: &str) -> String {
    escape(text, |c| c == '\t')
}

/// The same JSON, with escapes for the characters that JSON allows bare but a terminal acts on.
pub fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && acts(c) {
            write!(shown, "\\u{:04x}", u32::from(c)).expect("a string takes any write");
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn value(value: &Value) -> String {
    value.as_str().map_or_else(|| clean(&value.to_string()), clean)
}

/// Params or outputs as `a=1 b=2`, with long values cut short.
pub fn pairs(map: &Map<String, Value>) -> String {
    let pair = |(key, item): (&String, &Value)| {
        format!("{}={}", clean(key), console::truncate_str(&value(item), 200, "..."))
    };
    map.iter().map(pair).collect::<Vec<_>>().join(" ")
}

pub fn elapsed(duration: SignedDuration) -> String {
    let millis = duration.as_millis().max(0);
    let seconds = millis / 1000;
    match seconds {
        0 => format!("{millis}ms"),
        1..60 => format!("{seconds}.{}s", millis % 1000 / 100),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_written_out_and_other_scripts_are_not() {
        assert_eq!(clean("销售\x1b[2J\n\u{9b}\u{202e}"), "销售\\u{1b}[2J\\n\\u{9b}\\u{202e}");
    }

    #[test]
    fn inert_json_means_the_same() {
        let original = Value::from("a\u{7f}\u{9b}\x1b\u{202e}销");
        let shown = inert_json(&original.to_string());
        assert!(!shown.chars().any(acts));
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), original);
    }

    #[test]
    fn durations_keep_two_or_three_figures() {
        let shown = [-5, 42, 1_250, 61_000, 7_380_000].map(|ms| elapsed(SignedDuration::from_millis(ms)));
        assert_eq!(shown, ["0ms", "42ms", "1.2s", "1m01s", "2h03m"]);
    }
}
