use porpoise_schema::workflow;
use serde_json::{Value, json};

use crate::{accept, refuse};

#[test]
fn the_shipped_schema_is_current() {
    let shipped: Value = serde_json::from_str(include_str!("../../workflow.schema.json")).unwrap();
    let command = "target/debug/porpoise schema > schema/workflow.schema.json";
    assert!(shipped == workflow::json_schema(), "run: {command}");
}

#[test]
fn the_schema_lists_the_keys_that_the_reader_knows() {
    let schema = workflow::json_schema();
    let keys = |schema: &Value| {
        schema["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(", ")
    };
    let help = |source| refuse(source).help.unwrap().replace("expected one of ", "");
    assert_eq!(keys(&schema), help("{name: w, zzzzzz: 1, tasks: {a: {noop: {}}}}"));
    assert_eq!(keys(&schema["definitions"]["Task"]), help("{name: w, tasks: {a: {noop: {}, zzzzzz: 1}}}"));
    assert_eq!(schema["required"], json!(["name"]));
    assert_eq!(schema["anyOf"], json!([{"required": ["tasks"]}, {"required": ["include"]}]));
}

#[test]
fn a_json_file_may_point_to_the_schema() {
    let workflow =
        accept(r#"{"$schema": "workflow.schema.json", "name": "w", "tasks": {"a": {"noop": {}}}}"#);
    assert_eq!(workflow.name, "w");
}
