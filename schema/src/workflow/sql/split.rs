//! Cuts a script into statements where its database's own client would: `psql`, `mysql`, `sqlite3`, SQL*Plus or `sqlcmd`.

use std::ops::Range;

use super::lexer::{Dialect, Token, is_word, masked, token};
use crate::name::quote;

pub const MAX_SCRIPT_STATEMENTS: usize = 100_000;
/// As in MySQL's client.
const MAX_DELIMITER_BYTES: usize = 15;
/// Enough to tell a definition's kind after `create or replace definer = user@host aggregate`.
const OPENING_WORDS: usize = 12;
/// The statements that a runner treats apart, and so must get without any comment before them.
const KNOWN_BY_FIRST_WORD: [&str; 5] = ["begin", "start", "call", "copy", "pragma"];

/// One statement of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// With the comments before it, and without its terminator.
    pub whole: Range<usize>,
    /// Where it starts once the line comments before it are dropped. A block comment stays, since it may be a hint.
    pub start: usize,
    /// The lines that follow a `copy ... from stdin`.
    pub data: Option<Range<usize>>,
}

/// Why a script cannot be cut, and the offset at which that shows.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SplitError {
    pub offset: usize,
    pub message: String,
}

fn refuse<T>(offset: usize, message: impl Into<String>) -> Result<T, SplitError> {
    Err(SplitError { offset, message: message.into() })
}

/// The statements of a script that hold more than comments.
pub fn split_script(script: &str, dialect: Dialect) -> Result<Vec<Span>, SplitError> {
    split_bytes(script.as_bytes(), dialect)
}

/// The same for a template. Nothing that a `${{ }}` holds or gives ends a statement.
pub(in crate::workflow) fn split_template(template: &str, dialect: Dialect) -> Result<Vec<Span>, SplitError> {
    split_bytes(&masked(template), dialect)
}

fn split_bytes(text: &[u8], dialect: Dialect) -> Result<Vec<Span>, SplitError> {
    let mut spans = Vec::new();
    match dialect {
        Dialect::Mysql => delimited(text, |part| cut(&text[..part.end], part.start, dialect, &mut spans))?,
        Dialect::Oracle => {
            batches(text, b"/", dialect, |part| cut(&text[..part.end], part.start, dialect, &mut spans))?
        }
        Dialect::SqlServer => {
            batches(text, b"go", dialect, |part| cut(&text[..part.end], part.start, dialect, &mut spans))?
        }
        _ => cut(text, 0, dialect, &mut spans)?,
    }
    Ok(spans)
}

/// Adds the statements between `at` and the end of `text`.
fn cut(text: &[u8], mut at: usize, dialect: Dialect, spans: &mut Vec<Span>) -> Result<(), SplitError> {
    // The latest statement that defines a routine of MySQL's, or else the first.
    let (first, mut routine) = (spans.len(), spans.len());
    while at < text.len() {
        let reader = Reader::read(text, at, dialect)?;
        let mut span = Span { whole: at..reader.end, start: reader.start.unwrap_or(at), data: None };
        at = reader.end + 1;
        let Some(code) = reader.code else { continue };
        if KNOWN_BY_FIRST_WORD.iter().any(|word| reader.is_word(0, word)) {
            span.start = code;
        }
        if dialect == Dialect::Postgres && reader.is_word(0, "copy") {
            (span.data, at) = reader.copy_data(code)?.map_or((None, at), |(data, next)| (Some(data), next));
        }
        // No statement of MySQL's starts with these, and routines do not nest. So the body of a routine reaches
        // to the last of them, and needs no `delimiter`.
        let ends_block = reader.is_word(0, "end") || reader.is_word(0, "until");
        if dialect == Dialect::Mysql && ends_block && spans.len() > first {
            spans.truncate(routine + 1);
            spans[routine].whole.end = span.whole.end;
            continue;
        }
        if reader.defines(&["procedure", "function", "trigger", "event", "package"]) {
            routine = spans.len();
        }
        if spans.len() == MAX_SCRIPT_STATEMENTS {
            return refuse(code, format!("a script is limited to {MAX_SCRIPT_STATEMENTS} statements"));
        }
        spans.push(span);
    }
    Ok(())
}

/// What has been seen of one statement.
#[derive(Default)]
struct Reader<'t> {
    text: &'t [u8],
    /// The offsets of its first token that is no line comment, of its first that is no comment, and of its end.
    start: Option<usize>,
    code: Option<usize>,
    end: usize,
    /// Its first words outside brackets.
    opening: Vec<&'t [u8]>,
    last: &'t [u8],
    brackets: usize,
    /// Whether it is in the body of SQLite's trigger, or of PostgreSQL's `begin atomic`.
    is_in_body: bool,
    reads_stdin: bool,
    writes_stdout: bool,
}

impl<'t> Reader<'t> {
    fn read(text: &'t [u8], at: usize, dialect: Dialect) -> Result<Self, SplitError> {
        let mut reader = Self { text, end: text.len(), ..Self::default() };
        for (kind, place) in dialect.scan(text, at).filter(|(kind, _)| *kind != Token::Space) {
            let token = &text[place.clone()];
            if token == b";" && !reader.is_in_body && (reader.brackets == 0 || dialect != Dialect::Postgres) {
                reader.end = place.start;
                break;
            }
            if kind != Token::Comment || token.starts_with(b"/*") {
                reader.start.get_or_insert(place.start);
            }
            let client = match (dialect, token) {
                (Dialect::Postgres, b"\\") => "psql",
                (Dialect::Sqlite, b".") if reader.code.is_none() => "sqlite3",
                _ if kind == Token::Comment => continue,
                _ => {
                    reader.code.get_or_insert(place.start);
                    reader.take(kind, token, dialect);
                    continue;
                }
            };
            let name = text[place.end..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
            let command = quote(&String::from_utf8_lossy(&text[place.start..place.end + name]));
            return refuse(place.start, format!("{command} is a command of {client}, and not SQL"));
        }
        Ok(reader)
    }

    fn take(&mut self, kind: Token, token: &'t [u8], dialect: Dialect) {
        let last = std::mem::replace(&mut self.last, token);
        let is = |before: &str, word: &str| {
            last.eq_ignore_ascii_case(before.as_bytes()) && token.eq_ignore_ascii_case(word.as_bytes())
        };
        match token {
            b"(" => self.brackets += 1,
            b")" => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        if self.brackets > 0 {
            return;
        } else if kind == Token::Word && self.opening.len() < OPENING_WORDS {
            self.opening.push(token);
        }
        self.reads_stdin |= is("from", "stdin");
        self.writes_stdout |= is("to", "stdout");
        // Every statement in a body ends with a semicolon, so the `end` of a `case` is never taken for the body's.
        self.is_in_body = match dialect {
            // A batch of T-SQL shares its variables, and a block of PL/SQL reaches to the end of its batch.
            Dialect::SqlServer => true,
            Dialect::Oracle if self.is_in_body => true,
            _ if self.is_in_body => !(is(";", "end") || is("atomic", "end") && dialect == Dialect::Postgres),
            Dialect::Postgres => is("begin", "atomic") && self.defines(&["function", "procedure"]),
            Dialect::Sqlite => token.eq_ignore_ascii_case(b"begin") && self.defines(&["trigger"]),
            Dialect::Oracle => {
                self.is_word(0, "begin")
                    || self.is_word(0, "declare")
                    || self.defines(&["procedure", "function", "trigger", "package"])
            }
            Dialect::Mysql | Dialect::Hive | Dialect::Standard => false,
        };
    }

    fn is_word(&self, position: usize, word: &str) -> bool {
        self.opening.get(position).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// Whether it creates one of these kinds of thing.
    fn defines(&self, kinds: &[&str]) -> bool {
        let is_any = |position: usize, words: &[&str]| words.iter().any(|word| self.is_word(position, word));
        let kind =
            (1..self.opening.len()).find(|&at| is_any(at, kinds) || is_any(at, &["table", "view", "index"]));
        is_any(0, &["create", "explain"]) && kind.is_some_and(|at| is_any(at, kinds))
    }

    /// For a `copy` from standard input, its lines of data and the offset after the `\.` that ends them.
    fn copy_data(&self, code: usize) -> Result<Option<(Range<usize>, usize)>, SplitError> {
        if self.writes_stdout {
            return refuse(
                code,
                "`copy ... to stdout` has nowhere to write: select the rows, with `into` for a file",
            );
        } else if !self.reads_stdin {
            return Ok(None);
        }
        let mut lines = self.text[self.end..].split_inclusive(|&byte| byte == b'\n');
        let rest = lines.next().unwrap_or_default();
        let is_alone =
            Dialect::Postgres.scan(rest, 1).all(|(kind, _)| matches!(kind, Token::Space | Token::Comment));
        let start = self.end + rest.len();
        let mut at = start;
        for line in lines.take_while(|_| is_alone) {
            if line.trim_ascii_end() == b"\\." {
                return Ok(Some((start..at, at + line.len())));
            }
            at += line.len();
        }
        refuse(
            code,
            "`copy ... from stdin` has no data: put its rows on the lines after its `;`, and then a line `\\.`; for \
             a file, use `load`",
        )
    }
}

/// Visits the parts of a script that lie between the lines which hold only `separator`.
fn batches(
    text: &[u8],
    separator: &[u8],
    dialect: Dialect,
    mut visit: impl FnMut(Range<usize>) -> Result<(), SplitError>,
) -> Result<(), SplitError> {
    fn is_blank<'t>(bytes: impl Iterator<Item = &'t u8>) -> bool {
        bytes.take_while(|&&byte| byte != b'\n').all(u8::is_ascii_whitespace)
    }
    let mut start = 0;
    for (_, place) in
        dialect.scan(text, 0).filter(|(_, place)| text[place.clone()].eq_ignore_ascii_case(separator))
    {
        if is_blank(text[..place.start].iter().rev()) && is_blank(text[place.end..].iter()) {
            visit(std::mem::replace(&mut start, place.end)..place.start)?;
        }
    }
    visit(start..text.len())
}

/// Visits the parts of MySQL's script that lie between its `delimiter` lines, the delimiters that those name, and `\g`.
fn delimited(
    text: &[u8],
    mut visit: impl FnMut(Range<usize>) -> Result<(), SplitError>,
) -> Result<(), SplitError> {
    const COMMAND: &[u8] = b"delimiter";
    let (mut delimiter, mut start, mut at, mut has_code) = (&b";"[..], 0, 0, false);
    while at < text.len() {
        let rest = &text[at..];
        let is_command = !has_code
            && rest.get(..COMMAND.len()).is_some_and(|word| word.eq_ignore_ascii_case(COMMAND))
            && rest.get(COMMAND.len()).is_none_or(u8::is_ascii_whitespace);
        let boundary = if is_command {
            let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
            delimiter = match line[COMMAND.len()..].trim_ascii().split(u8::is_ascii_whitespace).next() {
                Some([open @ (b'\'' | b'"' | b'`'), inner @ .., close]) if open == close => inner,
                word => word.unwrap_or_default(),
            };
            if !(1..=MAX_DELIMITER_BYTES).contains(&delimiter.len()) || !delimiter.is_ascii() {
                return refuse(
                    at,
                    format!("`delimiter` takes 1 to {MAX_DELIMITER_BYTES} characters of ASCII"),
                );
            }
            line.len()
        } else if delimiter != b";" && rest.starts_with(delimiter) {
            delimiter.len()
        } else if matches!(rest, [b'\\', b'g' | b'G', ..]) {
            2
        } else {
            // A delimiter may stand inside a word, as in `end$$`.
            let (kind, length) =
                if is_word(rest[0]) { (Token::Word, 1) } else { token(rest, Dialect::Mysql) };
            if !matches!(kind, Token::Space | Token::Comment) {
                has_code = rest[0] != b';';
            }
            at += length;
            continue;
        };
        visit(start..at)?;
        at += boundary;
        (start, has_code) = (at, false);
    }
    visit(start..text.len())
}
