//! Limits that the text of an expression must meet, because no fuel would pay for passing them.

use minijinja::machinery::ast::{CallArg, Expr, Filter, Spanned};

use super::error::Mistake;
use super::template::outside_strings;
use super::{MAX_BYTES, MAX_DEPTH, MAX_NESTING};

/// Runs before the parser, which recurses on each bracket, `-`, `not` and `else`.
pub(super) fn check_text(source: &str) -> Result<(), Mistake> {
    if source.len() > MAX_BYTES {
        return Err(Mistake::new(0, format!("an expression is limited to {MAX_BYTES} bytes")));
    }
    let is_keyword = |rest: &[u8], keyword: &str| {
        rest.strip_prefix(keyword.as_bytes())
            .is_some_and(|after| !after.first().is_some_and(u8::is_ascii_alphabetic))
    };
    let (mut nesting, mut prefixes) = (0_usize, 0);
    for (offset, byte) in outside_strings(source) {
        let rest = &source.as_bytes()[offset..];
        match byte {
            b'(' | b'[' | b'{' => nesting += 1,
            b')' | b']' | b'}' => nesting = nesting.saturating_sub(1),
            _ if byte == b'-' || is_keyword(rest, "not") || is_keyword(rest, "else") => prefixes += 1,
            _ => {}
        }
        if nesting > MAX_NESTING {
            return Err(Mistake::new(
                offset,
                format!("an expression's brackets may nest {MAX_NESTING} deep"),
            ));
        } else if prefixes > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(())
}

pub(super) fn too_deep() -> Mistake {
    Mistake::new(0, format!("an expression may chain {MAX_DEPTH} operations"))
}

/// A filter looks an attribute up in every item, at no charge for its length, so it must be a literal.
pub(super) fn check_arguments(filter: &Spanned<Filter<'_>>) -> Result<(), Mistake> {
    for (position, argument) in filter.args.iter().enumerate() {
        let (expr, message) = match (filter.name, position, argument) {
            (.., CallArg::PosSplat(expr) | CallArg::KwargSplat(expr)) => {
                (expr, "a filter's arguments cannot be unpacked")
            }
            (.., CallArg::Kwarg("attribute", expr))
            | ("selectattr" | "rejectattr" | "sum", 0, CallArg::Pos(expr))
            | ("join", 1, CallArg::Pos(expr))
                if !matches!(expr, Expr::Const(_)) =>
            {
                (expr, "an attribute must be named literally")
            }
            _ => continue,
        };
        return Err(Mistake::new(expr.span().start_offset as usize, message));
    }
    Ok(())
}
