//! Equality, order and membership. Scripts and databases give numbers as text, which minijinja would order by
//! its type or its letters. Here a text that spells a number counts by its exact value.

use std::cmp::Ordering;

use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::decimal::Decimal;
use super::value::invalid;
use crate::name::quote;

/// The names of the comparisons as tests, each with its operator. `select` and its kin take any of them.
#[rustfmt::skip]
pub(super) const COMPARISONS: &[(&str, &str)] = &[
    ("eq", "=="), ("equalto", "=="), ("==", "=="), ("ne", "!="), ("!=", "!="),
    ("lt", "<"), ("lessthan", "<"), ("<", "<"), ("le", "<="), ("<=", "<="),
    ("gt", ">"), ("greaterthan", ">"), (">", ">"), ("ge", ">="), (">=", ">="), ("in", "in"),
];
/// Where a chain such as `a < b < c` keeps `b` between its two comparisons.
const PREVIOUS: &str = "previous operand";
const BYTES_PER_UNIT: usize = 64;
/// What minijinja charges for visiting one item of a list.
const ITEM_BYTES: usize = 32;

/// An operand whose value does not say all that a comparison must know of it.
#[derive(Debug)]
pub(super) enum Operand {
    /// A literal with more digits than its float has.
    Long(Decimal, f64),
    /// A text that `+` has made of two. Beside a number, a sum was meant.
    Joined(Value),
}

impl Object for Operand {
    fn repr(self: &std::sync::Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// A comparison as an operator. Unlike a test, it refuses what is undefined.
pub(super) fn operator(state: &mut State, left: &Value, sign: &str, right: &Value) -> Result<bool, Error> {
    if left.is_undefined() || right.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    } else if sign.ends_with("in") && right.as_str().is_none() && right.as_object().is_none() {
        return Err(invalid(format!("`in` looks in a list, a mapping or a text, not in {}", right.kind())));
    }
    state.set_temp(PREVIOUS, right.clone());
    test(state, left, sign, right)
}

/// The right operand of the latest [`operator`].
pub(super) fn previous(state: &State) -> Value {
    state.get_temp(PREVIOUS).unwrap_or_default()
}

pub(super) fn joined(sum: Value) -> Value {
    if sum.as_str().is_some() { Value::from_object(Operand::Joined(sum)) } else { sum }
}

pub(super) fn test(state: &State, left: &Value, sign: &str, right: &Value) -> Result<bool, Error> {
    let mut comparer = Comparer::new(state);
    Ok(match sign {
        "==" => comparer.equal(left, right)?,
        "!=" => !comparer.equal(left, right)?,
        "<" => comparer.order(left, right)?.is_lt(),
        "<=" => comparer.order(left, right)?.is_le(),
        ">" => comparer.order(left, right)?.is_gt(),
        ">=" => comparer.order(left, right)?.is_ge(),
        "in" => comparer.contains(right, left)?,
        "not in" => !comparer.contains(right, left)?,
        _ => unreachable!("{sign} is no comparison"),
    })
}

/// `container[key]`, which finds whatever `key in container` does, and takes a text for an index.
pub(super) fn lookup(state: &State, container: &Value, key: &Value) -> Result<Value, Error> {
    let mut comparer = Comparer::new(state);
    match container.kind() {
        ValueKind::Map => {
            return comparer
                .key(container, key)?
                .map_or(Ok(Value::UNDEFINED), |key| container.get_item(&key));
        }
        ValueKind::Iterable => comparer.spend(ITEM_BYTES * container.len().unwrap_or(0))?,
        _ => comparer.spend(container.as_str().map_or(0, str::len))?,
    }
    let index = comparer.value(key)?.filter(Decimal::is_whole).and_then(|index| index.truncated());
    container.get_item(&index.map_or_else(|| key.clone(), Value::from))
}

pub(super) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub(super) fn unordered(text: &str) -> Error {
    let (subject, help) = match text.trim() {
        "" => ("an empty text".into(), "; `is numeric` tells whether it is one"),
        inner if Decimal::parse(inner).is_some() => (quote(text), "; `| trim` removes the space around it"),
        _ => (format!("the text {}", quote(text)), "; `is numeric` tells whether it is one"),
    };
    invalid(format!("{subject} is not a number, and cannot be ordered with one{help}"))
}

/// Pays for what it reads.
pub(super) struct Comparer<'s, 't, 'e> {
    state: &'s State<'t, 'e>,
    unpaid_bytes: usize,
}

impl<'s, 't, 'e> Comparer<'s, 't, 'e> {
    pub fn new(state: &'s State<'t, 'e>) -> Self {
        Self { state, unpaid_bytes: 0 }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        let owed = self.unpaid_bytes + bytes;
        self.unpaid_bytes = owed % BYTES_PER_UNIT;
        self.state.consume_fuel((owed / BYTES_PER_UNIT) as u64)
    }

    pub fn visit(&mut self, items: usize) -> Result<(), Error> {
        self.spend(ITEM_BYTES * items)
    }

    /// That of a number, or of a text that spells one.
    pub fn value(&mut self, value: &Value) -> Result<Option<Decimal>, Error> {
        Ok(match (value.as_str(), value.downcast_object_ref()) {
            (Some(text), _) => {
                self.spend(text.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count())?;
                Decimal::parse(text)
            }
            (_, Some(Operand::Long(exact, _))) => Some(exact.clone()),
            _ if value.is_integer() => Decimal::parse(&value.to_string()),
            _ if value.is_number() => Decimal::from_float(value.clone().try_into()?),
            _ => None,
        })
    }

    fn equal(&mut self, left: &Value, right: &Value) -> Result<bool, Error> {
        let (left, right) = (&beside(left, right)?, &beside(right, left)?);
        if text_beside_number(left, right).is_some() {
            return Ok(self.value(left)?.zip(self.value(right)?).is_some_and(|(left, right)| left == right));
        } else if are_lists(left, right) {
            let mut others = right.try_iter()?;
            for item in left.try_iter()? {
                self.visit(1)?;
                if !others.next().map_or(Ok(false), |other| self.equal(&item, &other))? {
                    return Ok(false);
                }
            }
            return Ok(others.next().is_none());
        } else if [left.kind(), right.kind()] == [ValueKind::Map; 2] && left.len() == right.len() {
            for key in left.try_iter()? {
                self.visit(1)?;
                let Some(other) = self.key(right, &key)? else { return Ok(false) };
                if !self.equal(&left.get_item(&key)?, &right.get_item(&other)?)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        Ok(left == right)
    }

    fn order(&mut self, left: &Value, right: &Value) -> Result<Ordering, Error> {
        let (left, right) = (&beside(left, right)?, &beside(right, left)?);
        if is_nan(left) || is_nan(right) {
            return Err(invalid("NaN is not a number, and cannot be ordered"));
        } else if let Some(whole) =
            [left, right].into_iter().find(|it| is_list(it) || it.kind() == ValueKind::Map)
            && (is_number(left) || is_number(right))
        {
            return Err(invalid(format!(
                "a {} cannot be ordered with a number; `| length` counts it",
                whole.kind()
            )));
        } else if left.as_str().or(right.as_str()).is_some() {
            if let Some((left, right)) = self.value(left)?.zip(self.value(right)?) {
                return Ok(left.cmp(&right));
            } else if let Some(text) = text_beside_number(left, right) {
                return Err(unordered(text));
            }
        } else if are_lists(left, right) {
            let mut others = right.try_iter()?;
            for item in left.try_iter()? {
                self.visit(1)?;
                match others.next().map_or(Ok(Ordering::Greater), |other| self.order(&item, &other))? {
                    Ordering::Equal => {}
                    decided => return Ok(decided),
                }
            }
            return Ok(others.next().map_or(Ordering::Equal, |_| Ordering::Less));
        }
        Ok(left.cmp(right))
    }

    fn contains(&mut self, container: &Value, wanted: &Value) -> Result<bool, Error> {
        if container.kind() == ValueKind::Map {
            Ok(self.key(container, wanted)?.is_some())
        } else if is_list(container) {
            Ok(self.find(container, wanted)?.is_some())
        } else {
            minijinja::tests::is_in(self.state, &plain(wanted), &plain(container))
        }
    }

    /// The key of a mapping that is equal to `wanted`.
    fn key(&mut self, mapping: &Value, wanted: &Value) -> Result<Option<Value>, Error> {
        let has = |key: &Value| mapping.as_object().and_then(|mapping| mapping.get_value(key)).is_some();
        let as_given = plain(wanted);
        if has(&as_given) {
            return Ok(Some(as_given));
        }
        if is_number(wanted) {
            // A number has many spellings, and the usual one saves a search.
            let usual = Value::from(as_given.to_string());
            let is_there = has(&usual) && self.equal(&usual, wanted)?;
            return if is_there { Ok(Some(usual)) } else { self.find(mapping, wanted) };
        }
        Ok(self.value(&as_given)?.as_ref().and_then(Decimal::to_number).filter(has))
    }

    fn find(&mut self, items: &Value, wanted: &Value) -> Result<Option<Value>, Error> {
        for item in items.try_iter()? {
            self.visit(1)?;
            if self.equal(&item, wanted)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }
}

/// What `value` is in a comparison with `other`.
fn beside(value: &Value, other: &Value) -> Result<Value, Error> {
    match value.downcast_object_ref() {
        Some(Operand::Long(..)) if other.as_str().is_some() => Ok(value.clone()),
        Some(Operand::Joined(_)) if is_number(other) => Err(invalid(
            "`+` has joined two texts, and not added them; convert each with `| int` or `| float`",
        )),
        _ => Ok(plain(value)),
    }
}

fn plain(value: &Value) -> Value {
    match value.downcast_object_ref() {
        Some(Operand::Long(_, float)) => Value::from(*float),
        Some(Operand::Joined(text)) => text.clone(),
        None => value.clone(),
    }
}

fn is_number(value: &Value) -> bool {
    value.is_number() || matches!(value.downcast_object_ref(), Some(Operand::Long(..)))
}

fn is_nan(value: &Value) -> bool {
    value.is_number() && f64::try_from(value.clone()).is_ok_and(f64::is_nan)
}

fn text_beside_number<'v>(left: &'v Value, right: &'v Value) -> Option<&'v str> {
    left.as_str().or(right.as_str()).filter(|_| is_number(left) || is_number(right))
}

fn are_lists(left: &Value, right: &Value) -> bool {
    is_list(left) && is_list(right) && left.is_tuple() == right.is_tuple()
}
