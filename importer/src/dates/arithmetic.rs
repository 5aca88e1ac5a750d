//! The 32-bit arithmetic of a date's offset.

pub(super) fn evaluate(text: &str) -> Option<i32> {
    let mut rest = text;
    sum(&mut rest).filter(|_| rest.is_empty())
}

fn take(rest: &mut &str, signs: &[char]) -> Option<char> {
    let sign = rest.chars().next().filter(|sign| signs.contains(sign))?;
    *rest = &rest[1..];
    Some(sign)
}

fn sum(rest: &mut &str) -> Option<i32> {
    let mut total = product(rest)?;
    while let Some(sign) = take(rest, &['+', '-']) {
        let term = product(rest)?;
        total = if sign == '+' { total.wrapping_add(term) } else { total.wrapping_sub(term) };
    }
    Some(total)
}

fn product(rest: &mut &str) -> Option<i32> {
    let mut total = factor(rest)?;
    while let Some(sign) = take(rest, &['*', '/']) {
        let factor = factor(rest)?;
        total = if sign == '*' { total.wrapping_mul(factor) } else { total.checked_div(factor)? };
    }
    Some(total)
}

/// A leading sign covers all that follows it, so `-1+2` is -3.
fn factor(rest: &mut &str) -> Option<i32> {
    match take(rest, &['+', '-', '(']) {
        Some('+') => sum(rest),
        Some('-') => sum(rest).map(i32::wrapping_neg),
        Some(_) => sum(rest).filter(|_| take(rest, &[')']).is_some()),
        None => {
            let digits;
            (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            digits.parse().ok()
        }
    }
}
