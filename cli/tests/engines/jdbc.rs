//! `jdbc:` connections to a query engine.

use std::net::TcpStream;

use porpoise_schema::TaskState;
use serde_json::{Value, json};

use crate::harness::{Scene, wait_until};
use crate::{Stage, ask, free_port, home};

/// `many` gives `n` from 1 to 100,000, `endless` does not end, and `is_busy` asks the server whether it runs.
fn binds_streams_loads_and_cancels(
    scene: &Scene,
    class_path: &str,
    [table, many, endless]: [&str; 3],
    is_busy: impl Fn() -> bool,
) {
    let task = |mut body: Value| {
        body["connection"] = "db".into();
        json!({"t": {"sql": body, "env": {"CLASSPATH": class_path}}})
    };
    let play = |body| scene.play(task(body));
    let odd = "'); -- :id ? \\ 汉";
    let query =
        "select :text as t, :n + 1 as n, true as y, 1.50 as d, x'ff00' as b, date '2030-01-02' as day";
    assert_eq!(
        play(json!({"query": query, "bind": {"text": odd, "n": 1}})).outputs("t")["row"],
        json!({"t": odd, "n": 2, "y": true, "d": "1.50", "b": "/wA=", "day": "2030-01-02"})
    );
    assert_eq!(play(json!({"query": many, "into": "n.csv"})).outputs("t")["count"], 100_000);
    play(json!({"query": "select * from absent"})).assert_failed("t", "absent");

    let file = scene.site.write(
        "rows.csv",
        format!("ID,note,day,at,price,paid\r\n1,{odd},2030-01-02,2030-01-02T03:04:05,1.5,true\r\n2,,,,,\r\n"),
    );
    assert_eq!(play(json!({"query": table, "load": file, "table": "loaded"})).outputs("t")["count"], 2);
    assert_eq!(
        play(json!({"query": "select * from loaded order by id"})).outputs("t")["rows"],
        json!([{"id": 1, "note": odd, "day": "2030-01-02", "at": "2030-01-02 03:04:05.0", "price": "1.50", "paid": true}, {"id": 2, "note": null, "day": null, "at": null, "price": null, "paid": null}])
    );
    scene.site.write("rows.csv", "id\n3\nfour\n");
    play(json!({"load": file, "table": "loaded"})).assert_failed("t", "line 3");

    let run = scene.start(task(json!({"query": endless})));
    wait_until("the query to start", &is_busy);
    run.api.cancel(&run.id);
    wait_until("the query to end", || !is_busy());
    assert_eq!(run.ended().task("t").state, TaskState::Cancelled);
}

#[test]
fn sparks_thrift_server_is_reached_with_hives_driver() {
    let (stage, spark, [port, web]) = (Stage::new(), home("SPARK"), [(); 2].map(|()| free_port()));
    let flags = format!(
        "--master local[1] --conf spark.ui.port={web} --conf spark.driver.host=127.0.0.1 \
         --class org.apache.spark.sql.hive.thriftserver.HiveThriftServer2 spark-internal \
         --hiveconf hive.server2.thrift.bind.host=127.0.0.1 --hiveconf hive.server2.thrift.port={port}"
    );
    let _server = stage.spawn(&format!("{spark}/bin/spark-submit"), &Vec::from_iter(flags.split(' ')));
    wait_until("the Thrift server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    stage.scene.secret("db", &format!("jdbc:hive2://127.0.0.1:{port}/default"));
    let app = ask(web, "/api/v1/applications")[0]["id"].as_str().unwrap().to_owned();
    let queries = [
        "create table loaded (id int, note string, day date, at timestamp, price decimal(9, 2), paid boolean) using parquet",
        "select id as n from range(1, 100001)",
        "select sum(id % 7) from range(1000000000000000)",
    ];
    let is_busy = || ask(web, &format!("/api/v1/applications/{app}/jobs?status=running"))[0].is_object();
    binds_streams_loads_and_cancels(&stage.scene, &format!("{spark}/jars/*"), queries, is_busy);
}
