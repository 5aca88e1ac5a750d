//! Where a script of SQL is cut into statements.

use porpoise_schema::workflow::Dialect::{self, Mysql, Postgres, Sqlite};
use porpoise_schema::workflow::{MAX_SCRIPT_STATEMENTS, Work, split_script};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{assert_mentions, file_with, in_run, refuse};

fn split(dialect: Dialect, script: &str) -> Vec<&str> {
    split_script(script, dialect)
        .unwrap()
        .into_iter()
        .map(|span| script[span.start..span.whole.end].trim())
        .collect()
}

/// Each is one statement, alone and among the others in either order.
#[track_caller]
fn assert_whole(dialect: Dialect, statements: &[&str]) {
    for order in [statements.to_vec(), statements.iter().rev().copied().collect()] {
        order.iter().for_each(|statement| assert_eq!(split(dialect, statement), [*statement]));
        assert_eq!(split(dialect, &order.join(";")), order);
        assert_eq!(split(dialect, &(order.join(" ;; -- it's; over\n") + ";\n/* ; */")), order);
    }
}

/// The text and the values of each statement that the database is given.
fn rendered(sql: Value, value: Value) -> Result<Vec<(String, Vec<Value>)>, String> {
    match in_run(json!({"sql": sql}), value, |task, scope| task.body.render(scope)).map(|it| it.work) {
        Ok(Work::Query(query)) => Ok(query.statements.into_iter().map(|it| (it.text, it.values)).collect()),
        Ok(_) => panic!("not a query"),
        Err(error) => Err(error.to_string()),
    }
}

#[test]
fn postgres_keeps_quotes_brackets_and_atomic_bodies_whole() {
    assert_whole(
        Postgres,
        &[
            "begin",
            r#"select ';', ";", E'\';', '\', $$;$$, $a$ $$; $a$, a$b$ /* /* ; */ ; */"#,
            "do $do$ begin perform 1; end $do$",
            "create rule r as on insert to t do also (insert into a values (1); insert into b values (2))",
            "CREATE OR REPLACE FUNCTION f(begin int) RETURNS int BEGIN ATOMIC select case when true then 1 end; select 2 as end; END",
            "create procedure p() begin /* no steps */ atomic end",
            "create function g() returns int return case when true then 1 end",
            "select begin atomic from t",
            "copy t from '/stdin'",
            "end",
        ],
    );
}

#[test]
fn mysql_keeps_routines_whole_without_a_delimiter() {
    assert_whole(
        Mysql,
        &[
            "begin",
            "select '\\';', \";\", `;`, 1--1 # ;\n, 2",
            "create procedure p() begin declare end int; a:loop if(end) then leave a; end if; end loop a; begin end; end",
            "/*!40101 set names utf8mb4 */",
            "create definer = current_user() trigger t before insert on t for each row if new.begin then set new.end = 1; end if",
            "create table event (begin int, end int,\ndelimiter int)",
            "CREATE PROCEDURE q() REPEAT create table event (n int); UNTIL true END REPEAT",
            "create function f() returns int return case when true then 1 end",
            "create event e on schedule every 1 day do begin alter event e disable; do 1; end",
            "commit",
        ],
    );
    let block = "begin not atomic if true then select 1; end if; end";
    assert_eq!(split(Mysql, &format!("{block}; select 2")), [block, "select 2"]);
}

#[test]
fn mysql_follows_its_delimiter() {
    let script = "select 1;\n-- Routines\nDELIMITER $$\ndrop procedure p; create procedure p() begin select '$$'; end$$\n\
        begin not atomic do 1; end $$\n  delimiter '//' and a remark\nselect 2 /* // */ //\ndelimiter ;\nselect 3\\G select 4";
    let expected = [
        "select 1",
        "drop procedure p",
        "create procedure p() begin select '$$'; end",
        "begin not atomic do 1; end",
        "select 2 /* // */",
        "select 3",
        "select 4",
    ];
    assert_eq!(split(Mysql, script), expected);
    assert_eq!(split(Mysql, &script.replace('\n', "\r\n")), expected);
}

#[test]
fn sqlite_keeps_triggers_whole() {
    assert_whole(
        Sqlite,
        &[
            "begin",
            "select [;], `;`, '\\', .5",
            "CREATE TEMP TRIGGER t AFTER INSERT ON t BEGIN select case when 1 then 2 end; update t set end = 1; END",
            "create table trigger_log (begin int)",
            "create view v as select trigger, begin from t",
            "end",
        ],
    );
}

#[test]
fn each_statement_has_its_own_values_and_no_value_is_cut() {
    let query =
        "-- First; of three\nselect :v; select ${{ 'a;b' | raw }}, ${{ params.v | raw }};\nselect :v, :v";
    let value = json!("1; drop table t");
    let statements = rendered(
        json!({"connection": "pg", "query": query, "bind": {"v": "${{ params.v }}"}}),
        value.clone(),
    );
    assert_eq!(
        statements.unwrap(),
        [
            ("select $1".into(), vec![value.clone()]),
            ("select a;b, 1; drop table t".into(), vec![]),
            ("select $1, $2".into(), vec![value.clone(), value]),
        ]
    );
}

#[test]
fn the_lines_after_a_copy_are_its_data() {
    let query = "/* Load */ COPY t (a) FROM stdin; -- Rows\nit's; :data\n\\N\n\\.\nselect 1";
    assert_eq!(
        rendered(json!({"connection": "pg", "query": query}), json!(0)).unwrap(),
        [("COPY t (a) FROM stdin".into(), vec![json!("it's; :data\n\\N\n")]), ("select 1".into(), vec![])]
    );
}

#[test]
fn what_only_a_client_could_do_is_named() {
    for (dialect, script, cause) in [
        (Postgres, "select 1;\n\\connect other", "connect` is a command of psql"),
        (Postgres, "copy t from stdin", "has no data"),
        (Postgres, "copy t from stdin; select 1;\n1\n\\.", "has no data"),
        (Postgres, "copy (select 1) to stdout", "`into`"),
        (Sqlite, "-- Rows\n.import a.csv t", "import` is a command of sqlite3"),
        (Mysql, "delimiter\nselect 1", "1 to 15"),
    ] {
        assert_mentions(split_script(script, dialect).unwrap_err(), cause);
    }
    let long = "a;".repeat(MAX_SCRIPT_STATEMENTS + 1);
    assert_mentions(
        refuse(&file_with(json!({"sql": {"connection": "pg", "query": long}}))),
        "100000 statements",
    );
}

#[test]
fn result_counts_the_statements_of_all_scripts() {
    let sql = |result: u32| json!({"connection": "pg", "query": ["select 1; select $$;$$", "-- None"], "result": result});
    assert_eq!(rendered(sql(3), json!(0)).unwrap().len(), 3);
    // Another database would find a fourth.
    assert_mentions(rendered(sql(4), json!(0)).unwrap_err(), "the last statement is 3");
    assert_mentions(refuse(&file_with(json!({"sql": sql(5)}))), "no statement 5");
}

#[test]
fn any_text_is_cut_in_order_and_between_characters() {
    let parts: Vec<&str> =
        "; |;|\n|'|$$|$|/*|*/|--|#|(|)|é|\\.|\\g|:a|end |begin |atomic |create trigger |create function |delimiter |copy t from stdin"
            .split('|')
            .collect();
    let mut random = StdRng::seed_from_u64(7);
    for _ in 0..5000 {
        let script: String = (0..12).map(|_| parts[random.random_range(0..parts.len())]).collect();
        for spans in [Postgres, Mysql, Sqlite].into_iter().flat_map(|dialect| split_script(&script, dialect))
        {
            let offsets = spans.into_iter().flat_map(|span| {
                let data = span.data.into_iter().flat_map(|data| [data.start, data.end]);
                [span.whole.start, span.start, span.whole.end].into_iter().chain(data)
            });
            let offsets = Vec::from_iter(offsets);
            assert!(
                offsets.is_sorted() && offsets.iter().all(|&at| script.is_char_boundary(at)),
                "{script:?}"
            );
        }
    }
}
