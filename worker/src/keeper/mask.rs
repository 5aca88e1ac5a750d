//! Replaces secrets with `***`, however the text that holds them is split into writes or lines.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    ops::Range,
};

use aho_corasick::{
    Anchored,
    automaton::{Automaton, StateID},
    nfa::contiguous::NFA,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

const MASK: &str = "***";
/// A shorter part of a secret is too likely to appear by chance: a password, and a line or an encoding.
const MIN_PASSWORD: usize = 4;
const MIN_PART: usize = 8;
/// No secret is looked for across more line breaks in a row, which bounds what is held back.
const MAX_BREAKS: usize = 64;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The parts of a secret that give it away alone.
fn parts(secret: &str) -> Vec<String> {
    let mut parts = vec![secret.to_owned(), secret.trim().to_owned()];
    parts.extend(secret.lines().map(str::trim).filter(|line| line.len() >= MIN_PART).map(Into::into));
    if let Some((scheme, rest)) = secret.trim().split_once("://") {
        let login = rest.rsplit_once('@').map(|(login, _)| login);
        let password = login.and_then(|login| login.split_once(':')).map(|(_, password)| password);
        for text in [login.filter(|_| password.is_some()), password]
            .into_iter()
            .flatten()
            .filter(|it| it.len() >= MIN_PASSWORD)
        {
            parts.extend([text.into(), percent_decode_str(text).decode_utf8_lossy().into()]);
        }
        // A hook's URL keeps its key in its path, which servers repeat in their errors.
        let path = rest.find('/').map(|slash| &rest[slash..]);
        parts.extend(
            path.filter(|path| scheme.starts_with("http") && path.len() >= 2 * MIN_PART).map(Into::into),
        );
    }
    parts
}

/// The ways in which programs commonly write a text.
fn spellings(text: &str) -> Vec<String> {
    let in_url = utf8_percent_encode(text, ESCAPED).to_string();
    let quoted = Value::from(text).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let ascii = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), |it| char::from(it).into())
    };
    let mut all = vec![
        text.to_owned(),
        in_url.replace("%20", "+"),
        in_url.replace("%2F", "/"),
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        in_url,
        in_json.encode_utf16().map(ascii).collect(),
        in_json.to_owned(),
    ];
    // Inside a longer text it may start at any of three offsets. The characters at its ends then depend on
    // its neighbours, and are left out.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], text.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let encoded = [BASE64_STANDARD_NO_PAD.encode(&shifted), BASE64_URL_SAFE_NO_PAD.encode(&shifted)];
        all.extend(encoded.iter().filter(|_| own.len() >= MIN_PART).map(|it| it[own.clone()].to_owned()));
    }
    all
}

/// `None` inside if there is nothing to hide.
pub(super) struct Masker(Option<(NFA, StateID)>);

impl Masker {
    pub fn new(secrets: &[String]) -> io::Result<Self> {
        let texts = secrets.iter().flat_map(|secret| parts(secret)).filter(|part| !part.trim().is_empty());
        let joined = |text: String| text.bytes().filter(|&byte| !is_break(byte)).collect();
        let patterns: BTreeSet<Vec<u8>> = texts.flat_map(|text| spellings(&text)).map(joined).collect();
        if patterns.is_empty() {
            return Ok(Self(None));
        }
        let matcher = NFA::new(patterns).map_err(io::Error::other)?;
        let start = matcher.start_state(Anchored::No).map_err(io::Error::other)?;
        Ok(Self(Some((matcher, start))))
    }

    pub fn stream(&self) -> Stream<'_> {
        let state = self.0.as_ref().map(|(_, start)| *start).unwrap_or_default();
        Stream {
            masker: self,
            state,
            held: VecDeque::new(),
            seen: 0,
            released: 0,
            breaks: 0,
            spans: VecDeque::new(),
            hiding: false,
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut stream = self.stream();
        String::from_utf8_lossy(&[stream.push(text.into()), stream.finish()].concat()).into()
    }

    /// Masks each name and value by itself, so that the result is still JSON.
    pub fn json(&self, json: Vec<u8>) -> Vec<u8> {
        if self.0.is_none() {
            return json;
        }
        serde_json::from_slice(&json)
            .map(|value| self.value(value).to_string().into_bytes())
            .unwrap_or_default()
    }

    fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Number(number) if self.text(&number.to_string()).contains(MASK) => MASK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(name, it)| (self.text(&name), self.value(it))).collect()
            }
            other => other,
        }
    }
}

/// It holds back whatever may be the start of a secret. Positions count the bytes that are not line breaks.
pub(super) struct Stream<'a> {
    masker: &'a Masker,
    state: StateID,
    held: VecDeque<u8>,
    seen: usize,
    released: usize,
    /// Line breaks since the last other byte.
    breaks: usize,
    /// What is to be hidden, in order and apart.
    spans: VecDeque<Range<usize>>,
    /// The last byte released was hidden.
    hiding: bool,
}

impl Stream<'_> {
    pub fn push(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let Some((matcher, start)) = &self.masker.0 else { return bytes };
        let mut safe = self.released;
        for &byte in &bytes {
            if is_break(byte) {
                self.breaks += 1;
                self.state = if self.breaks > MAX_BREAKS { *start } else { self.state };
            } else {
                (self.seen, self.breaks) = (self.seen + 1, 0);
                self.state = matcher.next_state(Anchored::No, self.state, byte);
                if matcher.is_match(self.state) {
                    let found =
                        (0..matcher.match_len(self.state)).map(|at| matcher.match_pattern(self.state, at));
                    self.hide(found.map(|pattern| matcher.pattern_len(pattern)).max().unwrap_or(0));
                }
            }
            safe = if self.state == *start { self.seen } else { safe };
        }
        self.held.extend(bytes);
        self.release(safe.max(self.seen.saturating_sub(matcher.max_pattern_len())))
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.seen)
    }

    fn hide(&mut self, length: usize) {
        let mut start = self.seen - length;
        while let Some(last) = self.spans.pop_back_if(|last| last.end >= start) {
            start = start.min(last.start);
        }
        self.spans.push_back(start..self.seen);
    }

    /// Everything before the position `safe`, and the line breaks that follow it. Breaks are never hidden.
    fn release(&mut self, safe: usize) -> Vec<u8> {
        let mut text = Vec::new();
        while let Some(byte) = self.held.pop_front_if(|byte| is_break(*byte) || self.released < safe) {
            let hidden =
                !is_break(byte) && self.spans.front().is_some_and(|span| span.contains(&self.released));
            match (hidden, std::mem::replace(&mut self.hiding, hidden)) {
                (false, _) => text.push(byte),
                (true, false) => text.extend(MASK.bytes()),
                (true, true) => {}
            }
            self.released += usize::from(!is_break(byte));
            self.spans.pop_front_if(|span| span.end <= self.released);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    /// The same for every size of write, or it panics.
    fn masked(secrets: &[&str], text: &str) -> String {
        let masker = Masker::new(&Vec::from_iter(secrets.iter().map(|it| it.to_string()))).unwrap();
        let whole = masker.text(text);
        for size in 1..text.len() {
            let mut stream = masker.stream();
            let mut log: Vec<_> =
                text.as_bytes().chunks(size).flat_map(|it| stream.push(it.into())).collect();
            log.extend(stream.finish());
            assert_eq!(String::from_utf8(log).unwrap(), whole, "writes of {size}");
        }
        whole
    }

    #[test]
    fn a_secret_is_hidden_across_writes_and_lines() {
        assert_eq!(
            masked(&["hunter22"], "a hunter22 b hunt\r\ner22, hunter2"),
            "a *** b ***\r\n***, hunter2"
        );
        assert_eq!(masked(&["abcd", "cdef", "b"], "xabcdefx abc"), "x***x a***c");
        assert_eq!(masked(&["aaa"], "aa aaaaaaa"), "aa ***");
        assert_eq!(masked(&["first line\nsecond line\n"], "only second line!"), "only ***!");
        assert_eq!(masked(&[" \n"], "a b\n"), "a b\n");
    }

    #[test]
    fn its_common_encodings_are_hidden_too() {
        let secret = "pä ss/\"w\"~rd";
        for spelt in [
            "p%C3%A4%20ss%2F%22w%22~rd",
            "p%C3%A4+ss%2F%22w%22%7Erd",
            "p%C3%A4%20ss/%22w%22~rd",
            r#"p\u00e4 ss/\"w\"~rd"#,
        ] {
            assert_eq!(masked(&[secret], &format!("<{spelt}>")), "<***>");
        }
        for user in ["", "a", "ab"] {
            let left = masked(&[secret], &BASE64_STANDARD.encode(format!("{user}{secret}\n")));
            assert!(left.contains(MASK) && left.len() <= 10, "{left}");
        }
    }

    #[test]
    fn a_urls_password_is_hidden_alone() {
        assert_eq!(
            masked(&["postgres://app:s%40fe@db/sales"], "app, s@fe, s%40fe, sales"),
            "app, ***, ***, sales"
        );
    }

    #[test]
    fn outputs_stay_json() {
        let masker = Masker::new(&["73519".into(), "\":".into()]).unwrap();
        let json = masker.json(br#"{"a":[735190,"x73519",1.5],"73519":null}"#.into());
        assert_eq!(String::from_utf8(json).unwrap(), r#"{"a":["***","x***",1.5],"***":null}"#);
    }

    #[test]
    fn what_is_held_back_is_bounded() {
        let masker = Masker::new(&["aab".into()]).unwrap();
        for endless in [b'a', b'\n'] {
            let mut stream = masker.stream();
            stream.push(b"a".into());
            stream.push(vec![endless; 10_000]);
            assert!(stream.held.len() <= 3);
        }
    }
}
