//! Tells code from strings and comments, as each database does.

use std::ops::Range;

use crate::expr::{Piece, pieces};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    /// MariaDB too.
    Mysql,
    Sqlite,
    /// These four are reached only through JDBC. Hive's is also that of Spark SQL, ClickHouse and BigQuery.
    Hive,
    Oracle,
    SqlServer,
    /// That of any other driver, such as Trino's.
    Standard,
}

impl Dialect {
    pub(in crate::workflow) const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Sqlite];

    pub fn is_jdbc(url: &str) -> bool {
        url.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:"))
    }

    pub fn of(url: &str) -> Option<Self> {
        if Self::is_jdbc(url) {
            return Some(match url.split(':').nth(1)?.to_ascii_lowercase().as_str() {
                "postgresql" | "redshift" => Self::Postgres,
                "mysql" | "mariadb" => Self::Mysql,
                "sqlite" => Self::Sqlite,
                "hive2" | "kyuubi" | "spark" | "databricks" | "impala" | "clickhouse" | "ch" | "bigquery" => {
                    Self::Hive
                }
                "oracle" => Self::Oracle,
                "sqlserver" | "jtds" => Self::SqlServer,
                _ => Self::Standard,
            });
        }
        match url.split_once("://")?.0.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" => Some(Self::Sqlite),
            _ => None,
        }
    }

    /// Cuts SQL into its strings, quoted names, comments, words and single signs.
    pub fn tokens(self, text: &str) -> impl Iterator<Item = &str> {
        self.lex(text).map(|(_, token)| token)
    }

    /// The same, each with its kind.
    pub fn lex(self, text: &str) -> impl Iterator<Item = (Token, &str)> {
        self.scan(text.as_bytes(), 0).map(|(kind, place)| (kind, &text[place]))
    }

    /// The kind and the place of each token from `at` on.
    pub(super) fn scan(self, text: &[u8], mut at: usize) -> impl Iterator<Item = (Token, Range<usize>)> {
        std::iter::from_fn(move || {
            let (kind, length) = (at < text.len()).then(|| token(&text[at..], self))?;
            at += length;
            Some((kind, at - length..at))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword, a name or a number.
    Word,
    /// A string, a quoted name, a dollar-quoted body or a comment that MySQL runs, with its quotes.
    Quoted,
    Comment,
    Space,
    /// A colon and a name.
    Placeholder,
    Sign,
}

/// Stands for the bytes of an expression. It is in no UTF-8 text.
const SPLICED: u8 = 0xff;

/// The bytes of a template, in which whatever a `${{ }}` holds is part of a word.
pub(super) fn masked(template: &str) -> Vec<u8> {
    let mut text = template.as_bytes().to_vec();
    for piece in pieces(template).flatten() {
        if let Piece::Expression(source, offset) = piece {
            text[offset - "${{".len()..offset + source.len() + "}}".len()].fill(SPLICED);
        }
    }
    text
}

pub(super) fn is_word(byte: u8) -> bool {
    is_name(byte) || byte == b'$' || byte == SPLICED
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || (0x80..SPLICED).contains(&byte)
}

/// The kind and the length of the token that `text` starts with.
pub(super) fn token(text: &[u8], dialect: Dialect) -> (Token, usize) {
    use Dialect::{Hive, Mysql, Postgres, SqlServer, Sqlite};
    use Token::{Comment, Placeholder, Quoted, Sign, Space, Word};
    let run =
        |from: usize, holds: fn(u8) -> bool| from + text[from..].iter().take_while(|&&it| holds(it)).count();
    match (text, dialect) {
        ([b'\'' | b'"', ..], _) => (Quoted, quoted(text, matches!(dialect, Mysql | Hive))),
        ([b'e' | b'E', b'\'', ..], Postgres) => (Quoted, 1 + quoted(&text[1..], true)),
        ([b'`', ..], Mysql | Sqlite | Hive) => (Quoted, quoted(text, false)),
        ([b'[', ..], Sqlite | SqlServer) => (Quoted, through(text, 1, b"]")),
        // In MySQL `1--1` is a subtraction.
        ([b'-', b'-', next, ..], Mysql) if *next > b' ' => (Sign, 1),
        ([b'-', b'-', ..], _) | ([b'#', ..], Mysql) => (Comment, through(text, 1, b"\n")),
        ([b'/', b'*', ..], Postgres) => (Comment, nested_comment(text)),
        ([b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..], Mysql) => (Quoted, through(text, 2, b"*/")),
        ([b'/', b'*', ..], _) => (Comment, through(text, 2, b"*/")),
        ([b'$', next, ..], Postgres)
            if !next.is_ascii_digit() && text.get(run(1, is_name)) == Some(&b'$') =>
        {
            let tag = &text[..=run(1, is_name)];
            (Quoted, through(text, tag.len(), tag))
        }
        ([b':', b':', ..], _) => (Sign, 2),
        ([b':', next, ..], _) if is_name(*next) && !next.is_ascii_digit() => (Placeholder, run(1, is_name)),
        ([first, ..], _) if is_word(*first) => (Word, run(0, is_word)),
        ([first, ..], _) if first.is_ascii_whitespace() => (Space, 1),
        _ => (Sign, 1),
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
