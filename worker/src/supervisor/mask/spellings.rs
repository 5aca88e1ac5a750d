//! The ways in which programs commonly write a text.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::parts::MIN_CREDENTIAL;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SHELL_SPECIAL: &str = " !\"$&'()*,;<>?[\\]^`{|}";

/// In base64, a character at either end of a text may hold bits of both the text and its neighbour.
#[derive(Clone, Copy, Default)]
pub(super) struct Edges {
    /// The characters that can be the first such, as a set of ASCII codes.
    pub before: u128,
    pub after: bool,
}

impl Edges {
    pub fn merge(&mut self, other: Self) {
        self.before |= other.before;
        self.after |= other.after;
    }

    pub fn may_start_with(self, byte: u8) -> bool {
        byte.is_ascii() && (self.before >> byte) & 1 == 1
    }
}

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)
}

pub(super) fn of(text: &str) -> Vec<(String, Edges)> {
    let in_url = utf8_percent_encode(text, ESCAPED).to_string();
    let quoted = Value::from(text).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let ascii = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), |it| char::from(it).into())
    };
    let plain = [
        text.to_owned(),
        in_url.replace("%20", "+"),
        in_url.replace("%2F", "/"),
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        in_url,
        in_json.encode_utf16().map(ascii).collect(),
        in_json.to_owned(),
        // As bash's `set -x` and `printf %q` write it.
        text.replace('\'', "'\\''"),
        text.chars()
            .flat_map(|it| SHELL_SPECIAL.contains(it).then_some('\\').into_iter().chain([it]))
            .collect(),
    ];
    let mut all = Vec::from(plain.map(|spelt| (spelt, Edges::default())));
    if text.len() >= MIN_CREDENTIAL {
        all.extend((0..3).flat_map(|offset| in_base64(text.as_bytes(), offset)));
    }
    all
}

/// In each alphabet, the characters that `text` alone decides when it starts `offset` bytes into a group of three.
fn in_base64(text: &[u8], offset: usize) -> [(String, Edges); 2] {
    let shifted = [&[0; 2][..offset], text].concat();
    let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
    [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|alphabet| {
        // At most the last four bits of the byte before it share a character with its first.
        let shared = |neighbour: u8| {
            alphabet.encode([&[neighbour; 2][..offset], &text[..1]].concat()).as_bytes()[offset]
        };
        let before = (0..16).filter(|_| offset > 0).fold(0, |set, neighbour| set | (1 << shared(neighbour)));
        let edges = Edges { before, after: !shifted.len().is_multiple_of(3) };
        (alphabet.encode(&shifted)[own.clone()].to_owned(), edges)
    })
}
