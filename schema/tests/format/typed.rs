//! The task types other than scripts, `for_each`, artifacts and secrets.

use porpoise_schema::workflow::Work;
use serde_json::{Value, json};

use crate::{accept, assert_mentions, file_with, in_run, refuse};

fn work(task: Value, value: Value) -> Result<Work, String> {
    in_run(task, value, |task, scope| {
        task.body.render(scope).map(|it| it.work).map_err(|error| error.to_string())
    })
}

/// The text and the values that the database is given.
fn statement(connection: &str, query: &str, value: Value) -> (String, Value) {
    let sql = json!({"connection": connection, "query": query, "bind": {"v": "${{ params.v }}"}});
    let Work::Query(mut query) = work(json!({"sql": sql}), value).unwrap() else { panic!("not a query") };
    let statement = query.statements.remove(0);
    (statement.text, statement.values.into())
}

#[test]
fn only_a_true_placeholder_is_bound() {
    let quoted =
        r#"select ':v;', ":v", $$ :v; $$, $t$ :v $t$, E'\' :v', a::date, b[1:2] /* :v /* :v */ :v */ -- :v"#;
    assert_eq!(
        statement("pg", &format!("{quoted}\n, :v::int"), json!(7)),
        (format!("{quoted}\n, $1::int"), json!([7]))
    );
    let quoted = r"select '\' :v?', `:v`, @a:=1 # :v";
    assert_eq!(
        statement("my", &format!("{quoted}\n, :v"), json!("';")),
        (format!("{quoted}\n, ?"), json!(["';"]))
    );
    assert_eq!(statement("pg", "in (:v)", json!([1, "a"])), ("in ($1, $2)".into(), json!([1, "a"])));
}

#[test]
fn a_value_in_sql_text_must_be_a_plain_word() {
    let query = || json!({"sql": {"connection": "pg", "query": "select * from ${{ params.v }}"}});
    assert!(work(query(), json!("sales.orders_2030")).is_ok());
    for value in ["t; drop table t", "t--", "t'", ":v", ""] {
        assert_mentions(work(query(), json!(value)).err().unwrap(), "bind");
    }
}

#[test]
fn a_value_stays_inside_its_part_of_a_url() {
    let url = |template: &str, value: &str| {
        work(json!({"http": {"url": template}}), json!(value)).map(|work| match work {
            Work::Http(request) => request.url,
            _ => panic!("not a request"),
        })
    };
    assert_eq!(
        url("http://a/x/${{ params.v }}/y", "b@c/../?#\r\n é").unwrap(),
        "http://a/x/b%40c%2F..%2F%3F%23%0D%0A%20%C3%A9/y"
    );
    for dots in [".", ".."] {
        assert!(url("http://a/x/${{ params.v }}/y", dots).is_err(), "{dots}");
    }
}

#[test]
fn a_number_in_a_query_or_a_form_is_sent_as_it_was_written() {
    let fields = "{v: 1.10, id: [12e3, 7]}";
    let source =
        format!("{{name: w, tasks: {{a: {{http: {{url: 'http://a', query: {fields}, form: {fields}}}}}}}}}");
    let stored = serde_json::to_string(&accept(&source).tasks[0].body).unwrap();
    assert_eq!(stored.matches(r#"[["v","1.10"],["id",["12e3",7]]]"#).count(), 2, "{stored}");
}

#[test]
fn an_error_never_shows_a_secret() {
    for script in [
        "echo ${{ secrets.word }}",
        "echo ${{ secrets.word | int }}",
        "${{ secrets.word | fromjson }}",
        "${{ secrets.word | date }}",
    ] {
        let error = work(json!({"shell": script}), json!(0)).err().unwrap();
        assert!(!error.contains("two"), "{error}");
    }
    assert_mentions(work(json!({"shell": "${{ secrets.absent }}"}), json!(0)).err().unwrap(), "absent");
}

#[test]
fn what_the_file_shows_to_be_wrong_is_refused() {
    for (task, complaint) in [
        (json!({"http": {"method": "GET"}}), "`url` is missing"),
        (json!({"http": {"url": "example.org"}}), "starts with http://"),
        (json!({"http": {"url": "${{ params.v }}/a"}}), "| raw"),
        (json!({"http": {"url": "http://a", "json": 1, "body": "b"}}), "one body"),
        (json!({"http": {"url": "http://a", "json": 1, "form": {"a": 1}}}), "one body"),
        (json!({"http": {"url": "http://a", "expect": "ok"}}), "not a status"),
        (json!({"sql": {"connection": "postgres://a", "query": "select 1"}}), "name of a secret"),
        (json!({"sql": {"connection": "pg", "query": "select :day"}}), "has no value"),
        (json!({"sql": {"connection": "pg", "query": "select ':d'", "bind": {"d": 1}}}), "does not use"),
        (json!({"sql": {"connection": "pg", "query": "select 1", "into": "a.txt"}}), ".csv or .jsonl"),
        (json!({"spark": {"class": "Main"}}), "`app` is missing"),
        (json!({"flink": {"app": "a.jar", "sql": "select 1"}}), "has no `app`"),
        (json!({"shell": "true", "artifacts": ["../up"]}), "inside the task's folder"),
        (json!({"shell": "true", "artifacts": ["/etc/passwd"]}), "inside the task's folder"),
        (json!({"shell": "true", "inputs": ["up"]}), "artifacts"),
        (json!({"shell": "echo ${{ item }}"}), "for_each"),
        (json!({"shell": "echo ${{ tasks.up.results }}"}), "for_each"),
        (json!({"noop": {}, "for_each": {"items": [1], "limit": 0}}), "from 1 to 1000"),
        (json!({"shell": "true", "if": "secrets.word == 'a'"}), "secret"),
        (json!({"shell": "true", "for_each": "secrets.word | split"}), "secret"),
        (json!({"shell": "echo ${{ secrets[params.v] }}"}), "secret"),
        (json!({"workflow": {"name": "c", "params": {"p": "${{ secrets.word }}"}}}), "secret"),
        (json!({"approval": {"message": "${{ secrets.word }}"}}), "secret"),
    ] {
        assert_mentions(refuse(&file_with(task)), complaint);
    }
}
