//! A hint that is followed must not lead to another refusal.

use serde_json::{Value, json};

use crate::{accept, assert_mentions, refuse};

fn file(tasks: Value) -> String {
    json!({ "name": "w", "tasks": tasks }).to_string()
}

#[test]
fn only_a_task_with_a_folder_is_told_to_list_artifacts() {
    let taking = |up| file(json!({ "up": up, "t": { "needs": ["up"], "inputs": ["up"], "shell": "true" } }));
    assert_mentions(refuse(&taking(json!({ "shell": "true" }))), "list there");
    accept(&taking(json!({ "shell": "true", "artifacts": ["a"] })));

    accept(&taking(json!({ "workflow": { "name": "c" } })));
    for up in [json!({ "noop": {} }), json!({ "approval": {} }), json!({ "dependent": { "workflow": "c" } })]
    {
        assert_mentions(refuse(&taking(up)), "name here the task that makes them");
    }
}

#[test]
fn a_need_that_would_make_a_cycle_is_not_advised() {
    let reader = json!({ "shell": "echo ${{ tasks.b.state }}" });
    assert_mentions(refuse(&file(json!({ "a": reader, "b": { "noop": {} } }))), "add `b` to its `needs`");
    let after = file(json!({ "a": reader, "b": { "noop": {}, "needs": ["a"] } }));
    assert_mentions(refuse(&after), "`b` runs after this task");
}

#[test]
fn a_default_is_not_advised_beside_required() {
    let source = "{name: w, schedule: 0 6 * * *, params: {p: {required: true}}, tasks: {a: {noop: {}}}}";
    assert_mentions(refuse(source), "in place of `required`");
}
