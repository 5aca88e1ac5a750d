//! Finds the `${{ }}` in a text. All else in it, `{{ }}` and `{% %}` included, is literal.

use super::error::Mistake;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Piece<'a> {
    Literal(&'a str),
    /// What stands between the delimiters, and its offset in the text.
    Expression(&'a str, usize),
}

pub(crate) fn has_expression(text: &str) -> bool {
    text.contains(OPEN)
}

/// The pieces of a text, in order. An unclosed `${{` ends them with a mistake.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = Result<Piece<'_>, Mistake>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position;
        let rest = Some(&text[start..]).filter(|rest| !rest.is_empty())?;
        let Some(inside) = rest.strip_prefix(OPEN) else {
            position += rest.find(OPEN).unwrap_or(rest.len());
            return Some(Ok(Piece::Literal(&text[start..position])));
        };
        let Some(length) = expression_length(inside) else {
            position = text.len();
            let help =
                r#"end the expression with `}}`; for the characters themselves, write ${{ "${{" | raw }}"#;
            return Some(Err(Mistake::new(start, "`${{` is never closed").help(help)));
        };
        position += OPEN.len() + length + CLOSE.len();
        Some(Ok(Piece::Expression(&inside[..length], start + OPEN.len())))
    })
}

/// The expression and its offset, if the text holds one and nothing else but a final line break.
pub(crate) fn lone_expression(text: &str) -> Option<(&str, usize)> {
    let mut pieces = pieces(text.strip_suffix('\n').unwrap_or(text));
    match (pieces.next(), pieces.next()) {
        (Some(Ok(Piece::Expression(source, offset))), None) => Some((source, offset)),
        _ => None,
    }
}

/// The distance to the first `}}` that is neither in a string nor the end of a map.
fn expression_length(text: &str) -> Option<usize> {
    let mut open_maps = 0_usize;
    for (offset, byte) in outside_strings(text) {
        match byte {
            b'{' => open_maps += 1,
            b'}' if open_maps > 0 => open_maps -= 1,
            b'}' if text[offset..].starts_with(CLOSE) => return Some(offset),
            _ => {}
        }
    }
    None
}

/// The bytes of an expression that are not part of a string literal, with their offsets.
pub(super) fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut quote, mut escaped) = (None, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        match quote {
            None if byte == b'"' || byte == b'\'' => quote = Some(byte),
            None => return true,
            Some(_) if escaped => escaped = false,
            Some(_) if byte == b'\\' => escaped = true,
            Some(opening) if byte == opening => quote = None,
            Some(_) => {}
        }
        false
    })
}
