//! A `jdbc:` connection, with MariaDB's driver. `tests/engines` has Spark and Trino.

use std::path::Path;

use porpoise_testbed::{PASSWORD, Server, find};
use serde_json::json;

use super::Database;
use crate::harness::{Scene, Site, wait_until};

/// From Debian's `libmariadb-java`.
const DRIVER: &str = "/usr/share/java/mariadb-java-client.jar";

#[test]
fn jdbc_binds_streams_loads_and_cancels() {
    let test = "SQL over JDBC";
    let Some(server) = find("javac", test).and_then(|_| Server::mariadb(test, None)) else { return };
    assert!(Path::new(DRIVER).exists(), "{test} needs {DRIVER}");
    let site = Site::new();
    let mut command = site.command(&["server"]);
    // Each task starts a Java of its own, and this one starts sooner.
    command.env("CLASSPATH", DRIVER).env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    let scene = Scene { server: site.serve(command), site };
    let (user, place) = server
        .url
        .split_once("://")
        .and_then(|(_, rest)| rest.split_once(':').zip(rest.split_once('@')))
        .map(|(a, b)| (a.0, b.1))
        .unwrap();
    scene.secret("db", &format!("jdbc:mariadb://{place}?user={user}&password={PASSWORD}"));
    scene.secret("none", "jdbc:nothing://127.0.0.1/x");
    scene.secret("own", &server.url);
    let db = Database { scene, server: Some(server) };

    let odd = "'); -- :id ? \\ 汉";
    let values = json!({"query": "select :text as t, :n + 1 as n, null as z, 1.50 as d, x'ff00' as b, date('2030-01-02') as day", "bind": {"text": odd, "n": 1}});
    let run = db.scene.play(json!({
        "values": {"sql": super::with_db(values)},
        "many": {"sql": {"connection": "db", "query": "select seq from seq_1_to_100000", "into": "n.csv"}},
        "none": {"sql": {"connection": "none", "query": "select 1"}},
    }));
    assert_eq!(
        run.outputs("values")["row"],
        json!({"t": odd, "n": 2, "z": null, "d": "1.50", "b": "/wA=", "day": "2030-01-02"})
    );
    assert_eq!(run.outputs("many")["count"], 100_000);
    run.assert_failed("none", "no driver takes jdbc:nothing");
    db.loads_and_asserts();

    let slow = db.scene.start(json!({"t": {"sql": {"connection": "db", "query": "select count(*) from seq_1_to_100000000000 where seq % 7 = 9"}}}));
    let running = || {
        let query = "select count(*) as n from information_schema.processlist where info like 'select count(*) from seq%'";
        db.scene.play(json!({"t": {"sql": {"connection": "own", "query": query}}})).outputs("t")["row"]["n"]
            == 1
    };
    wait_until("the query to start", running);
    slow.api.cancel(&slow.id);
    wait_until("the query to end", || !running());
}
