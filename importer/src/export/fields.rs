//! Reads fields as loosely as they are written: a number may be a string, and any field null or missing.

use serde_json::{Map, Value};

pub(crate) trait Fields {
    fn field(&self, key: &str) -> &Value;

    fn text(&self, key: &str) -> String {
        text(self.field(key))
    }

    fn trimmed(&self, key: &str) -> String {
        self.text(key).trim().to_owned()
    }

    /// One of DolphinScheduler's constants, which are in upper case.
    fn word(&self, key: &str) -> String {
        self.trimmed(key).to_ascii_uppercase()
    }

    /// 0 if it is none.
    fn number(&self, key: &str) -> i64 {
        self.trimmed(key).parse::<f64>().map_or(0, |number| number as i64)
    }

    /// An id or a code, with all its digits. Empty for 0 and -1, which stand for none.
    fn code(&self, key: &str) -> String {
        Some(self.trimmed(key)).filter(|code| code != "0" && code != "-1").unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.field(key).as_array().map_or(&[], Vec::as_slice)
    }

    /// A list of names or codes, or a lone one.
    fn keys(&self, key: &str) -> Vec<String> {
        let value = self.field(key);
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(text).filter(|key| !key.is_empty() && key != "0").collect()
    }

    /// The first of these keys that has a value, since versions name one thing differently.
    fn either<'k>(&self, keys: [&'k str; 2]) -> &'k str {
        if is_blank(self.field(keys[0])) { keys[1] } else { keys[0] }
    }
}

impl Fields for Value {
    fn field(&self, key: &str) -> &Value {
        &self[key]
    }
}

impl Fields for Map<String, Value> {
    fn field(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }
}

pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace("\r\n", "\n"),
        other => other.to_string(),
    }
}

pub(crate) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => matches!(text.as_str(), "" | "{}" | "[]" | "null"),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(entries) => entries.values().all(is_blank),
        _ => false,
    }
}

/// The keys that are set to something and are in none of these lists of words.
pub(crate) fn unknown<'v>(
    fields: impl IntoIterator<Item = (&'v String, &'v Value)>,
    known: &[&str],
) -> Vec<String> {
    let is_known = |key: &str| known.iter().flat_map(|keys| keys.split(' ')).any(|known| known == key);
    let is_set =
        |value: &Value| !is_blank(value) && *value != false && *value != 0 && value["enable"] != false;
    fields
        .into_iter()
        .filter(|(key, value)| !is_known(key) && is_set(value))
        .map(|(key, _)| key.clone())
        .collect()
}

/// What the report says of a workflow's own fields that are not `known`, and of its repeated parameters.
pub(super) fn remarks(holder: &Value, known: &[&str], globals: &Value) -> Vec<String> {
    let unknown = unknown(holder.as_object().into_iter().flatten(), known).into_iter();
    let unknown =
        unknown.map(|key| format!("the workflow's setting {key} has no counterpart, and is left out"));
    unknown.chain(super::Param::repeats(globals)).collect()
}

/// Visits every string in a value.
pub(crate) fn strings<'v>(value: &'v Value, visit: &mut impl FnMut(&'v str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, visit)),
        Value::Object(entries) => entries.values().for_each(|item| strings(item, visit)),
        _ => {}
    }
}

/// Takes a list or an object out of its holder. Either may be written as JSON inside a string.
pub(super) fn take(holder: &mut Value, key: &str) -> Result<Value, String> {
    match holder.get_mut(key).map(Value::take).unwrap_or_default() {
        Value::String(text) if text.trim().is_empty() => Ok(Value::Null),
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|error| format!("the JSON inside `{key}` is broken or cut off: {error}")),
        value => Ok(value),
    }
}

/// The same, for a list of objects.
pub(super) fn take_objects(holder: &mut Value, key: &str) -> Result<Vec<Value>, String> {
    let mut items = match take(holder, key)? {
        Value::Array(items) => items,
        one => vec![one],
    };
    items.retain(|item| !item.is_null());
    match items.iter().position(|item| !item.is_object()) {
        Some(position) => Err(format!("item {} of `{key}` is not an object", position + 1)),
        None => Ok(items),
    }
}

/// The first two versions wrote a priority's rank in places.
pub(super) fn priority(holder: &Value, key: &str) -> String {
    let word = holder.word(key);
    let ranked =
        word.parse().ok().and_then(|rank: usize| ["HIGHEST", "HIGH", "MEDIUM", "LOW", "LOWEST"].get(rank));
    ranked.map_or(word, |&name| name.to_owned())
}
