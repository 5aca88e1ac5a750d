//! Finds the `:name` placeholders in a statement, as its database would tell code from strings and comments.

use std::ops::Range;

use crate::expr::{Piece, pieces};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    /// MariaDB too.
    Mysql,
    Sqlite,
}

impl Dialect {
    pub(in crate::workflow) const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Sqlite];

    pub fn of(url: &str) -> Option<Self> {
        match url.split_once("://")?.0.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" => Some(Self::Sqlite),
            _ => None,
        }
    }

    /// Cuts SQL into its strings, quoted names, comments, words and single signs.
    pub fn tokens(self, mut text: &str) -> impl Iterator<Item = &str> {
        std::iter::from_fn(move || {
            let length = (!text.is_empty()).then(|| token(text.as_bytes(), self))?;
            let (first, rest) = text.split_at(length);
            text = rest;
            Some(first)
        })
    }
}

/// The place of each, with its colon. Whatever a `${{ }}` holds counts as one word.
pub(in crate::workflow) fn placeholders(template: &str, dialect: Dialect) -> Vec<Range<usize>> {
    let mut text = template.as_bytes().to_vec();
    for piece in pieces(template).flatten() {
        if let Piece::Expression(source, offset) = piece {
            text[offset - "${{".len()..offset + source.len() + "}}".len()].fill(SPLICED);
        }
    }
    let (mut found, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let length = token(&text[at..], dialect);
        // After a word, as in the slice `a[1:n]`, a colon is SQL's own.
        if text[at] == b':' && length > 1 && text[at + 1] != b':' && !(at > 0 && is_word(text[at - 1])) {
            found.push(at..at + length);
        }
        at += length;
    }
    found
}

/// Stands for the bytes of an expression. It is in no UTF-8 text.
const SPLICED: u8 = 0xff;

fn is_word(byte: u8) -> bool {
    is_name(byte) || byte == b'$' || byte == SPLICED
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || (0x80..SPLICED).contains(&byte)
}

/// The length of the string, comment, word, placeholder or single byte that `text` starts with.
fn token(text: &[u8], dialect: Dialect) -> usize {
    use Dialect::{Mysql, Postgres, Sqlite};
    let run =
        |from: usize, holds: fn(u8) -> bool| from + text[from..].iter().take_while(|&&it| holds(it)).count();
    match (text, dialect) {
        ([b'\'' | b'"', ..], _) => quoted(text, dialect == Mysql),
        ([b'e' | b'E', b'\'', ..], Postgres) => 1 + quoted(&text[1..], true),
        ([b'`', ..], Mysql | Sqlite) => quoted(text, false),
        ([b'[', ..], Sqlite) => through(text, 1, b"]"),
        // In MySQL `1--1` is a subtraction.
        ([b'-', b'-', next, ..], Mysql) if *next > b' ' => 1,
        ([b'-', b'-', ..], _) | ([b'#', ..], Mysql) => through(text, 1, b"\n"),
        ([b'/', b'*', ..], Postgres) => nested_comment(text),
        ([b'/', b'*', ..], _) => through(text, 2, b"*/"),
        ([b'$', next, ..], Postgres)
            if !next.is_ascii_digit() && text.get(run(1, is_name)) == Some(&b'$') =>
        {
            let tag = &text[..=run(1, is_name)];
            through(text, tag.len(), tag)
        }
        ([b':', b':', ..], _) => 2,
        ([b':', next, ..], _) if !next.is_ascii_digit() => run(1, is_name),
        _ => run(0, is_word).max(1),
    }
}

/// To the end of the first `closing` after `from`, or of the text.
fn through(text: &[u8], from: usize, closing: &[u8]) -> usize {
    // Comparing first bytes first keeps this linear, since a tag's `$` ends the comparison before it.
    let found = (from..text.len())
        .find(|&at| text[at] == closing[0] && text[at..].iter().take(closing.len()).eq(closing));
    found.map_or(text.len(), |at| at + closing.len())
}

fn quoted(text: &[u8], backslash_escapes: bool) -> usize {
    let mut at = 1;
    loop {
        match &text[at.min(text.len())..] {
            [] => return text.len(),
            [b'\\', ..] if backslash_escapes => at += 2,
            [one, other, ..] if *one == text[0] && other == one => at += 2,
            [one, ..] if *one == text[0] => return at + 1,
            _ => at += 1,
        }
    }
}

fn nested_comment(text: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        (at, depth) = match &text[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::{Dialect::*, *};

    fn names(text: &str, dialect: Dialect) -> Vec<&str> {
        placeholders(text, dialect).into_iter().map(|place| &text[place]).collect()
    }

    #[test]
    fn strings_comments_casts_and_expressions_hold_none() {
        let text =
            "select ':a''s :b', \":c\", :yes::date, x[1:n], ${{ {'k':v} }}:d -- :e\n/* :f */ (:größe_2)";
        for dialect in Dialect::ALL {
            assert_eq!(names(text, dialect), [":yes", ":größe_2"], "{dialect:?}");
        }
    }

    #[test]
    fn each_database_has_its_own_quoting() {
        assert_eq!(names(r"'\' :a", Postgres), [":a"]);
        assert_eq!(names(r"E'\' :a' $x$ :b $$ :c $x$ $$:d$$ /* /* */ :e */ a$b$ # :yes", Postgres), [":yes"]);
        assert_eq!(names("'\\' :a' `:b` 1--:yes, @v:=1 # :c\n-- :d", Mysql), [":yes"]);
        assert_eq!(names("[:a] `:b` /* /* */ :yes", Sqlite), [":yes"]);
    }

    #[test]
    fn an_unfinished_text_ends_the_search() {
        for text in ["'", "'\\", "/*", "$a$", "$", ":", "--", "e'", "[", "${{ :"] {
            Dialect::ALL.iter().for_each(|&dialect| assert!(names(text, dialect).is_empty(), "{text}"));
        }
    }
}
