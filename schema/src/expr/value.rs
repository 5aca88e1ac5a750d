//! Moves values between JSON, which everything else speaks, and the evaluator.

use std::borrow::Cow;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};
use serde_json::{Map, Number, Value as Json};

use super::{MAX_VALUE_BYTES, unsorted::Unsorted};
use crate::units::format_size;

/// What any value takes out of a budget, besides its text.
const OVERHEAD: usize = 16;

/// A value as a process sees it: a string as it is, null as nothing, and all else as JSON.
pub(crate) fn to_text(value: &Json) -> Cow<'_, str> {
    match value {
        Json::String(text) => text.into(),
        Json::Null => "".into(),
        other => other.to_string().into(),
    }
}

pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(value) => Value::from(*value),
        Json::Number(number) => number.as_i128().map_or_else(|| Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(entries) => from_object(entries),
    }
}

pub(super) fn from_object(entries: &Map<String, Json>) -> Value {
    let pairs = entries.iter().map(|(key, value)| (Value::from(key), from_json(value)));
    if entries.keys().is_sorted() {
        Value::from_pairs(pairs)
    } else {
        Value::from_object(Unsorted::new(pairs.collect()))
    }
}

/// The order of the keys of an object that has come of JSON, once it is JSON again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyOrder {
    Sorted,
    /// A Python `dict` has an order, which is that of its columns or fields.
    Kept,
}

/// The bytes that values may still take.
pub(super) struct Budget {
    pub left: usize,
    /// The limit that is named once they are spent.
    pub limit: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { left: limit, limit }
    }
}

/// Takes the value's size out of `budget` as it goes, so a huge one is never built.
pub(super) fn to_json(value: &Value, order: KeyOrder, budget: &mut Budget) -> Result<Json, Error> {
    budget.left = budget
        .left
        .checked_sub(OVERHEAD + value.as_str().map_or(0, str::len))
        .ok_or_else(|| invalid(format!("values are limited to {}", format_size(budget.limit as u64))))?;
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Json::Null,
        ValueKind::Bool => Json::Bool(value.is_true()),
        ValueKind::Number => {
            let number = if value.is_integer() {
                i128::try_from(value.clone()).ok().and_then(Number::from_i128)
            } else {
                Number::from_f64(f64::try_from(value.clone())?)
            };
            Json::Number(number.ok_or_else(|| invalid(format!("the number {value} is out of range")))?)
        }
        ValueKind::String => Json::String(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => Json::Array(
            value.try_iter()?.map(|item| to_json(&item, order, budget)).collect::<Result<_, _>>()?,
        ),
        ValueKind::Map => {
            let mut entries = Map::new();
            let mut insert = |key: &Value| {
                let name = to_text(&to_json(key, order, budget)?).into_owned();
                entries.insert(name, to_json(&value.get_item(key)?, order, budget)?);
                Ok::<_, Error>(())
            };
            match value.downcast_object_ref::<Unsorted>().filter(|_| order == KeyOrder::Kept) {
                Some(unsorted) => unsorted.keys.iter().try_for_each(insert)?,
                None => value.try_iter()?.try_for_each(|key| insert(&key))?,
            }
            Json::Object(entries)
        }
        // Such a value carries the reason why it cannot be read.
        ValueKind::Invalid => return Err(invalid(value)),
        other => return Err(invalid(format!("a value of the kind {other} cannot be used"))),
    })
}

/// What [`to_json`] takes for a value that has come of `json`.
pub(super) fn json_size(json: &Json) -> usize {
    OVERHEAD
        + match json {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(json_size).sum(),
            Json::Object(entries) => {
                entries.iter().map(|(key, it)| OVERHEAD + key.len() + json_size(it)).sum()
            }
            _ => 0,
        }
}

pub(super) fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

pub(super) fn json(value: &Value) -> Result<Json, Error> {
    to_json(value, KeyOrder::Sorted, &mut Budget::new(MAX_VALUE_BYTES))
}

pub(super) fn text(value: &Value) -> Result<String, Error> {
    Ok(to_text(&json(value)?).into_owned())
}

/// Adds every string in a value to `found`.
pub(super) fn strings(value: &Json, found: &mut Vec<String>) {
    match value {
        Json::String(text) => found.push(text.clone()),
        Json::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Json::Object(entries) => entries.values().for_each(|item| strings(item, found)),
        _ => {}
    }
}
