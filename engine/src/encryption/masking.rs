//! Masks what the gateway itself makes of outputs that hold secrets: reasons, messages, items and params.
//!
//! An expression may cut a secret, change its case or encode it, and an error quotes only its start. So this
//! masks any few bytes in a row that a text shares with a secret.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use porpoise_schema::expr::{self, MASK};
use serde_json::Value;

/// How many bytes in a row give a secret away. A shorter secret is looked for whole.
const WINDOW_BYTES: usize = 6;

pub(crate) struct Masker {
    windows: HashSet<u64>,
    lengths: BTreeSet<usize>,
    /// What it has masked so far, which a task that gets the true value must mask in turn.
    pub found: BTreeSet<String>,
}

/// The bytes as one number, whatever their ASCII case.
fn packed(bytes: &[u8]) -> u64 {
    bytes.iter().fold(1, |packed, byte| (packed << 8) | u64::from(byte.to_ascii_lowercase()))
}

impl Masker {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let mut masker = Self { windows: HashSet::new(), lengths: BTreeSet::new(), found: BTreeSet::new() };
        for secret in secrets.into_iter().filter(|secret| !secret.trim().is_empty()) {
            let quoted = Value::from(secret.as_str()).to_string();
            let spellings = [
                secret.clone(),
                secret.to_uppercase(),
                secret.to_lowercase(),
                quoted[1..quoted.len() - 1].to_owned(),
                expr::in_url(secret),
            ];
            for spelt in BTreeSet::from(spellings) {
                let length = spelt.len().min(WINDOW_BYTES);
                masker.lengths.insert(length);
                masker.windows.extend(spelt.as_bytes().windows(length).map(packed));
            }
        }
        masker
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    pub fn text(&mut self, text: &str) -> String {
        let (mut shown, mut copied) = (String::new(), 0);
        for span in self.spans(text) {
            shown.extend([&text[copied..span.start], MASK]);
            copied = span.end;
            self.found.insert(text[span].to_owned());
        }
        shown + &text[copied..]
    }

    /// Masks only what an error quotes from elsewhere than `source`, since its other words may be a secret's
    /// too, as `postgres://` is.
    pub fn quotations(&mut self, error: &str, source: &str) -> String {
        let last = error.matches('`').count();
        let parts = error.split('`').enumerate().map(|(at, part)| {
            if at == 0 || at == last || source.contains(part) { part.into() } else { self.text(part) }
        });
        Vec::from_iter(parts).join("`")
    }

    /// Masks each name and value by itself.
    pub fn value(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Number(number) if self.text(&number.to_string()).contains(MASK) => MASK.into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(name, it)| (self.text(name), self.value(it))).collect()
            }
            other => other.clone(),
        }
    }

    /// In order and apart.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for start in 0..text.len() {
            let shares = |length: &&usize| {
                text.as_bytes()
                    .get(start..start + **length)
                    .is_some_and(|it| self.windows.contains(&packed(it)))
            };
            let Some(length) = self.lengths.iter().rev().find(shares) else { continue };
            let span = text.floor_char_boundary(start)..text.ceil_char_boundary(start + length);
            match spans.last_mut().filter(|last| last.end >= span.start) {
                Some(last) => last.end = last.end.max(span.end),
                None => spans.push(span),
            }
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hiding(secrets: &[&str]) -> Masker {
        Masker::new(&Vec::from_iter(secrets.iter().map(|it| it.to_string())))
    }

    #[test]
    fn a_secret_is_hidden_when_cut_encoded_or_in_another_case() {
        for (secret, text, shown) in [
            ("sales", "sales_2026, SALES, sale", "***_2026, ***, sale"),
            ("marlin/4471 reef", "`marlin/44...` and 4471 REEF!", "`***...` and ***!"),
            ("a\"b/c", r#"a\"b/c a%22b%2Fc"#, "*** ***"),
            ("пароль", "<ПАРОЛЬ> порт", "<***> порт"),
            (" ", "a b", "a b"),
        ] {
            assert_eq!(hiding(&[secret]).text(text), shown);
        }
    }

    #[test]
    fn a_value_keeps_its_shape_and_tells_what_was_hidden() {
        let mut masker = hiding(&["prod", "4471"]);
        let shown = masker.value(&json!({"Products": [44710, 7, "prod", null]}));
        assert_eq!(shown, json!({"***ucts": ["***", 7, "***", null]}));
        assert_eq!(Vec::from_iter(masker.found), ["4471", "Prod", "prod"]);
    }
}
