//! `sql` and `procedure` tasks, against real PostgreSQL, MySQL, MariaDB and SQLite.

pub mod certificates;
mod jdbc;
mod loads;
mod scripts;
mod tls;

use porpoise_schema::TaskState;
use porpoise_testbed::{PASSWORD, Server};
use serde_json::{Value, json};

use crate::harness::{Played, Scene, assert_contains, wait_until};

const RETURNING: &str = "delete from notes returning id";
/// Each gives `n` = 1 over TLS, and else 0.
const POSTGRES_ENCRYPTED: &str = "select ssl::int as n from pg_stat_ssl where pid = pg_backend_pid()";
const MYSQL_ENCRYPTED: &str = "select variable_value <> '' as n from performance_schema.session_status where variable_name = 'ssl_cipher'";
const MARIADB_ENCRYPTED: &str = "select variable_value <> '' as n from information_schema.session_status where variable_name = 'ssl_cipher'";

/// A scene whose secret `db` leads to the database, and whose secret `own` does so over verified TLS.
struct Database {
    scene: Scene,
    server: Option<Server>,
}

impl Database {
    fn served(start: fn(&str, Option<[&str; 2]>) -> Option<Server>, test: &str) -> Option<Self> {
        let [own, other] =
            [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
        let (server, scene) =
            (start(test, Some([&own.cert.pem(), &own.signing_key.serialize_pem()]))?, Scene::new());
        scene.secret("db", &server.url);
        for (name, made) in [("own", own), ("other", other)] {
            let file = scene.site.write(&format!("{name}.pem"), made.cert.pem());
            scene.secret(name, &format!("{}?sslmode=verify-full&sslrootcert={}", server.url, file.display()));
        }
        Some(Self { scene, server: Some(server) })
    }

    fn play(&self, body: Value) -> Played {
        self.scene.play(json!({"t": {"sql": with_db(body)}}))
    }

    #[track_caller]
    fn query(&self, query: impl Into<Value>) -> Value {
        self.play(json!({"query": query.into()})).outputs("t")
    }

    #[track_caller]
    fn call(&self, call: &str, bind: Value) -> Played {
        self.scene.play(json!({"t": {"procedure": {"connection": "db", "call": call, "bind": bind}}}))
    }

    fn commits_each_statement_if_asked(&self) {
        self.query("create table steps (n integer)");
        let loose = |query: &[&str], result: u32| {
            self.play(json!({"query": query, "transaction": false, "result": result}))
        };
        loose(&["insert into steps values (1)", "select * from absent"], 1).assert_failed("t", "statement 2");
        let undone = ["begin", "insert into steps values (2)", "select n from steps", "rollback", "select 1"];
        assert_eq!(loose(&undone, 3).outputs("t")["count"], 2);
        let counted =
            ["insert into steps values (3), (4)", "delete from steps where n = 3", "select 1 as a, 2 as a"];
        assert_eq!(loose(&counted, 2).outputs("t"), json!({"count": 1, "row": null, "rows": []}));
        assert_eq!(self.query("select n from steps order by n")["rows"], json!([{"n": 1}, {"n": 4}]));
    }

    /// What holds for every database. `numbers` gives `n` from 1 to 100,000, and `two_rows` changes and gives two.
    fn keeps_the_common_rules(&self, numbers: &str, two_rows: &str) {
        self.query("create table notes (id integer primary key, note text)");
        let odd = "'); drop table notes; -- :id ? $1 汉";
        let insert = json!({"query": "insert into notes values (:id, :note), (2, ';:id?')", "bind": {"id": 1, "note": odd}});
        assert_eq!(self.play(insert).outputs("t"), json!({"count": 2, "row": null, "rows": []}));
        let read = json!({"query": "select note from notes where id in (:ids) order by id;", "bind": {"ids": [1, 2]}});
        assert_eq!(
            self.play(read).outputs("t"),
            json!({"count": 2, "row": {"note": odd}, "rows": [{"note": odd}, {"note": ";:id?"}]})
        );

        let failing =
            ["delete from notes", "insert into absent values (1)", "insert into notes values (3, 'c')"];
        self.play(json!({"query": failing})).assert_failed("t", "statement 2");
        self.play(json!({"query": two_rows, "max_rows": 1})).assert_failed("t", "`max_rows`, which is 1");
        assert_eq!(
            self.query(
                ["update notes set note = null where id = 2", "select id, note from notes order by id desc"]
                    .to_vec()
            )["rows"],
            json!([{"id": 2, "note": null}, {"id": 1, "note": odd}])
        );

        self.commits_each_statement_if_asked();
        self.runs_scripts();
        self.loads_and_asserts();
        self.keeps_columns_of_any_name();

        for (query, cause) in [("selec 1", "syntax"), (numbers, "which is 10000")] {
            self.play(json!({"query": query})).assert_failed("t", cause);
        }
        self.play(json!({"query": numbers, "max_rows": 200_000})).assert_failed("t", "`into`");
        let run = self.scene.play(json!({
            "csv": {"sql": with_db(json!({"query": numbers, "into": "n.csv"})), "artifacts": ["n.csv"]},
            "lines": {"sql": with_db(json!({"query": "select id from notes order by id", "into": "n.jsonl"})), "artifacts": ["n.jsonl"]},
            "read": {"needs": ["csv", "lines"], "inputs": ["csv", "lines"], "shell": "sed -n '1p;$p' n.csv; cat n.jsonl"},
        }));
        assert_eq!(
            (run.outputs("csv"), run.log("read")),
            (json!({"count": 100_000}), "n\n100000\n{\"id\":1}\n{\"id\":2}\n".into())
        );
    }

    /// `running` counts the server's sessions that execute `sleeping`, and `others` all but its own.
    fn stops_queries_and_leaks_nothing(&self, sleeping: &str, running: &str, others: &str) {
        let count = |query: &str| self.query(query)["row"]["n"].as_u64().unwrap();
        let run = self.scene.start(json!({"t": {"sql": with_db(json!({"query": sleeping}))}}));
        wait_until("the query to start", || count(running) == 1);
        run.api.cancel(&run.id);
        run.api.wait_for_task(&run.id, "t", TaskState::Cancelled);
        self.scene
            .play(json!({"t": {"sql": with_db(json!({"query": sleeping})), "timeout": "2s"}}))
            .assert_failed("t", "timed out");
        wait_until("the server's sessions to end", || count(others) == 0);
    }

    /// `encrypted` gives `n` = 1 over TLS.
    fn connects_as_its_url_says(&self, encrypted: &str) {
        let url = &self.server.as_ref().unwrap().url;
        let variants = [
            ("plain", format!("{url}?sslmode=disable")),
            ("wrong", url.replace(PASSWORD, "not-the-password")),
            ("option", format!("{url}?allowLoadLocalInfile=true")),
        ];
        variants.iter().for_each(|(name, url)| self.scene.secret(name, url));
        let task = |name: &str| (name.to_owned(), json!({"sql": {"connection": name, "query": encrypted}}));
        let run = self.scene.play(
            ["db", "own", "other", "plain", "wrong", "option", "absent"].into_iter().map(task).collect(),
        );
        assert_eq!(["db", "own", "plain"].map(|name| run.outputs(name)["row"]["n"].clone()), [1, 1, 0]);
        for (name, cause) in [
            ("other", "certificate"),
            ("wrong", "password"),
            ("option", "an option other than"),
            ("absent", "absent"),
        ] {
            run.assert_failed(name, cause);
        }
        let said = format!("{:?}", run.api.tasks(&run.id));
        assert!(!said.contains(PASSWORD) && !said.contains("not-the-password"), "{said}");
    }
}

fn with_db(mut body: Value) -> Value {
    body["connection"] = json!("db");
    body
}

#[test]
fn postgres_keeps_the_rules() {
    let Some(db) = Database::served(Server::postgres, "SQL on PostgreSQL") else { return };
    db.keeps_the_common_rules("select generate_series(1, 100000) as n", RETURNING);
    db.runs_scripts_of_psql();
    db.connects_as_its_url_says(POSTGRES_ENCRYPTED);
    let sessions = "select count(*) as n from pg_stat_activity where application_name = 'porpoise' and pid <> pg_backend_pid()";
    db.stops_queries_and_leaks_nothing(
        "select pg_sleep(600)",
        &format!("{sessions} and wait_event = 'PgSleep'"),
        sessions,
    );
    assert_eq!(
        db.query(["set search_path = other", "show search_path"].to_vec())["row"]["search_path"],
        "other"
    );
    assert_ne!(db.query("show search_path")["row"]["search_path"], "other");
    db.query("vacuum notes");
}

#[test]
fn postgres_values_and_procedures_are_exact() {
    let Some(db) = Database::served(Server::postgres, "values on PostgreSQL") else { return };
    let query = "select null as nothing, 12345678901234567890.1234567890 as wide, :big as big, 0.1::real as small, 'NaN'::float8 as nan,
        :day::date + :days as day, '2030-03-31 02:30:00.123456+02'::timestamptz as zoned, '\\xff00'::bytea as bytes, not :no as yes,
        '{1,2}'::int[] as list, '(1,2)'::point as point, :doc::jsonb as doc";
    let bind =
        json!({"big": 9007199254740993_u64, "day": "2030-01-31", "days": 1, "no": false, "doc": {"a": 1}});
    let expected = json!({
        "nothing": null, "wide": "12345678901234567890.1234567890", "big": 9007199254740993_u64, "small": 0.1, "nan": "NaN", "day": "2030-02-01",
        "zoned": "2030-03-31 00:30:00.123456+00", "bytes": "/wA=", "yes": true, "list": "{1,2}", "point": "(1,2)", "doc": r#"{"a": 1}"#,
    });
    assert_eq!(db.play(json!({"query": query, "bind": bind})).outputs("t")["row"], expected);

    db.query(
        "create procedure halve(whole numeric, inout times int, out half numeric, out odd bool, out nothing date) language plpgsql as $$
        begin raise notice 'halving; :whole'; half := whole * 0.5; odd := true; times := times + 1; commit; end $$",
    );
    let run = db.call(
        "halve(:whole, :times, :half, :odd, :nothing)",
        json!({"whole": "12345678901234567891", "times": 2}),
    );
    assert_eq!(
        run.outputs("t"),
        json!({"times": 3, "half": "6172839450617283945.5", "odd": true, "nothing": null})
    );
    assert_contains(&run.log("t"), "halving; :whole");
    db.call("absent", json!({})).assert_failed("t", "does not exist");
}

/// A server of MySQL's takes seconds to make, so one serves for all.
#[test]
fn mysql_keeps_the_rules_its_values_and_each_mode_of_tls() {
    let Some(db) = Database::served(Server::mysql, "SQL on MySQL") else { return };
    let digits = "with recursive d(n) as (select 0 union all select n + 1 from d where n < 999)";
    let numbers =
        format!("{digits} select a.n * 1000 + b.n + 1 as n from d a, d b where a.n < 100 order by n");
    db.keeps_the_common_rules(&numbers, "delete from notes; select 1 union select 2");
    db.connects_as_its_url_says(MYSQL_ENCRYPTED);
    keeps_the_rules_of_mysql(&db, "select benchmark(100000000000, sha1(rand()))");
    keeps_the_values_of_mysql(&db);
    db.query(format!("set global ssl_ca = '{}'", db.scene.site.path("issuers.pem").display()));
    db.judges_certificates("alter instance reload tls", MYSQL_ENCRYPTED, true);
    // The first sign-in after this sends the password itself, which differs by transport.
    for (mode, is_encrypted) in [("", 0), ("&ssl-mode=DISABLED", 0), ("&ssl-mode=REQUIRED", 1)] {
        db.query("flush privileges");
        assert_eq!(db.over_the_socket([mode], MYSQL_ENCRYPTED), [is_encrypted]);
    }
    db.query("flush privileges");
    let plain = db.scene.play(json!({"t": {"sql": {"connection": "plain", "query": MYSQL_ENCRYPTED}}}));
    assert_eq!(plain.outputs("t")["row"]["n"], 0);
}

#[test]
fn mariadb_keeps_the_rules() {
    let Some(db) = Database::served(Server::mariadb, "SQL on MariaDB") else { return };
    db.keeps_the_common_rules("select seq as n from seq_1_to_100000", RETURNING);
    db.connects_as_its_url_says(MARIADB_ENCRYPTED);
    keeps_the_rules_of_mysql(&db, "select count(*) from seq_1_to_100000000000 where seq % 7 = 9");
}

/// `busy` runs for hours.
fn keeps_the_rules_of_mysql(db: &Database, busy: &str) {
    db.runs_scripts_of_mysql();
    let sessions = "select count(*) as n from information_schema.processlist where user = 'app' and id <> connection_id()";
    db.stops_queries_and_leaks_nothing(busy, &format!("{sessions} and info = '{busy}'"), sessions);
    let file = db.scene.site.write("local.txt", "7\tprivate\n");
    let load =
        db.play(json!({"query": format!("load data local infile '{}' into table notes", file.display())}));
    assert_eq!(
        (load.task("t").state, db.query("select id from notes")["count"].clone()),
        (TaskState::Failed, json!(2))
    );
}

#[test]
fn mariadb_values_and_procedures_are_exact() {
    let Some(db) = Database::served(Server::mariadb, "values on MariaDB") else { return };
    keeps_the_values_of_mysql(&db);
}

fn keeps_the_values_of_mysql(db: &Database) {
    db.query("create table kinds (nothing int, wide decimal(30, 10), big bigint unsigned, small float, day date, at datetime(3), span time, bytes blob, kind enum('a'))");
    let insert = "insert into kinds values (null, :wide, :big, 0.1, '2030-01-31', '2030-03-31 02:30:00.120', '-100:00:01', x'ff00', 'a')";
    let bind = json!({"wide": "12345678901234567890.1234567890", "big": u64::MAX});
    let expected = json!({
        "nothing": null, "wide": bind["wide"], "big": u64::MAX, "small": 0.1, "day": "2030-01-31", "at": "2030-03-31 02:30:00.120",
        "span": "-100:00:01", "bytes": "/wA=", "kind": "a",
    });
    assert_eq!(
        db.play(json!({"query": [insert, "select * from kinds"], "bind": bind})).outputs("t")["row"],
        expected
    );

    db.query(
        "create procedure halve(whole decimal(30, 0), inout times int, out half decimal(30, 1)) begin
        select 'first' as other; set half = whole / 2; set times = times + 1;
        if times > 9 then signal sqlstate '45000' set message_text = 'too often'; end if; end",
    );
    let call = |times: u32| {
        db.call("halve(:whole, :times, :half)", json!({"whole": "12345678901234567891", "times": times}))
    };
    assert_eq!(call(2).outputs("t"), json!({"times": 3, "half": "6172839450617283945.5"}));
    call(9).assert_failed("t", "too often");
    let named = |outputs: &[&str]| {
        let call =
            json!({"connection": "db", "call": "halve(3, :n, :half)", "bind": {"n": 1}, "outputs": outputs});
        db.scene.play(json!({"t": {"procedure": call}}))
    };
    assert_eq!(named(&["a", "b"]).outputs("t"), json!({"a": 2, "b": "1.5"}));
    named(&["a", "b", "c"]).assert_failed("t", "names 3 values, and the procedure gave 2");
}

#[test]
fn sqlite_keeps_the_rules_and_its_values() {
    let db = Database { scene: Scene::new(), server: None };
    db.scene.secret("db", &format!("sqlite://{}", db.scene.site.path("my data.db").display()));
    let numbers =
        "with recursive s(n) as (select 1 union all select n + 1 from s where n < 100000) select n from s";
    db.keeps_the_common_rules(numbers, RETURNING);
    db.runs_scripts_of_sqlite3();
    let row =
        &db.query("select 9007199254740993 as big, 0.1 as small, x'ff00' as bytes, null as nothing_")["row"];
    assert_eq!(*row, json!({"big": 9007199254740993_u64, "small": 0.1, "bytes": "/wA=", "nothing_": null}));

    let endless = json!({"query": ["delete from notes", "with recursive s(n) as (select 1 union all select n from s) select count(*) from s"]});
    db.scene.play(json!({"t": {"sql": with_db(endless), "timeout": "1s"}})).assert_failed("t", "timed out");
    assert_eq!(db.query("select id from notes")["count"], 2);
    db.call("p", json!({})).assert_failed("t", "no stored procedures");
}
