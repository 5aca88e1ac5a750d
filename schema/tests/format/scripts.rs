use porpoise_schema::workflow::{MAX_VARIABLE_BYTES, Process};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use crate::{assert_mentions, file_with, refuse, render};

fn splice(value: Value) -> Result<String, String> {
    render(json!({ "shell": "${{ tasks.up.outputs.o }}" }), value).map(|process| process.text)
}

#[test]
fn a_script_keeps_its_own_syntax() {
    let text = "echo $v ${v} ${v:-x} ${v:1:2} ${#v} $$ {{ v }} {% if %} {# #} }} | awk '{print $1}'\n";
    let process = render(json!({ "shell": format!("{text}${{{{ params.v }}}}\n") }), json!("eu")).unwrap();
    assert_eq!(process.text, format!("{text}eu\n"));
}

#[test]
fn windows_line_endings_and_a_byte_order_mark_leave_a_script() {
    assert_eq!(render(json!({ "python": "\u{feff}a\r\nb\r\n" }), json!(1)).unwrap().text, "a\nb\n");
}

#[test]
fn only_words_and_date_times_are_spliced() {
    for word in
        ["eu", "_x", "s3://b/k-1.csv", "1.5", "销售", "2030-03-31T08:00:00+02:00", "2030-03-31 08:00:00"]
    {
        assert_eq!(splice(json!(word)).as_deref(), Ok(word));
    }
    assert_eq!((splice(json!(7)).unwrap(), splice(json!(true)).unwrap()), ("7".into(), "true".into()));
    let texts = [
        "", "a b", "a;b", "$(id)", "`id`", "a'", "a\"", "a\n", "-rf", "/etc", ".a", "a/../b", "a--b", "a*",
        "a\\", "a=b",
    ];
    let others = [json!(-1), json!(null), json!([1]), json!({}), json!("2030-03-31 08:00:00[u-ca=x]")];
    for value in texts.map(Value::from).into_iter().chain(others) {
        assert_mentions(splice(value).unwrap_err(), "pass it through `env`");
    }
}

#[test]
fn raw_splices_anything_but_only_as_the_last_filter() {
    let text = |script: &str| render(json!({ "shell": script }), json!("a; ${{ run.id }}")).unwrap().text;
    assert_eq!(text("${{ params.v | raw }}"), "a; ${{ run.id }}");
    assert_eq!(text(r#"${{ "${{" | raw }} ${{ "}}" | raw }} ${{ {"a": {"b": 1}}.a.b }}"#), "${{ }} 1");
    assert_mentions(
        refuse(&file_with(json!({ "shell": "${{ params.v ~ 'x' | raw }}" }))),
        "`raw` must come last",
    );
}

#[test]
fn any_value_arrives_unchanged_as_data() {
    let scraps = [
        "'",
        "\"",
        "$",
        "`",
        "\n",
        "\r\n",
        "\\",
        " ",
        "${{ run.id }}",
        "${{",
        "}}",
        "{{ v }}",
        "${v}",
        "é",
        "<&>",
        "\u{feff}",
    ];
    let task = json!({
        "shell": "true",
        "env": { "A": "${{ tasks.up.outputs.o }}" },
        "interpreter": ["sh", "-${{ params.v }}"],
        "workdir": "/${{ params.v }}",
    });
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let value: String =
            (0..random.random_range(0..8)).map(|_| scraps[random.random_range(0..scraps.len())]).collect();
        let expected = Process {
            image: None,
            artifacts: Vec::new(),
            text: "true".into(),
            interpreter: vec!["sh".into(), format!("-{value}")],
            env: vec![("v".into(), value.clone()), ("A".into(), value.clone())],
            workdir: Some(format!("/{value}")),
        };
        assert_eq!(render(task.clone(), json!(value)), Ok(expected), "seed {seed}");
    }
}

#[test]
fn params_become_variables_unless_env_has_the_name() {
    let env = |task, value| render(task, value).unwrap().env;
    for (value, text) in
        [(json!(true), "true"), (json!(1.5), "1.5"), (json!(null), ""), (json!({"a": [1]}), r#"{"a":[1]}"#)]
    {
        assert_eq!(env(json!({ "shell": "true" }), value), [("v".into(), text.into())]);
    }
    assert_eq!(env(json!({ "shell": "true", "env": { "v": 2 } }), json!(1)), [("v".into(), "2".into())]);
    assert_mentions(
        refuse(&file_with(json!({ "shell": "true", "env": { "PORPOISE_TASK": 1 } }))),
        "reserved",
    );
    assert_mentions(
        refuse(&file_with(json!({ "shell": "true", "env": { "A=B": 1 } }))),
        "cannot name a variable",
    );
}

#[test]
fn what_the_kernel_would_refuse_is_refused_by_name() {
    let passing = |value: String| {
        render(json!({ "shell": "true", "env": { "v": "${{ tasks.up.outputs.o }}" } }), json!(value))
    };
    assert!(passing("x".repeat(MAX_VARIABLE_BYTES - 3)).is_ok());
    assert_mentions(
        passing("x".repeat(MAX_VARIABLE_BYTES - 2)).unwrap_err(),
        "the variable `v` passes the limit of 128 KiB",
    );
    assert_mentions(passing("a\0".into()).unwrap_err(), "the variable `v` holds a NUL");

    let full_variables = |count| {
        let env: Map<_, _> =
            ('o'..='z').take(count).map(|name| (name.into(), json!("${{ params.v }}"))).collect();
        render(json!({ "shell": "true", "env": env }), json!("x".repeat(MAX_VARIABLE_BYTES - 3)))
    };
    assert_eq!(full_variables(8).unwrap().env.len(), 8);
    assert_mentions(full_variables(9).unwrap_err(), "the environment passes the limit of 1 MiB");
}
