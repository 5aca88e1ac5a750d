//! Makes users' text safe to show, and figures easy to read.

use jiff::SignedDuration;
use serde_json::{Map, Value};

/// Whether a terminal would act on this character, or reorder the text around it, instead of showing it.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each control character but `kept` with what `written` gives.
fn escape(text: &str, kept: Option<char>, written: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) && Some(c) != kept {
            shown += &written(c);
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The text on one line, with control characters written out.
pub fn clean(text: &str) -> String {
    escape(text, None, |c| c.escape_default().to_string())
}

/// The same for a line of a log, which keeps its tabs.
pub fn log_line(text: &str) -> String {
    escape(text, Some('\t'), |c| c.escape_default().to_string())
}

/// The same JSON, with escapes for the characters that JSON allows bare but a terminal acts on.
pub fn clean_json(json: &str) -> String {
    escape(json, Some('\n'), |c| format!("\\u{:04x}", u32::from(c)))
}

/// Names in one cell of a table.
pub fn list(names: &[String]) -> String {
    if names.is_empty() { "-".into() } else { clean(&names.join(",")) }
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

/// `a, b, and 3 more`.
pub fn first_of(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let rest = (names.len() > most).then(|| format!("and {} more", names.len() - most));
    Vec::from_iter(names.take(most).chain(rest)).join(", ")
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
    fn escaped_json_means_the_same() {
        let original = Value::from("a\u{7f}\u{9b}\x1b\u{202e}销");
        let shown = clean_json(&original.to_string());
        assert!(!shown.chars().any(is_control));
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), original);
    }

    #[test]
    fn durations_keep_two_or_three_figures() {
        let shown = [-5, 42, 1_250, 61_000, 7_380_000].map(|ms| elapsed(SignedDuration::from_millis(ms)));
        assert_eq!(shown, ["0ms", "42ms", "1.2s", "1m01s", "2h03m"]);
    }
}
