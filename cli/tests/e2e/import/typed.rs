//! HTTP, SQL and PROCEDURE, against real servers, and the command lines of cluster jobs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::TaskState::{Failed, Succeeded};
use porpoise_testbed::Server;
use serde_json::{Value, json};

use super::exports::{Shape, Task, flow, out, param, shell, task, typed};
use super::play;
use crate::harness::{Mock, Process, Scene, Site, answer, assert_contains};

#[test]
fn a_request_is_built_and_judged_as_it_was() {
    let mock = Mock::new(|path, connection| answer(connection, &format!("{} X", &path[1..4]), "all is well"));
    let item = |name, kind, value| json!({"prop": name, "httpParametersType": kind, "value": value});
    let get = |name, status: u16, check, condition| {
        task(
            name,
            "HTTP",
            json!({"url": format!("${{base}}/{status}"), "httpMethod": "GET", "httpCheckCondition": check, "condition": condition}),
        )
    };
    let items = [
        item("q", "PARAMETER", "a ${n}&"),
        item("x-day", "HEADERS", "$[yyyyMMdd]"),
        item("n", "BODY", "${n}"),
    ];
    let post = json!({"url": "${base}/200/$[yyyy/MM]", "httpMethod": "POST", "httpParams": items, "connectTimeout": "60000", "socketTimeout": 60000});
    let tasks = [
        task("post", "HTTP", post),
        task(
            "put",
            "HTTP",
            json!({"url": "${base}/200", "httpMethod": "PUT", "httpParams": items, "httpBody": "{\"n\": ${n}}"}),
        ),
        get("created", 201, "STATUS_CODE_DEFAULT", ""),
        get("custom", 404, "STATUS_CODE_CUSTOM", "404"),
        get("holds", 500, "BODY_CONTAINS", "is well"),
        get("lacks", 200, "BODY_NOT_CONTAINS", "is well"),
        shell("reads", "echo ${post.response}").after(&["post"]),
    ];
    let scene = Scene::new();
    let run =
        play(&scene, flow(Shape::V3_2, "w", tasks).globals([param("base", &mock.url), param("n", "5")]));
    let states = ["post", "put", "created", "custom", "holds", "lacks"].map(|name| run.task(name).state);
    assert_eq!(states, [Succeeded, Succeeded, Failed, Succeeded, Succeeded, Failed]);
    for (start, body) in [("POST /200/2022/08?q=a%205%26 ", r#"{"n":"5"}"#), ("PUT /200?q=", r#"{"n": 5}"#)] {
        let request = &mock.requests(start)[0];
        assert!(request.ends_with(body), "{request}");
        ["x-day: 20220826", "content-type: application/json"]
            .iter()
            .for_each(|it| assert_contains(request, it));
    }
    assert_eq!(run.log("reads"), "all is well\n");
}

fn runs_sql_and_procedures(server: Server, kind: &str, procedure: &str) {
    let sql = |name, is_query: bool, text: &str, mut more: Value| -> Task {
        (more["type"], more["datasource"], more["sql"]) = (kind.into(), 3.into(), text.into());
        more["sqlType"] = if is_query { "0" } else { "1" }.into();
        task(name, "SQL", more)
    };
    let make =
        format!("create table !{{table}} (id integer, note text, day text); -- it's; ${{id}}\n{procedure};");
    let fill =
        "insert into '!{table}' values (${id}, '${note}', '$[yyyy-MM-dd]'), (${id} + 1, 'a;:b', 'x${id}')";
    let around = json!({"preStatements": ["insert into notes values (1, '', '');"], "postStatements": ["delete from notes where id = 1"]});
    let scalars = [out("note", "VARCHAR", "declared"), out("day", "VARCHAR", "")];
    let call = json!({"type": kind, "datasource": "3", "method": "call twice(${id}, ${doubled})"});
    let tasks = [
        sql("make", false, &make, json!({})),
        sql("fill", false, fill, around).locals([out("added", "INTEGER", "")]).after(&["make"]),
        sql("ids", true, "select id from notes order by id; drop table notes", json!({}))
            .locals([out("id", "LIST", "")])
            .after(&["fill"]),
        sql("listed", true, "select count(*) as n from notes where id in (${id})", json!({}))
            .locals([out("n", "LONG", "")])
            .after(&["ids"]),
        sql("one", true, "select note, day from notes where id = 7", json!({"postStatements": ["select 1"]}))
            .locals(scalars.clone())
            .after(&["listed"]),
        shell("show one", "cat <<'END'\n${added} ${id} ${n} ${note} ${day}\nEND").after(&["one"]),
        sql("two", true, "select note, day from notes", json!({})).locals(scalars.clone()).after(&["fill"]),
        shell("show two", "echo '<${note}>'").after(&["two"]),
        sql("none", true, "select note, day from notes where id < 0", json!({}))
            .locals(scalars)
            .after(&["fill"]),
        shell("show none", "echo '<${note}>'").after(&["none"]),
        task("call", "PROCEDURE", call).locals([out("doubled", "INTEGER", "")]).after(&["make"]),
        shell("show call", "echo ${doubled}").after(&["call"]),
        sql("half", false, "insert into notes values (99, '', ''); insert into absent values (1)", json!({}))
            .after(&["one", "two"]),
    ];
    let scene = Scene::new();
    scene.secret("datasource-3", &server.url);
    let globals =
        [param("table", "notes"), typed("id", "INTEGER", "7"), param("note", "'); drop table notes; --")];
    let run = play(&scene, flow(Shape::V3_2, "w", tasks).globals(globals));
    ["make", "fill", "ids", "listed", "one", "call"].iter().for_each(|name| _ = run.outputs(name));
    assert_eq!(run.log("show one"), "2 [\"7\",\"8\"] 2 '); drop table notes; -- 2022-08-26\n");
    assert_eq!(
        ["show two", "show none", "show call"].map(|name| run.log(name)),
        ["<declared>\n", "<>\n", "14\n"]
    );
    run.assert_failed("half", "statement 2");
    let left = scene.play(json!({"t": {"sql": {"connection": "datasource-3", "query": "select id, day from notes where id > 7 order by id"}}}));
    assert_eq!(left.outputs("t")["rows"], json!([{"id": 8, "day": "x7"}, {"id": 99, "day": ""}]));

    let bare = json!({"type": kind, "datasource": 3, "datasourceName": "datasource-3", "method": "twice"});
    let old = task("call", "PROCEDURE", bare).locals([typed("a", "INTEGER", "4"), out("b", "INTEGER", "")]);
    assert_eq!(play(&scene, flow(Shape::V1_2, "old", [old])).outputs("call"), json!({"b": 8}));
}

#[test]
fn sql_and_procedures_run_on_postgresql() {
    let Some(server) = Server::postgres("imported SQL on PostgreSQL", None) else { return };
    let procedure =
        "create procedure twice(x int, out y int) language plpgsql as $$ begin y := x * 2; end $$";
    runs_sql_and_procedures(server, "POSTGRESQL", procedure);
}

#[test]
fn sql_and_procedures_run_on_mysql_and_mariadb() {
    let procedure =
        "create procedure twice(x int, out y int) begin if x > 0 then set y = x; end if; set y = y * 2; end";
    let servers =
        [Server::mysql("imported SQL on MySQL", None), Server::mariadb("imported SQL on MariaDB", None)];
    servers.into_iter().flatten().for_each(|server| runs_sql_and_procedures(server, "MYSQL", procedure));
}

#[test]
fn cluster_jobs_reach_their_launchers_with_their_arguments() {
    let site = Site::new();
    for name in ["spark-submit", "spark-sql", "flink", "hadoop"] {
        let launcher = site.write(&format!("bin/{name}"), "#!/bin/bash\nprintf '%s|' \"${0##*/}\" \"$@\"");
        fs::set_permissions(launcher, Permissions::from_mode(0o755)).unwrap();
    }
    let scene = Scene { server: site.gateway(&[]), site };
    let mut command = scene.site.worker_command(&scene.server.url, &["--pass-env", "SPARK_HOME"]);
    let _worker = Process::spawn(
        command.envs(["SPARK_HOME", "FLINK_HOME", "HADOOP_HOME"].map(|name| (name, scene.site.path("")))),
    );
    let cases = [
        (
            "SPARK",
            json!({"programType": "SCALA", "mainJar": {"res": "a.jar"}, "mainClass": "A", "deployMode": "client", "appName": "my job",
                "yarnQueue": "q", "driverCores": 1, "numExecutors": "0", "others": "--conf \"a=b c\" \\\n --verbose", "mainArgs": "${day} '$[HH mm]' ''"}),
            "spark-submit|--master|yarn|--deploy-mode|client|--name|my job|--queue|q|--driver-cores|1|--class|A|--conf|a=b c|--verbose|a.jar|20220825|14 05||",
        ),
        (
            "SPARK",
            json!({"programType": "PYTHON", "mainJar": {"id": 2}, "resourceList": [{"id": 2, "res": "x/b.py"}], "mainClass": "A",
                "appName": "it's", "mainArgs": "$((1 + 2)) $[HH mm]"}),
            "spark-submit|--master|local|--name|it's|x/b.py|3|14|05|",
        ),
        (
            "SPARK",
            json!({"programType": "SQL", "deployMode": "local", "rawScript": "select ${day}"}),
            "spark-sql|--master|local|-f|",
        ),
        (
            "MR",
            json!({"programType": "JAVA", "mainJar": {"res": "a.jar"}, "mainClass": "A", "appName": "n", "yarnQueue": "q",
                "others": "-Dmapreduce.job.queuename=own", "mainArgs": "/in /out/${day}"}),
            "hadoop|jar|a.jar|A|-Dmapreduce.job.name=n|-Dmapreduce.job.queuename=own|/in|/out/20220825|",
        ),
        (
            "FLINK",
            json!({"programType": "JAVA", "mainJar": {"res": "a.jar"}, "mainClass": "A", "deployMode": "cluster", "slot": 2, "parallelism": 4, "appName": "n"}),
            "flink|run|-Dexecution.target=yarn-per-job|-Dparallelism.default=4|-Dtaskmanager.numberOfTaskSlots=2|-Dyarn.application.name=n|--class|A|a.jar|",
        ),
    ];
    let tasks = cases
        .iter()
        .zip(0..)
        .map(|((kind, settings, _), number)| task(&format!("t{number}"), kind, settings.clone()));
    let run = play(&scene, flow(Shape::V3_2, "w", tasks).globals([param("day", "${system.biz.date}")]));
    for ((_, _, line), number) in cases.iter().zip(0..) {
        assert_contains(&run.log(&format!("t{number}")), line);
    }
}
