//! Finding the values that a function's arguments hold as references to artifacts.

use std::collections::BTreeSet;

use porpoise_schema::Digest;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// The most different artifacts that the arguments of one attempt can refer to.
pub const MAX_VALUES: usize = 20_000;

/// An object is a reference if it has this key, with a SHA-256 in lower-case hexadecimal.
const REFERENCE_KEY: &str = "$artifact";

/// Those that are referred to at any depth, ascending.
pub(crate) fn references(args: &Map<String, Value>) -> Result<Vec<Digest>> {
    let mut found = BTreeSet::new();
    args.values().for_each(|value| collect(value, &mut found));
    if found.len() > MAX_VALUES {
        let count = found.len();
        return Err(Error::Invalid(format!(
            "its `args` refer to {count} artifacts; the limit is {MAX_VALUES}"
        )));
    }
    Ok(found.into_iter().collect())
}

/// How deep lists and objects nest in it.
pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn collect(value: &Value, found: &mut BTreeSet<Digest>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(entries) => {
            let text = entries.get(REFERENCE_KEY).and_then(Value::as_str);
            found
                .extend(text.and_then(|text| text.parse().ok().filter(|it: &Digest| it.to_string() == text)));
            entries.values().for_each(|entry| collect(entry, found));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found_in(value: Value) -> Result<Vec<Digest>> {
        references(&Map::from_iter([("x".into(), value)]))
    }

    #[test]
    fn a_reference_counts_once_at_any_depth_and_only_as_it_is_spelt() {
        let [a, b, other] = [0xaa, 0xbb, 0xcc].map(|byte| Digest([byte; 32]).to_string());
        let args = json!([
            {"rows": [[{"$artifact": b, "kind": "bytes", "index": {"$artifact": a}}]]},
            {"$artifact": b},
            other,
            {"artifact": other},
            {"$artifact": other.to_uppercase()},
            {"$artifact": format!("-{other}")},
            {"$artifact": other[2..]},
            {"$artifact": [other]},
        ]);
        assert_eq!(found_in(args).unwrap(), [Digest([0xaa; 32]), Digest([0xbb; 32])]);
    }

    #[test]
    fn more_references_than_the_limit_are_refused() {
        let many = |count| Value::from_iter((0..count).map(|it| json!({"$artifact": format!("{it:064x}")})));
        assert_eq!(found_in(many(MAX_VALUES)).unwrap().len(), MAX_VALUES);
        let refusal = found_in(many(MAX_VALUES + 1)).unwrap_err().to_string();
        assert_eq!(refusal, "its `args` refer to 20001 artifacts; the limit is 20000");
    }
}
