//! The filters that order or match the items of a list, under the rules of [`compare`](super::compare).
//!
//! Those rules are no total order: "9" is before "10", which is before "1st", which is before "9". So the keys
//! that have a value trade places among themselves, and minijinja's own filters settle all the rest.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value, filters};

use super::compare::{Comparer, is_list, unordered};
use super::value::invalid;

type Filter = fn(&State, Value, Kwargs) -> Result<Value, Error>;

pub(super) fn sort(state: &State, list: Value, options: Kwargs) -> Result<Value, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    let paths = attribute.iter().flat_map(|all| all.split(',')).map(str::trim).filter(|it| !it.is_empty());
    sort_by(state, &list, &Vec::from_iter(paths), &options)
}

pub(super) fn dictsort(state: &State, mapping: &Value, options: Kwargs) -> Result<Value, Error> {
    if mapping.kind() != ValueKind::Map {
        return Err(invalid(format!("`dictsort` takes a mapping, not {}", mapping.kind())));
    }
    let path = if options.get::<Option<&str>>("by")? == Some("value") { "1" } else { "0" };
    let pairs = mapping.try_iter()?.map(|key| Ok(Value::from((key.clone(), mapping.get_item(&key)?))));
    sort_by(state, &pairs.collect::<Result<_, Error>>()?, &[path], &options)
}

pub(super) fn min(state: &State, list: Value, options: Kwargs) -> Result<Value, Error> {
    extreme(filters::min, state, &list, &options)
}

pub(super) fn max(state: &State, list: Value, options: Kwargs) -> Result<Value, Error> {
    extreme(filters::max, state, &list, &options)
}

/// Also drops a number that an earlier text spells, and a text that spells an earlier number.
pub(super) fn unique(state: &State, list: Value, options: Kwargs) -> Result<Value, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    let (mut comparer, mut seen, mut kept) = (Comparer::new(state), BTreeSet::new(), Vec::new());
    for item in filters::unique(state, list, options.clone())?.try_iter()? {
        let key = attribute.map_or_else(|| item.clone(), |path| field(&item, path));
        if let Some(value) = comparer.value(&key)? {
            if seen.contains(&(!key.is_number(), value.clone())) {
                continue;
            }
            seen.insert((key.is_number(), value));
        }
        kept.push(item);
    }
    Ok(kept.into())
}

fn sort_by(state: &State, list: &Value, paths: &[&str], options: &Kwargs) -> Result<Value, Error> {
    let rows = on_rows(filters::sort, state, list, paths, options)?;
    rows.try_iter()?.map(|row| row.get_item_by_index(0)).collect()
}

fn extreme(filter: Filter, state: &State, list: &Value, options: &Kwargs) -> Result<Value, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    let row = on_rows(filter, state, list, attribute.as_slice(), options)?;
    if row.is_undefined() { Ok(row) } else { row.get_item_by_index(0) }
}

/// Applies `filter` to rows that each hold an item and then its keys: one for each path, or else the item itself.
fn on_rows(
    filter: Filter,
    state: &State,
    list: &Value,
    paths: &[&str],
    options: &Kwargs,
) -> Result<Value, Error> {
    let mut comparer = Comparer::new(state);
    if list.is_undefined() {
        return Err(minijinja::ErrorKind::UndefinedError.into());
    }
    // The filter pays for one key of each item, but only once the rows are built.
    comparer.visit(list.len().unwrap_or(0) * paths.len().saturating_sub(1))?;
    // No more are needed for the filter to run out of fuel.
    let items = Vec::from_iter(list.try_iter()?.take(2 * super::ARGS_FUEL as usize));
    let mut columns =
        Vec::from_iter(paths.iter().map(|path| Vec::from_iter(items.iter().map(|item| field(item, path)))));
    if columns.is_empty() {
        columns.push(items.clone());
    }
    columns.iter_mut().try_for_each(|keys| trade_places(&mut comparer, keys, true))?;
    let rows = items.into_iter().enumerate().map(|(at, item)| {
        Value::from_iter([item].into_iter().chain(columns.iter().map(|keys| keys[at].clone())))
    });

    let attribute = Vec::from_iter((1..=columns.len()).map(|column| column.to_string())).join(",");
    let mut passed = vec![("attribute", Value::from(attribute))];
    for name in ["case_sensitive", "reverse"].into_iter().filter(|name| options.has(name)) {
        passed.push((name, options.get(name)?));
    }
    options.assert_all_used()?;
    filter(state, rows.collect(), Kwargs::from_iter(passed))
}

/// Gives the key of least value the spelling that minijinja puts first, and so on. Keys that are lists are
/// treated position by position. Only the first of those `decides`: the others break ties, and may mix words
/// with numbers, as the values of `items` do.
fn trade_places(comparer: &mut Comparer, keys: &mut [Value], decides: bool) -> Result<(), Error> {
    trade_within_lists(comparer, keys, decides)?;
    if keys.iter().all(|key| key.as_str().is_none()) {
        return Ok(());
    }
    let refuses_words = decides && keys.iter().any(Value::is_number);
    let mut by_value = BTreeMap::<_, Vec<usize>>::new();
    for (at, key) in keys.iter().enumerate() {
        match (comparer.value(key)?, key.as_str()) {
            (Some(value), _) => by_value.entry(value).or_default().push(at),
            (None, Some(text)) if refuses_words => return Err(unordered(text)),
            (None, _) => {}
        }
    }
    let spelling = |key: &Value| key.as_str().map_or_else(|| key.clone(), |text| text.to_lowercase().into());
    let mut spellings = Vec::from_iter(by_value.values().map(|places| spelling(&keys[places[0]])));
    spellings.sort();
    for (places, spelling) in by_value.into_values().zip(spellings) {
        places.into_iter().for_each(|at| keys[at] = spelling.clone());
    }
    Ok(())
}

fn trade_within_lists(comparer: &mut Comparer, keys: &mut [Value], decides: bool) -> Result<(), Error> {
    let (mut columns, mut lengths) = (Vec::<Vec<Value>>::new(), Vec::new());
    for (at, key) in keys.iter().enumerate().filter(|(_, key)| is_list(key)) {
        let mut length = 0;
        for part in key.try_iter()? {
            comparer.visit(1)?;
            columns.resize_with(columns.len().max(length + 1), Vec::new);
            columns[length].push(part);
            length += 1;
        }
        lengths.push((at, length));
    }
    for (position, column) in columns.iter_mut().enumerate() {
        trade_places(comparer, column, decides && position == 0)?;
    }
    let mut columns = Vec::from_iter(columns.into_iter().map(Vec::into_iter));
    for (at, length) in lengths {
        keys[at] = columns[..length].iter_mut().filter_map(Iterator::next).collect();
    }
    Ok(())
}

/// What a path such as `a.0.b` names in an item.
fn field(item: &Value, path: &str) -> Value {
    let found = path.split('.').try_fold(item.clone(), |value, part| match part.parse() {
        Ok(index) => value.get_item_by_index(index),
        Err(_) => value.get_attr(part),
    });
    found.unwrap_or_default()
}
