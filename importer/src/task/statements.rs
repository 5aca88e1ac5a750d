//! Cuts a script of SQL into statements, and those into code, quotes and comments.

use porpoise_schema::workflow::Dialect;

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'s> {
    Code(&'s str),
    /// A string, a quoted name or a dollar-quoted body, with its quotes.
    Quoted(&'s str),
    Comment(&'s str),
}

impl<'s> Piece<'s> {
    pub fn text(&self) -> &'s str {
        let (Self::Code(text) | Self::Quoted(text) | Self::Comment(text)) = self;
        text
    }
}

/// Those that hold more than comments, without their semicolons.
pub(super) fn split(script: &str, dialect: Dialect) -> Vec<Vec<Piece<'_>>> {
    let (mut statements, mut pieces, mut block) = (Vec::new(), Vec::new(), Block::default());
    let (mut code_start, mut at) = (0, 0);
    for token in dialect.tokens(script) {
        let piece = match token.as_bytes() {
            // MySQL runs what `/*!` holds.
            [b'\'' | b'"', ..] | [b'`', _, ..] | [b'e' | b'E', b'\'', ..] | [b'/', b'*', b'!', ..] => {
                Some(Piece::Quoted(token))
            }
            [b'$', .., b'$'] if token.len() > 3 => Some(Piece::Quoted(token)),
            [b'-', b'-', ..] | [b'/', b'*', ..] | [b'#', _, ..] => Some(Piece::Comment(token)),
            _ => None,
        };
        let is_end = piece.is_none() && block.ends_with(token);
        if piece.is_some() || is_end {
            pieces.push(Piece::Code(&script[code_start..at]));
            pieces.extend(piece);
            code_start = at + token.len();
        }
        if is_end {
            statements.push(std::mem::take(&mut pieces));
        }
        at += token.len();
    }
    pieces.push(Piece::Code(&script[code_start..]));
    statements.push(pieces);
    let says_something =
        |piece: &Piece| matches!(piece, Piece::Code(text) | Piece::Quoted(text) if !text.trim().is_empty());
    statements.retain(|pieces| pieces.iter().any(says_something));
    statements
}

/// Follows the `BEGIN ... END` in the definition of a routine, whose semicolons end no statement.
#[derive(Default)]
struct Block {
    first: String,
    last: String,
    is_routine: bool,
    depth: i32,
}

impl Block {
    fn ends_with(&mut self, token: &str) -> bool {
        if token.trim().is_empty() {
            return false;
        }
        let word = token.to_ascii_lowercase();
        match (self.last.as_str(), word.as_str()) {
            (_, "procedure" | "function" | "trigger" | "event") if self.first == "create" => {
                self.is_routine = true
            }
            ("end", "if" | "loop" | "while" | "repeat") => self.depth += 1,
            ("end", "case") => {}
            (_, "begin" | "case") => self.depth += 1,
            (_, "end") => self.depth -= 1,
            (_, ";") if !self.is_routine || self.depth <= 0 => {
                *self = Self::default();
                return true;
            }
            _ => {}
        }
        if self.first.is_empty() {
            self.first.clone_from(&word);
        }
        self.last = word;
        false
    }
}
