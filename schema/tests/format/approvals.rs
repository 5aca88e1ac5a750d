//! Who may approve, how many must, and with which inputs.

use porpoise_schema::Actor;
use porpoise_schema::workflow::{Approval, Body};
use serde_json::{Value, json};

use crate::{accept, assert_mentions, file_with, object, refuse};

fn approval(keys: Value) -> Approval {
    match accept(&file_with(json!({"approval": keys}))).tasks.remove(1).body {
        Body::Approval(approval) => *approval,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_approval_that_could_never_be_given_is_refused() {
    let many = Vec::from_iter((0..101).map(|n| format!("p{n}")));
    for (keys, expected) in [
        (json!({"approvers": ["a", "b"], "required": 3}), "3 different people can never approve"),
        (json!({"approvers": ["café", "cafe\u{301}"], "required": 2}), "twice"),
        (json!({"approvers": ["ana@example.com", "Ana@Example.com"], "required": 2}), "twice"),
        (json!({"approvers": []}), "nobody could approve"),
        (json!({"approvers": ["group:"]}), "bad approver"),
        (json!({"approvers": ["group: finance"]}), "no space"),
        (json!({"approvers": ["${{ params.v }}"]}), "cannot be an expression"),
        (json!({"approvers": many}), "limited to 100"),
        (json!({"required": 0}), "from 1 to 20"),
        (json!({"required": 21}), "from 1 to 20"),
        (json!({"inputs": {"a b": 1}}), "cannot name an input"),
        (json!({"inputs": {"rate": {"type": "number", "default": "high"}}}), "must be of type number"),
        (json!({"inputs": {"rate": ["${{ params.v }}"]}}), "cannot hold an expression"),
        (json!({"inputs": {"note": "x".repeat(9000)}}), "limited to 8 KiB"),
    ] {
        assert_mentions(refuse(&file_with(json!({"approval": keys}))), expected);
    }
    assert_eq!(approval(json!({"approvers": ["group:finance"], "required": 3})).required(), 3);
}

#[test]
fn keys_that_ask_for_nothing_leave_an_approval_plain() {
    let spelled_out = approval(json!({"required": 1, "not_starter": false, "inputs": {}}));
    assert_eq!(spelled_out, approval(json!({})));
    assert!(!spelled_out.is_restricted());
}

#[test]
fn a_name_never_passes_for_a_group_nor_a_group_for_a_name() {
    let approval = approval(json!({"approvers": ["café", "group:finance", "Ana@Example.com"]}));
    let member = |group: &str| Actor { groups: vec![group.into()], ..Actor::named("someone") };
    assert!(approval.admits(&Actor::named("cafe\u{301}")) && approval.admits(&member("finance")));
    assert!(approval.admits(&Actor::named("ana@example.com")));
    for other in [
        Actor::named("ANA@example.com"),
        Actor::named("group:finance"),
        Actor::named("finance"),
        member("café"),
    ] {
        assert!(!approval.admits(&other), "{other:?}");
    }
}

#[test]
fn inputs_are_checked_as_params_are() {
    let inputs = json!({"rate": {"type": "number", "required": true}, "to": {"enum": ["eu", "us"], "default": "eu"}, "note": {"type": "string"}});
    let approval = approval(json!({"inputs": inputs}));
    let resolve = |given| approval.resolve_inputs(&object(given));
    assert_eq!(resolve(json!({"rate": 2})), Ok(object(json!({"rate": 2, "to": "eu", "note": null}))));
    for (given, expected) in [
        (json!({}), "`rate` is required"),
        (json!({"rate": "2"}), "must be of type number"),
        (json!({"rate": 2, "to": "uk"}), "cannot be `uk`"),
        (json!({"rate": 2, "rates": 2}), "did you mean `rate`"),
        (json!({"rate": 2, "note": "x".repeat(9000)}), "limited to 8 KiB"),
    ] {
        assert_mentions(resolve(given).unwrap_err(), expected);
    }
}
