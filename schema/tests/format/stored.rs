//! A definition is stored as the JSON of its structs and named by the hash of those bytes, so renaming a field
//! or a variant changes the store's format. The samples are what has been stored: add to them, and change none.

use porpoise_schema::workflow::{self, Workflow};
use serde_json::Value;

use crate::accept;

const EVERY_KEY: (&str, &str) =
    (include_str!("samples/every-key.yaml"), include_str!("samples/every-key.json"));
const EVERY_TYPE: (&str, &str) =
    (include_str!("samples/every-type.yaml"), include_str!("samples/every-type.json"));
const WITH_SQL_FILE: (&str, &str) = (
    "{name: w, tasks: {a: {sql: {connection: c, file: q.sql}}}}\n--- # porpoise:include /sql q.sql\nselect 1",
    r#"{"name":"w","timezone":"UTC","tasks":[{"name":"a","body":{"sql":{"work":{"connection":"c","statements":["select 1"],"bind":[],"max_rows":null,"into":null},"process":{"text":"","secrets":["c"]}}}}]}"#,
);
/// The values that one file cannot have together: a line of source, and then a line of what is stored.
const VARIANTS: &str = include_str!("samples/variants.txt");

fn samples() -> impl Iterator<Item = (&'static str, &'static str)> {
    let variants = VARIANTS.lines().step_by(2).zip(VARIANTS.lines().skip(1).step_by(2));
    [EVERY_KEY, EVERY_TYPE, WITH_SQL_FILE]
        .into_iter()
        .chain(variants)
        .map(|(source, stored)| (source, stored.trim_end()))
}

fn stored_text(workflow: &Workflow) -> String {
    String::from_utf8(workflow.to_stored()).unwrap()
}

#[test]
fn a_file_is_stored_as_it_always_was() {
    for (source, stored) in samples() {
        assert_eq!(stored_text(&accept(source)), stored);
    }
}

#[test]
fn what_was_stored_is_read_whole() {
    for (source, stored) in samples() {
        let decoded = Workflow::from_stored(stored.as_bytes()).unwrap();
        assert_eq!(stored_text(&decoded), stored);
        assert_eq!(decoded, accept(source));
    }
}

fn has_key(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(entries) => entries.iter().any(|(name, value)| name == key || has_key(value, key)),
        Value::Array(items) => items.iter().any(|item| has_key(item, key)),
        _ => false,
    }
}

#[test]
fn every_key_of_the_format_is_in_a_sample() {
    let own_files = samples().filter_map(|(source, _)| source.split("\n--- #").next());
    let files = Value::from_iter(own_files.map(|file| workflow::parse_data(file.as_bytes()).unwrap()));
    let schema = workflow::json_schema();
    let mappings = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for (key, _) in mappings.filter_map(|mapping| mapping["properties"].as_object()).flatten() {
        assert!(has_key(&files, key), "no file in samples/ has `{key}`: add a pair of lines to variants.txt");
    }
}
