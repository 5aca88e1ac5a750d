//! The `function` type.

use porpoise_schema::TaskState;
use porpoise_schema::expr::{Expressions, MAX_ARGS_BYTES, Scope, TaskFacts};
use porpoise_schema::workflow::{Call, MAX_ITEMS, Rendered, Work};
use serde_json::{Map, Value, json};

use crate::{accept, assert_mentions, file_with, in_run, object, refuse, run};

fn call_of(rendered: Rendered) -> Call {
    let Work::Function(call) = rendered.work else { panic!("it is no function") };
    call
}

fn render(task: Value, value: Value) -> Result<Rendered, String> {
    in_run(task, value, |task, scope| task.body.render(scope).map_err(|error| error.to_string()))
}

fn taking(args: Value) -> Value {
    json!({ "function": { "call": "etl:f", "args": args } })
}

#[test]
fn args_keep_their_types_and_secrets_in_them_are_masked() {
    let value = json!({ "rows": [1, 2.5, null, true], "text": "${{ params.v }}" });
    let args = json!({
        "lone": "${{ tasks.up.outputs.o }}",
        "nested": [{ "n": "${{ params.v.rows[0] }}" }, "n=${{ params.v.rows[0] }}", "007"],
        "key": "${{ secrets.word | upper }}",
    });
    let rendered = render(taking(args), value.clone()).unwrap();
    assert!(rendered.masked.contains(&"TWO WORDS".to_owned()));
    let expected = json!({ "lone": value, "nested": [{ "n": 1 }, "n=1", "007"], "key": "TWO WORDS" });
    assert_eq!(call_of(rendered), Call { function: "etl:f".into(), args: object(expected), fresh: false });
}

#[test]
fn a_call_names_any_module_and_attribute_that_python_can_find() {
    let called = |call: &str| call_of(render(json!({ "function": call }), Value::Null).unwrap()).function;
    for call in ["etl:f", "pkg.etl:Job.run", "销售:汇总", "01-load:_f2", "py:py"] {
        assert_eq!(called(call), call);
    }
    assert_eq!(called("etl:re\u{301}sume\u{301}"), "etl:r\u{e9}sum\u{e9}");
}

#[test]
fn a_call_in_another_form_is_refused_with_the_right_one() {
    for (call, help) in [
        ("etl.py:extract", "`etl:extract`?"),
        ("pkg.etl.extract", "`pkg.etl:extract`?"),
        ("./dir/etl.py::f", "`dir.etl:f`?"),
        ("etl: f", "`etl:f`?"),
        ("etl:f(1)", "`args`"),
        ("etl:${{ params.v }}", "name one function"),
    ] {
        assert_mentions(refuse(&file_with(json!({ "function": call }))).help.unwrap(), help);
    }
    for call in ["etl", "etl.py", "", ":f", "etl:", ".etl:f", "etl:1f", "etl:f.", "a:b:c"] {
        assert_mentions(refuse(&file_with(json!({ "function": call }))).help.unwrap(), "write `etl:extract`");
    }
    assert_mentions(refuse(&file_with(json!({ "function": { "args": {} } }))).message, "`call`");
    assert_mentions(refuse(&file_with(taking(json!([1])))).message, "expected a mapping");
}

#[test]
fn the_largest_result_can_be_an_argument_and_the_limit_is_named() {
    let (value, whole) = (Value::from(vec![0; 1 << 19]), "${{ tasks.up.outputs.o }}");
    // The param has the same value, which is too large for a variable.
    let taking = |args| json!({ "function": { "call": "etl:f", "args": args }, "env": { "v": "" } });
    let task = taking(json!({ "a": whole }));
    assert_eq!(call_of(render(task.clone(), value.clone()).unwrap()).args["a"], value);
    // The search for secrets must see all of it too.
    assert_eq!(in_run(task, value.clone(), |task, scope| Expressions::of(&task.body).values(scope)), [value]);

    let task = taking(json!({ "a": vec![whole; MAX_ARGS_BYTES >> 20] }));
    assert_mentions(render(task, "x".repeat(1 << 20).into()).err().unwrap(), "limited to 32");
}

#[test]
fn the_results_of_all_items_can_be_an_argument() {
    let results = "${{ tasks.up.results | map(attribute='result') | list }}";
    let mut task = taking(json!({ "all": results }));
    task["needs"] = json!(["up"]);
    let tasks = json!({ "up": { "function": "etl:g", "for_each": [1] }, "t": task });
    let workflow = accept(&json!({ "name": "w", "tasks": tasks }).to_string());
    let results = Some((0..MAX_ITEMS).map(|n| json!({ "result": n })).collect());
    let tasks = [TaskFacts { name: "up".into(), state: TaskState::Succeeded, outputs: Map::new(), results }];
    let (params, run) = (Map::new(), run());
    let scope = Scope { tasks: &tasks, ..Scope::new("UTC", &params, &run) };
    let call = call_of(workflow.tasks[1].body.render(&scope).unwrap());
    assert_eq!(call.args["all"], Value::from_iter(0..MAX_ITEMS));
}

#[test]
fn a_function_has_the_settings_of_a_script() {
    let env = json!({ "FIXED": "1", "VARYING": "a${{ params.v }}" });
    let task = json!({ "function": "etl:f", "interpreter": ["python3.12", "-O"], "env": env });
    in_run(task, 1.into(), |task, scope| {
        assert!(task.body.input_holds_needs());
        assert_eq!(Vec::from_iter(task.body.script().unwrap().constant_env()), ["FIXED"]);
        assert_eq!(task.body.render(scope).unwrap().process.interpreter, ["python3.12", "-O"]);
    });
}
