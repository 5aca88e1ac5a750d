//! Replaces secrets with `***`, however the text that holds them is split into writes or lines.

mod parts;
mod spellings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::{io, mem, ops::Range};

use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::{Anchored, nfa::contiguous::NFA};
use porpoise_proto::MASK;
use serde_json::{Map, Value};

use self::spellings::{Edges, is_base64};

/// No secret is looked for across more line breaks in a row, which bounds what is held back.
const MAX_BREAKS: usize = 64;

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn joined(text: &str) -> Vec<u8> {
    text.bytes().filter(|&byte| !is_break(byte)).collect()
}

/// `None` inside if there is nothing to hide.
pub(super) struct Masker(Option<Patterns>);

struct Patterns {
    matcher: NFA,
    start: StateID,
    anchored_start: StateID,
    parts: Vec<String>,
    /// For each pattern, the part that it spells, and what is hidden around it.
    spelt: Vec<(usize, Edges)>,
    /// Those of all patterns together.
    edges: Edges,
}

impl Masker {
    pub fn new(secrets: &[String]) -> io::Result<Self> {
        let parts = Vec::from_iter(BTreeSet::from_iter(secrets.iter().flat_map(|secret| parts::of(secret))));
        let (mut patterns, mut all_edges) = (BTreeMap::new(), Edges::default());
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            for (text, edges) in spellings::of(part) {
                patterns.entry(joined(&text)).or_insert((index, edges)).1.merge(edges);
                all_edges.merge(edges);
            }
        }
        if patterns.is_empty() {
            return Ok(Self(None));
        }
        let matcher = NFA::new(patterns.keys()).map_err(io::Error::other)?;
        let start = matcher.start_state(Anchored::No).map_err(io::Error::other)?;
        let anchored_start = matcher.start_state(Anchored::Yes).map_err(io::Error::other)?;
        let spelt = patterns.into_values().collect();
        Ok(Self(Some(Patterns { matcher, start, anchored_start, parts, spelt, edges: all_edges })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn stream(&self) -> Stream<'_> {
        let state = self.0.as_ref().map(|patterns| patterns.start).unwrap_or_default();
        Stream { patterns: self.0.as_ref(), state, ..Stream::default() }
    }

    pub fn text(&self, text: &str) -> String {
        self.text_recording(text, &mut BTreeSet::new())
    }

    /// Adds to `found` what it hides, and the parts of secrets that this spells.
    fn text_recording(&self, text: &str, found: &mut BTreeSet<String>) -> String {
        let Some(patterns) = &self.0 else { return text.into() };
        let mut stream = self.stream();
        stream.scan(patterns, text.as_bytes());
        if stream.spans.is_empty() {
            return text.into();
        }
        let joined = joined(text);
        found.extend(stream.spans.iter().map(|span| String::from_utf8_lossy(&joined[span.clone()]).into()));
        found.extend(stream.found.iter().map(|&part| patterns.parts[part].clone()));
        String::from_utf8_lossy(&stream.finish()).into()
    }

    /// Masks each name and value by itself, so that the result is still JSON.
    pub fn object(&self, fields: Map<String, Value>, found: &mut BTreeSet<String>) -> Map<String, Value> {
        let mut shown = Map::new();
        for (name, value) in fields {
            let mut name = self.text_recording(&name, found);
            if shown.contains_key(&name) {
                name = format!("{name} {}", shown.len() + 1);
            }
            shown.insert(name, self.value(value, found));
        }
        shown
    }

    fn value(&self, value: Value, found: &mut BTreeSet<String>) -> Value {
        match value {
            Value::String(text) => self.text_recording(&text, found).into(),
            Value::Number(number) if self.text_recording(&number.to_string(), found).contains(MASK) => {
                MASK.into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.value(item, found)).collect(),
            Value::Object(fields) => self.object(fields, found).into(),
            other => other,
        }
    }
}

impl Patterns {
    fn one_starts_with(&self, mut text: impl Iterator<Item = u8>) -> bool {
        let step = |state, byte| {
            Some(self.matcher.next_state(Anchored::Yes, state, byte)).filter(|&it| !self.matcher.is_dead(it))
        };
        text.try_fold(self.anchored_start, step).is_some()
    }
}

/// It holds back whatever may be the start of a secret, and no more, so that an unfinished line shows.
/// Positions count the bytes that are not line breaks.
#[derive(Default)]
pub(super) struct Stream<'a> {
    patterns: Option<&'a Patterns>,
    state: StateID,
    held: VecDeque<u8>,
    /// The last bytes, without line breaks, among which an unfinished secret would start.
    open: VecDeque<u8>,
    seen: usize,
    released: usize,
    /// Line breaks since the last other byte.
    breaks: usize,
    /// What is to be hidden, in order and apart.
    spans: VecDeque<Range<usize>>,
    /// A secret in base64 has ended, and the next character holds its last bits.
    hides_next: bool,
    /// The last byte released was hidden.
    hiding: bool,
    /// The parts that have been seen.
    found: BTreeSet<usize>,
}

impl Stream<'_> {
    pub fn push(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(patterns) = self.patterns else { return bytes };
        self.scan(patterns, &bytes);
        while !patterns.one_starts_with(self.open.iter().copied()) {
            self.open.pop_front();
        }
        let mut safe = self.seen - self.open.len();
        // Waiting for the next line would delay the end of most, and base64 is wrapped between its groups of four.
        let is_line_end = self.open.is_empty() && self.breaks > 0;
        if !is_line_end
            && self.before(self.open.len()).is_some_and(|byte| patterns.edges.may_start_with(byte))
        {
            safe -= 1;
        }
        self.release(safe)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.seen)
    }

    fn scan(&mut self, patterns: &Patterns, bytes: &[u8]) {
        let Patterns { matcher, start, spelt, .. } = patterns;
        for &byte in bytes {
            self.held.push_back(byte);
            if is_break(byte) {
                self.breaks += 1;
                if self.breaks > MAX_BREAKS {
                    self.state = *start;
                    self.open.clear();
                }
                continue;
            }
            (self.seen, self.breaks) = (self.seen + 1, 0);
            if mem::take(&mut self.hides_next) && is_base64(byte) {
                self.hide(1);
            }
            self.state = matcher.next_state(Anchored::No, self.state, byte);
            self.open.push_back(byte);
            if self.state == *start {
                self.open.clear();
            } else if self.open.len() > matcher.max_pattern_len() {
                self.open.pop_front();
            }
            let matches = if matcher.is_match(self.state) { matcher.match_len(self.state) } else { 0 };
            for pattern in (0..matches).map(|at| matcher.match_pattern(self.state, at)).collect::<Vec<_>>() {
                let ((part, edges), length) = (spelt[pattern.as_usize()], matcher.pattern_len(pattern));
                let has_edge =
                    edges.before != 0 && self.before(length).is_some_and(|it| edges.may_start_with(it));
                self.hide(length + usize::from(has_edge));
                self.hides_next |= edges.after;
                self.found.insert(part);
            }
        }
    }

    /// The byte before the last `count`, if it is still held.
    fn before(&self, count: usize) -> Option<u8> {
        self.held.iter().rev().copied().filter(|&byte| !is_break(byte)).nth(count)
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
            match (hidden, mem::replace(&mut self.hiding, hidden)) {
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
    use base64::Engine;
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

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
    fn a_shells_quoting_is_hidden_too() {
        assert_eq!(masked(&["it's a$ecret"], r"'it'\''s a$ecret' it\'s\ a\$ecret"), "'***' ***");
    }

    #[test]
    fn a_urls_password_is_hidden_alone() {
        assert_eq!(
            masked(&["postgres://app:s%40fe@db/sales"], "app, s@fe, s%40fe, sales"),
            "app, ***, ***, sales"
        );
    }

    #[test]
    fn no_bit_of_a_secret_shows_in_base64_at_any_alignment() {
        for alphabet in [BASE64_STANDARD, BASE64_URL_SAFE] {
            for (one, other) in
                [("pwd?", "_7ä"), ("sales", "~>?!0"), ("marlin", "0?>~é"), ("hunter2", "Z?>~ab\t")]
            {
                for before in ["", "a", "a:", "us:"] {
                    for after in ["", "\n", "@h", "@db"] {
                        // What is left is the same for two secrets of one length, so it tells of neither.
                        let left = |secret: &str| {
                            masked(&[secret], &alphabet.encode([before, secret, after].concat()))
                        };
                        assert_eq!(left(one), left(other), "{before:?} {one:?} {after:?}");
                    }
                }
            }
        }
        assert_eq!(masked(&["hunter2"], &format!("<{}>", BASE64_STANDARD.encode("hunter2"))), "<***==>");
    }

    #[test]
    fn an_unfinished_line_is_held_only_from_where_a_secret_may_start() {
        let masker = Masker::new(&["abcabd".into()]).unwrap();
        let mut stream = masker.stream();
        for (written, shown) in
            [("\r 20%", "\r 20%"), ("\r40% abcabc", "\r40% abc"), ("ab", ""), ("d!", "***!")]
        {
            assert_eq!(String::from_utf8(stream.push(written.into())).unwrap(), shown);
        }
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
