use porpoise_schema::workflow::{MAX_NESTING, MAX_PARAMS_BYTES};
use serde_json::{Value, json};

use crate::{accept, assert_mentions, object, refuse, run};

fn file(params: &str) -> String {
    format!(
        "name: w\ntimezone: Asia/Shanghai\ntasks: {{a: {{noop: {{}}}}}}\nparams:\n  {}",
        params.replace('\n', "\n  ")
    )
}

fn resolve(params: &str, given: Value) -> Result<Value, String> {
    accept(&file(params))
        .resolve_params(&object(given), &run())
        .map(Value::Object)
        .map_err(|error| error.to_string())
}

#[test]
fn a_param_has_the_type_of_its_default() {
    let params = "s: eu\ni: 1\nn: 0.5\nb: true\na: [1]\no: {default: {k: 1}}\nfree:\ne: {enum: [1, 2]}\n\
                  day: ${{ run.time | date }}\nsize: ${{ params.a | length }}\nsame: ${{ params.i }}";
    let types: Vec<_> =
        accept(&file(params)).describe_params().into_iter().map(|param| param.r#type).collect();
    assert_eq!(types.join(" "), "string integer number boolean array object any integer string integer any");
    assert_eq!(
        resolve(params, json!({"i": "1"})).unwrap_err(),
        r#"the param `i` must be of type integer, not `"1"`"#
    );
    for wrong in
        [json!({"i": 1.5}), json!({"s": 1}), json!({"b": "true"}), json!({"a": {}}), json!({"s": null})]
    {
        assert_mentions(resolve(params, wrong).unwrap_err(), "must be of type");
    }
    assert_eq!(resolve(params, json!({"n": 2})).unwrap()["n"], 2);
}

#[test]
fn scalars_that_only_look_like_numbers_keep_their_spelling() {
    let params = "zip: 007\nat: 12:30\ncountry: no\nday: 2030-01-02\nid: 123456789012345678901234\nv: {type: string, default: 1.10}";
    let expected = json!({"zip": "007", "at": "12:30", "country": "no", "day": "2030-01-02", "id": "123456789012345678901234", "v": "1.10"});
    assert_eq!(resolve(params, json!({})), Ok(expected));
}

#[test]
fn defaults_see_the_run_and_the_params_above_them() {
    let params = "n: 1\nnext: ${{ params.n + 1 }}\nlabel: ${{ run.trigger }}-${{ params.next }}\nat: ['${{ run.time }}']";
    let expected = json!({"n": 5, "next": 6, "label": "manual-6", "at": ["2030-03-31T14:00:00+08:00"]});
    assert_eq!(resolve(params, json!({"n": 5})), Ok(expected));
    assert_mentions(
        resolve("n: 0\nq: ${{ 1 / params.n }}", json!({})).unwrap_err(),
        "in the default of the param `q`",
    );
}

#[test]
fn a_given_value_is_never_expanded() {
    let resolved = resolve("a: x\nb: ${{ params.a }}", json!({"a": "${{ run.id }}"}));
    assert_eq!(resolved, Ok(json!({"a": "${{ run.id }}", "b": "${{ run.id }}"})));
}

#[test]
fn a_start_is_held_to_the_declarations() {
    let params = "region: {required: true, enum: [eu, us]}\nnote: {type: string}";
    assert_eq!(resolve(params, json!({"region": "us"})), Ok(json!({"region": "us", "note": null})));
    for (given, error) in [
        (json!({}), "the param `region` is required"),
        (json!({"regoin": "eu"}), "the workflow has no param `regoin`: did you mean `region`?"),
        (json!({"region": "asia"}), "the param `region` cannot be `asia`: expected one of eu, us"),
        (
            json!({"region": "eu", "note": "a\0"}),
            "the param `note` holds a NUL character, which a process cannot be given",
        ),
    ] {
        assert_eq!(resolve(params, given).unwrap_err(), error);
    }
}

#[test]
fn a_declaration_must_agree_with_itself() {
    for (params, message) in [
        ("a: {type: integer, default: x}", "the default must be of type integer"),
        ("a: {type: integer, default: '${{ run.id }}'}", "the default must be of type integer"),
        ("a: {default: x, enum: [y]}", "the default cannot be `x`"),
        ("a: {type: integer, enum: [1, x]}", "each value in `enum` must be of type integer"),
        ("a: {enum: []}", "`enum` is empty"),
        ("a: {default: x, required: true}", "cannot have a default"),
        ("a: {type: int}", "unknown value `int`"),
        ("a: ${{ tasks.a.state }}", "cannot use `tasks`"),
    ] {
        assert_mentions(refuse(&file(params)), message);
    }
}

#[test]
fn a_param_cannot_be_a_variable_that_decides_what_runs() {
    for name in ["PATH", "BASH_ENV", "LD_PRELOAD", "PYTHONPATH", "PORPOISE_OUTPUT"] {
        assert_mentions(refuse(&file(&format!("{name}: x"))), "is reserved");
    }
    for name in ["a-b", "1a", "a b", "日"] {
        assert_mentions(refuse(&file(&format!("{name}: x"))), "cannot name a param");
    }
}

#[test]
fn given_values_are_limited_in_size_and_depth() {
    let of_size =
        |size: usize| resolve("a: 1\np:", json!({"p": "x".repeat(size - r#"{"a":1,"p":""}"#.len())}));
    assert_eq!(of_size(MAX_PARAMS_BYTES).unwrap().to_string().len(), MAX_PARAMS_BYTES);
    assert_mentions(of_size(MAX_PARAMS_BYTES + 1).unwrap_err(), "limit of 64 KiB");
    let of_depth = |depth| resolve("p:", json!({"p": (0..depth).fold(json!(0), |inner, _| json!([inner]))}));
    assert!(of_depth(MAX_NESTING).is_ok());
    assert_mentions(of_depth(MAX_NESTING + 1).unwrap_err(), "nest 32 deep");
}
