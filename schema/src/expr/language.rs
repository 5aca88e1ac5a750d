//! The filters, tests and operators that expressions may use.
//!
//! Fuel pays for a list by its length, not by what its items hold. So whatever could put one large
//! value into a list many times (`*`, `batch`, `slice`, `map` with arguments) is left out or narrowed,
//! as is whatever builds its result before paying for it (`tojson` with an indent, `format` by name).

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::value::{from_json, invalid, json, text};
use super::{ARGS_FUEL, FUEL, business_days, compare, numbers, rewrite, sorting, time, urlencode};

#[rustfmt::skip]
pub(super) const FILTERS: &[&str] = &[
    "abs", "bool", "business_day", "capitalize", "count", "date", "default", "dictsort", "first", "first_day", "float", "format",
    "fromjson", "int", "items", "join", "last", "last_day", "length", "lines", "list", "lower", "map", "max",
    "min", "raw", "reject", "rejectattr", "replace", "reverse", "round", "select", "selectattr", "shift", "sort",
    "split", "string", "sum", "title", "tojson", "trim", "unique", "upper", "urlencode",
];
#[rustfmt::skip]
pub(super) const TESTS: &[&str] = &[
    "boolean", "business_day", "defined", "divisibleby", "endingwith", "eq", "even", "false", "float", "ge", "gt", "in",
    "integer", "le", "lower", "lt", "mapping", "ne", "none", "number", "numeric", "odd", "sequence",
    "startingwith", "string", "true", "undefined", "upper",
];
pub(super) const FUNCTIONS: &[&str] = &["range"];

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_debug(false);
    environment.add_filter("business_day", business_days::business_day);
    environment.add_filter("date", time::date);
    environment.add_filter("dictsort", sorting::dictsort);
    environment.add_filter("first_day", time::first_day);
    environment.add_filter("format", format);
    environment.add_filter("fromjson", fromjson);
    environment.add_filter("int", numbers::int);
    environment.add_filter("last_day", time::last_day);
    environment.add_filter("map", map);
    environment.add_filter("max", sorting::max);
    environment.add_filter("min", sorting::min);
    environment.add_filter("raw", |value: Value| value);
    environment.add_filter("shift", business_days::shift);
    environment.add_filter("sort", sorting::sort);
    environment.add_filter("string", |value: &Value| text(value));
    environment.add_filter("tojson", |value: &Value| json(value).map(|json| json.to_string()));
    environment.add_filter("trim", trim);
    environment.add_filter("unique", sorting::unique);
    environment.add_filter("urlencode", urlencode::urlencode);
    environment.add_test("business_day", business_days::is_business_day);
    environment.add_test("divisibleby", numbers::is_divisibleby);
    environment.add_test("even", numbers::is_even);
    environment.add_test("numeric", is_numeric);
    environment.add_test("odd", numbers::is_odd);
    for &(name, sign) in compare::COMPARISONS {
        let test = move |state: &State, left: &Value, right: &Value| compare::test(state, left, sign, right);
        environment.add_test(name, test);
    }
    environment.add_function(rewrite::COMPARE, compare::operator);
    environment.add_function(rewrite::JOINED, compare::joined);
    environment.add_function(rewrite::LOOKUP, compare::lookup);
    environment.add_function(rewrite::PREVIOUS, compare::previous);
    environment.add_function("range", range);
    environment.add_function("*", multiply);
    environment.add_function("~", |left: &Value, right: &Value| Ok::<_, Error>(text(left)? + &text(right)?));
    environment
});

pub(super) static ARGS_ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = ENVIRONMENT.clone();
    environment.set_fuel(Some(ARGS_FUEL));
    environment
});

/// Points `*` and `~` at the bounded functions of the same names.
pub(super) fn bound_operators(instructions: &mut Instructions<'_>) {
    let mut index = 0;
    while let Some(instruction) = instructions.get_mut(index) {
        match instruction {
            Instruction::Mul => *instruction = Instruction::CallFunction("*", Some(2)),
            Instruction::StringConcat => *instruction = Instruction::CallFunction("~", Some(2)),
            _ => {}
        }
        index += 1;
    }
}

fn format(state: &mut State, pattern: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    if pattern.as_str().is_some_and(|pattern| pattern.contains("%(")) {
        return Err(invalid("`format` takes its arguments by position"));
    }
    minijinja::filters::format(state, pattern, arguments)
}

/// Takes time in proportion to its two texts, not to their product.
fn trim(state: &mut State, value: &Value, characters: Option<&str>) -> Result<String, Error> {
    let text = text(value)?;
    let Some(characters) = characters else { return Ok(text.trim().to_owned()) };
    state.consume_fuel(characters.len() as u64)?;
    let characters: HashSet<_> = characters.chars().collect();
    Ok(text.trim_matches(|c| characters.contains(&c)).to_owned())
}

/// A number, or a text that `| float` turns into a finite one.
fn is_numeric(value: &Value) -> bool {
    value.is_number() || value.as_str().is_some_and(|text| text.parse().is_ok_and(f64::is_finite))
}

fn multiply(left: &Value, right: &Value) -> Result<Value, Error> {
    if left.is_undefined() || right.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    if !left.is_number() || !right.is_number() {
        let kinds = format!("`*` takes two numbers, not {} and {}", left.kind(), right.kind());
        return Err(invalid(kinds + "; convert a string with `| int` or `| float`"));
    }
    if left.is_integer() && right.is_integer() {
        let product = i128::try_from(left.clone())?.checked_mul(i128::try_from(right.clone())?);
        return product.map(Value::from).ok_or_else(|| invalid("the product is too large"));
    }
    Ok(Value::from(f64::try_from(left.clone())? * f64::try_from(right.clone())?))
}

/// A real list, so that fuel pays for its length; minijinja's own is lazy.
fn range(lower: isize, upper: Option<isize>, step: Option<isize>) -> Result<Value, Error> {
    Ok(Value::from(minijinja::functions::range(lower, upper, step)?.try_iter()?.collect::<Vec<_>>()))
}

/// `map("int")` or `map(attribute="name", default=0)`.
fn map(state: &mut State, list: Value, filter: Option<&str>, options: Kwargs) -> Result<Value, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    let default = options.has("default").then(|| options.get::<Value>("default")).transpose()?;
    options.assert_all_used()?;
    let argument = match (filter, attribute) {
        (Some(filter), None) if FILTERS.contains(&filter) && default.is_none() => Value::from(filter),
        (None, Some(attribute)) => Kwargs::from_iter([("attribute", Value::from(attribute))]).into(),
        _ => return Err(invalid("`map` takes the name of a filter, or attribute=NAME")),
    };
    let mapped = minijinja::filters::map(state, list, Rest(vec![ValueOrKwargs::from(argument)]))?;
    let filled = |value: Value| default.clone().filter(|_| value.is_undefined()).unwrap_or(value);
    Ok(mapped.into_iter().map(filled).collect())
}

fn fromjson(state: &mut State, value: &Value) -> Result<Value, Error> {
    let text = text(value)?;
    // Parsed, a text takes up to 16 times its size, and only the outermost list would be charged for.
    state.consume_fuel(text.len() as u64 / 4)?;
    let json = serde_json::from_str(&text).map_err(|error| invalid(format!("not JSON: {error}")))?;
    Ok(from_json(&json))
}
