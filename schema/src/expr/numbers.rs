//! The filters and tests that take a number, for when it comes as text.

use minijinja::value::Kwargs;
use minijinja::{Error, State, Value, filters, tests};

use super::compare::Comparer;
use super::decimal::Decimal;
use super::value::invalid;
use crate::name::quote;

/// minijinja reads a text with a point or an exponent as a float, which loses digits and makes 0 of `NaN`.
pub(super) fn int(
    state: &State,
    value: &Value,
    default: Option<Value>,
    base: Option<u32>,
    options: Kwargs,
) -> Result<Value, Error> {
    let rough = filters::int(state, value, default.clone(), base, options.clone())?;
    let is_decimal = base.or(options.get("base")?).is_none_or(|base| base == 10);
    let Some(text) = value.as_str().filter(|_| is_decimal) else { return Ok(rough) };
    let exact = Decimal::parse(text).and_then(|number| number.truncated()).map(Value::from);
    let refusal = || invalid(format!("{} cannot be made an integer", quote(text)));
    exact.or(default).or(options.get("default")?).ok_or_else(refusal)
}

pub(super) fn is_odd(state: &State, value: &Value) -> Result<bool, Error> {
    as_number(state, value).map(tests::is_odd)
}

pub(super) fn is_even(state: &State, value: &Value) -> Result<bool, Error> {
    as_number(state, value).map(tests::is_even)
}

pub(super) fn is_divisibleby(state: &State, value: &Value, divisor: &Value) -> Result<bool, Error> {
    let (value, divisor) = (as_number(state, value)?, as_number(state, divisor)?);
    if divisor.is_number() && !divisor.is_true() {
        return Err(invalid("nothing is divisible by zero"));
    }
    Ok(tests::is_divisibleby(&value, &divisor))
}

/// The number that a text spells, or else the value as it is.
fn as_number(state: &State, value: &Value) -> Result<Value, Error> {
    let Some((text, exact)) = value.as_str().zip(Comparer::new(state).value(value)?) else {
        return Ok(value.clone());
    };
    exact.to_number().ok_or_else(|| invalid(format!("{} has too many digits to be divided", quote(text))))
}
