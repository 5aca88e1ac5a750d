use porpoise_schema::workflow::Work;
use serde_json::{Value, json};

use crate::{assert_mentions, evaluate, file_with, in_run, printing, refuse, render};

fn decide(condition: &str, value: Value) -> Result<bool, String> {
    in_run(json!({ "noop": {}, "if": condition }), value, |task, scope| {
        task.condition.as_ref().unwrap().evaluate(scope).map_err(|error| error.to_string())
    })
}

#[track_caller]
pub(crate) fn assert_values(value: Value, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(evaluate(expression, value.clone()).as_deref(), Ok(*expected), "{expression}");
    }
}

#[test]
fn a_condition_gives_a_boolean_or_an_error() {
    assert_eq!(decide("tasks.up.outputs.o | int > 9", json!("10")), Ok(true));
    assert_eq!(decide("${{ tasks['up'].state != 'succeeded' }}\n", json!("")), Ok(false));
    assert_eq!(decide("params.v", json!(true)), Ok(true));
    assert_eq!(decide("false", json!(true)), Ok(false));
    assert_mentions(decide("params.v", json!("true")).unwrap_err(), "must be true or false");
    assert_mentions(decide("tasks.up.outputs.o | int > 0", json!("many")).unwrap_err(), "cannot evaluate");
}

#[test]
fn an_output_is_compared_with_a_number_but_not_with_a_boolean() {
    assert_eq!(decide("tasks.up.outputs.o > 0", json!("0.00")), Ok(false));
    assert_eq!(decide("0 == tasks.up.outputs['o']", json!("0.00")), Ok(true));
    let file = file_with(json!({ "noop": {}, "if": "tasks.up.outputs.o == true" }));
    assert_mentions(refuse(&file), "compare it with a string");
}

#[test]
fn urlencode_makes_a_value_safe_for_a_url_or_a_form() {
    assert_values(
        json!("R&D + 5% é/~"),
        &[
            ("params.v | urlencode", "R%26D%20%2B%205%25%20%C3%A9%2F~"),
            ("[1.5, true, none] | map('urlencode') | join(',')", "1.5,true,"),
            ("{'a b': 'c=d', 'n': [1, 2]} | urlencode", "a%20b=c%3Dd&n=1&n=2"),
            ("[('z', 1), ['a', '&']] | urlencode", "z=1&a=%26"),
        ],
    );
    assert_mentions(evaluate("['a'] | urlencode", json!(1)).unwrap_err(), "list of pairs");
    let repeated = evaluate("{params.v: range(20000)} | urlencode", json!("x".repeat(60_000)));
    assert_mentions(repeated.unwrap_err(), "units of work");
}

#[test]
fn a_url_does_not_encode_twice() {
    let url = |url: &str, value: &str| {
        in_run(json!({ "http": { "url": url } }), json!(value), |task, scope| {
            match task.body.render(scope).map_err(|error| error.to_string())?.work {
                Work::Http(request) => Ok::<_, String>(request.url),
                _ => panic!("not a request"),
            }
        })
    };
    assert_eq!(url("http://a/?q=${{ params.v | urlencode }}", "R&D").unwrap(), "http://a/?q=R%26D");
    assert_eq!(url("http://a/?${{ {'q': params.v} | urlencode }}", "&").unwrap(), "http://a/?q=%26");
    assert_mentions(url("http://a/${{ params.v | urlencode }}/b", "..").unwrap_err(), "leave its segment");
}

#[test]
fn a_missing_output_is_named_and_never_passes_for_empty() {
    for use_of_it in [
        "X",
        "X == 'a'",
        "X | int",
        "X ~ 'a'",
        "X * 2",
        "X | upper",
        "not X",
        "[X]",
        "X | date",
        "X in ['a']",
        "'a' in X",
        "0 < X < 9",
        "X[0]",
        "X | max",
        "X | urlencode",
        "X | string",
    ] {
        let error = evaluate(&use_of_it.replace('X', "tasks.up.outputs.rows"), json!("")).unwrap_err();
        assert_mentions(error, "the task `up` (succeeded) has no output `rows`");
    }
    assert_values(
        json!(""),
        &[("tasks.up.outputs.rows | default(0)", "0"), ("tasks.up.outputs.rows is defined", "false")],
    );
}

#[test]
fn times_follow_the_clock_of_the_workflow() {
    assert_values(
        json!("2030-01-31"),
        &[
            ("run.time", "2030-03-31T08:00:00+02:00"),
            ("run.time | shift(days=-1)", "2030-03-30T08:00:00+01:00"),
            ("run.time | shift(hours=-24)", "2030-03-30T07:00:00+01:00"),
            ("run.time | date('%Y%m%d %H:%M %Z')", "20300331 08:00 CEST"),
            ("run.time | date('%H:%M%:z', 'UTC')", "06:00+00:00"),
            ("params.v | shift(months=1, days=-1) | date", "2030-02-27"),
            ("'2030-01-01T23:30:00Z' | date", "2030-01-02"),
            ("run.time | first_day('week')", "2030-03-25T08:00:00+01:00"),
            ("run.time | last_day('week')", "2030-03-31T08:00:00+02:00"),
            ("params.v | first_day('month') | date", "2030-01-01"),
            ("'2032-02-10' | last_day('month') | date", "2032-02-29"),
            ("'2032-02-10' | last_day('year') | date", "2032-12-31"),
        ],
    );
    assert_mentions(evaluate("run.time | last_day('day')", json!(1)).unwrap_err(), "week, month and year");
    assert_mentions(evaluate("params.v | date", json!("01/02/2030")).unwrap_err(), "is not a date-time");
    assert_mentions(evaluate("run.time | shift(years=99999)", json!(1)).unwrap_err(), "cannot evaluate");
    assert_mentions(evaluate("run.time | date(params.v)", json!("%Y".repeat(129))).unwrap_err(), "256 bytes");
}

#[test]
fn operators_and_filters_work_on_values_from_the_scope() {
    assert_values(
        json!({ "n": 6, "csv": "3,1,2", "json": r#"[{"a":1},{"a":2}]"#, "on": true }),
        &[
            ("params.v.n * 7", "42"),
            ("[6, '-1.5', '1e3', '', '1,2', 'nan', none] | select('numeric') | join(' ')", "6 -1.5 1e3"),
            ("(' a ' | trim) ~ (params.v.csv | trim('32,'))", "a1"),
            ("{'a': ['<', params.v.on]} | tojson", r#"{"a":["<",true]}"#),
            ("params.v.n * 0.25", "1.5"),
            ("params.v.on ~ '-' ~ params.v.n", "true-6"),
            ("params.v.csv | split(',') | map('int') | sort", "[1,2,3]"),
            ("params.v.json | fromjson | map(attribute='a') | sum", "3"),
            ("range(params.v.n) | select('odd') | join('+')", "1+3+5"),
            ("'%03d' | format(params.v.n)", "006"),
            ("'a' if run.trigger is startingwith('man') else 'b'", "a"),
            ("[run.id, run.url] | string", r#"["r1","http://gateway.test/runs/r1"]"#),
        ],
    );
}

#[test]
fn a_huge_value_is_refused_on_save() {
    for (expression, message) in [
        ("[0] * 10**8", "cannot be repeated"),
        ("([[0] * 10**8] * 10**8) ~ ''", "cannot be repeated"),
        ("1 in 10**8 * ([0] + [0])", "cannot be repeated"),
        ("[0] | batch(10**9, 0)", "unknown filter"),
        ("range(100000) | selectattr(params.v)", "named literally"),
        ("range(100000) | sum(**{'attribute': params.v})", "cannot be unpacked"),
        ("debug()", "unknown function"),
        ("params.v.upper()", "no methods"),
    ] {
        assert_mentions(refuse(&file_with(printing(expression))), message);
    }
}

#[test]
fn a_huge_value_is_stopped_by_its_budget() {
    let large = json!("x".repeat(60_000));
    for (expression, message) in [
        ("'a' * 10**9", "takes two numbers"),
        ("[params.v] * 10**8", "takes two numbers"),
        ("range(10**9)", "too many elements"),
        ("[range(100000), range(100000), range(100000)] | length", "units of work"),
        ("range(100000) | join(params.v)", "units of work"),
        ("params.v | replace('x', params.v)", "units of work"),
        ("'%2000000000s' | format(1)", "units of work"),
        ("range(1000) | map('default', params.v, true)", "too many arguments"),
        ("range(1000) | map('indent')", "takes the name of a filter"),
        ("[range(100000)] | tojson(10**9)", "too many arguments"),
        ("params.v | replace('x', '%(a)s') | format(a=params.v)", "by position"),
        ("range(50000) | map('string') | select('in', params.v) | list", "units of work"),
        ("range(50000) | select('in', range(50000)) | list", "units of work"),
        ("range(200) | map('string') | select('lt', params.v | replace('x', '1')) | list", "units of work"),
        ("10 ** (10 ** 9)", "unable to calculate"),
    ] {
        assert_mentions(evaluate(expression, large.clone()).unwrap_err(), message);
    }
}

#[test]
fn the_expressions_of_a_task_share_one_budget() {
    let repeated = |expression: &str, times| {
        let task = json!({ "shell": expression.repeat(times), "env": { "v": "" } });
        render(task, json!("x".repeat(1_000_000))).map(|process| process.text.len())
    };
    assert_eq!(repeated("${{ tasks.up.outputs.o }}", 2), Ok(2_000_000));
    assert_mentions(repeated("${{ tasks.up.outputs.o }}", 3).unwrap_err(), "limited to 2 MiB");
    assert_eq!(repeated("${{ range(50000) | length }}", 2), Ok(10));
    assert_mentions(repeated("${{ range(50000) | length }}", 9).unwrap_err(), "units of work");
}
