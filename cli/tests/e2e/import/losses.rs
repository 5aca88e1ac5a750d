//! Nothing of an export is dropped or merged without a word, and one workflow's fault stays its own.

use porpoise_testbed::Server;
use serde_json::{Value, json};

use super::exports::{Flow, Shape, flow, param, shell, task};
use super::{import, move_in, play, start};
use crate::harness::{Scene, Site, assert_contains};

#[test]
fn what_postgresql_got_in_one_call_is_one_transaction() {
    let Some(server) = Server::postgres("imported transactions", None) else { return };
    let scene = Scene::new();
    scene.secret("datasource-1", &server.url);
    let query = |query: &str| {
        scene.play(json!({"t": {"sql": {"connection": "datasource-1", "query": query}}})).outputs("t")
    };
    query("create table kept (n int)");
    // Each `N` is a statement that stores its number, and `!` one that fails.
    let cases = [
        (Shape::V1_2, json!({"sql": "1;\n!"}), ""),
        (Shape::V1_3, json!({"sql": "1;\n2"}), "1 2"),
        (Shape::V1_3, json!({"preStatements": ["1"], "sql": "2;\n!"}), "1"),
        (Shape::V1_3, json!({"sql": "1;\n2", "postStatements": ["3; !"]}), "1 2"),
        (Shape::V1_3, json!({"sql": "1; commit; 2; !"}), "1"),
        (Shape::V2_0, json!({"sql": "1;\n!", "segmentSeparator": ""}), ""),
        (Shape::V2_0, json!({"sql": "1;\n2; !;\n", "segmentSeparator": ";"}), "1"),
        (Shape::V2_0, json!({"sql": "1;;\n2;\n!", "segmentSeparator": ";;"}), "1"),
        (Shape::V3_2, json!({"sql": "1;\n!"}), "1"),
        (Shape::V3_2, json!({"preStatements": ["1; !"], "sql": "2"}), ""),
    ];
    for (shape, case, expected) in cases {
        let spell = |c: char| match c {
            '1'..='9' => format!("insert into kept values ({c})"),
            '!' => "insert into kept select 1 / 0".into(),
            other => other.into(),
        };
        let mut settings: Value =
            serde_json::from_str(&case.to_string().chars().map(spell).collect::<String>()).unwrap();
        (settings["type"], settings["datasource"], settings["sqlType"]) =
            ("POSTGRESQL".into(), 1.into(), "1".into());
        play(&scene, flow(shape, "load", [task("t", "SQL", settings)]));
        let left = query(
            "select coalesce(string_agg(n::text, ' ' order by n), '') as n from kept; delete from kept",
        );
        assert_eq!(left["row"]["n"], expected, "{shape:?} {case}");
    }
}

#[test]
fn data_sources_that_differ_get_secrets_of_their_own() {
    let sql = |name, kind: &str, id: u32, source: &str| {
        task(
            name,
            "SQL",
            json!({"type": kind, "datasource": id, "datasourceName": source, "sql": "select 1"}),
        )
    };
    let tasks = [
        sql("a", "MYSQL", 3, "shop"),
        sql("b", "POSTGRESQL", 3, "shop"),
        sql("c", "MYSQL", 4, "crm"),
        sql("d", "MYSQL", 5, "crm"),
        sql("e", "MYSQL", 6, "x/y"),
        sql("f", "MYSQL", 6, "x_y"),
        sql("g", "MYSQL", 7, "own"),
        sql("h", "HIVE", 8, "lake"),
    ];
    let (site, export) = (Site::new(), flow(Shape::V1_3, "w", tasks).export());
    let secrets = |mapping: Value| {
        site.write("map.json", json!({"datasources": mapping}).to_string());
        let report: Value =
            import(&site, &export, &["--json", "--force", "--map", "map.json"]).exits(0).json();
        let mut names = Vec::from_iter(
            report["supply"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()),
        );
        names.sort_unstable();
        (names.join(" "), report["differences"].to_string())
    };
    assert_eq!(secrets(json!({})).0, "crm-4 crm-5 lake own shop-mysql shop-postgresql x_y x_y-2");
    assert_contains(&secrets(json!({"3": "one"})).1, "the secret one stands for databases of several types");
    let (names, differences) = secrets(json!({"3": "one", "3/mysql": "two"}));
    assert!(names.contains("one own two") && !differences.contains("several types"), "{names} {differences}");
}

#[test]
fn params_in_other_scripts_get_names_that_can_be_read() {
    let (scene, globals) =
        (Scene::new(), [param("日期", "a"), param("表名", "b"), param("日其", "c"), param("größe", "d")]);
    move_in(
        &scene,
        &[flow(Shape::V2_0, "w", [shell("t", "echo ${日期} ${表名} ${日其} ${größe}")]).globals(globals)],
        &[],
    );
    let run = start(&scene, "w", json!({"ri_qi": "1", "biao_ming": "2", "grosse": "4"})).ended();
    assert_eq!(run.log("t"), "1 2 c 4\n");
}

#[test]
fn params_past_the_limits_are_written_into_their_tasks() {
    let many = |value: fn(usize) -> String| (0..300).map(move |at| param(&format!("p{at}"), &value(at)));
    let all = Vec::from_iter((0..300).map(|at| format!("${{p{at}}}")));
    let halves =
        all.chunks(150).zip(["a", "b"]).map(|(half, name)| shell(name, &format!("echo {}", half.join(" "))));
    let flows = [
        flow(Shape::V3_2, "used", halves).globals(many(|at| at.to_string())),
        flow(Shape::V1_3, "idle", [shell("t", "echo ${p299}")]).globals(many(|_| "$[yyyy]$[MM]".into())),
        flow(Shape::V2_0, "large", [shell("t", "printf ${big} | wc -c")])
            .globals([param("big", &"x".repeat(70_000))]),
    ];
    let scene = Scene::new();
    assert_contains(
        &move_in(&scene, &flows, &[])["differences"].to_string(),
        "\\\"p299\\\" is past the limits",
    );
    let numbers = Vec::from_iter((150..300).map(|at| at.to_string())).join(" ");
    assert_eq!(start(&scene, "used", json!({})).ended().log("b"), numbers + "\n");
    assert_eq!(start(&scene, "idle", json!({"p299": "given"})).ended().log("t"), "given\n");
    assert_eq!(start(&scene, "large", json!({})).ended().log("t"), "70000\n");
}

#[test]
fn a_workflow_that_cannot_be_imported_stops_no_other() {
    let doubling = (0..60)
        .map(|at| param(&format!("v{at}"), &format!("{}${{v{1}}}${{v{1}}}", "x".repeat(70_000), at + 1)));
    let cycle = [shell("a", "").after(&["b"]), shell("b", "").after(&["a"])];
    let cases = [
        (
            flow(Shape::V1_3, "loop", cycle).export(),
            "\"loop\" cannot be imported: the task \"b\" is in a cycle",
        ),
        (
            json!({"processDefinitionJson": "{\"tasks\": ["}),
            "the JSON inside `processDefinitionJson` is broken",
        ),
        (json!({"processDefinition": {}, "taskDefinitionList": [7]}), "item 1 of `taskDefinitionList`"),
        (flow(Shape::V2_0, "huge", []).globals(doubling).export(), "name each other too often"),
    ];
    let good = flow(Shape::V3_2, "good", [shell("t", "true")]).export();
    for (bad, cause) in cases {
        let (site, both) = (Site::new(), json!([bad, good]));
        assert_contains(&import(&site, &bad, &[]).exits(2).stderr, cause);
        assert_contains(&import(&site, &both, &["--strict"]).exits(1).stdout, cause);
        assert!(!site.path("out").exists());
        let report: Value = import(&site, &both, &["--json"]).exits(1).json();
        assert_eq!(
            (&report["written"], &report["left_out"][0]["place"]),
            (&json!(true), &json!("export.json:1:2"))
        );
        site.cli(&["check", "out/good.yaml"]).exits(0);
    }
}

#[test]
fn the_report_names_all_that_is_dropped_or_merged() {
    let job = |name, kind, mut settings: Value| {
        settings["mainJar"] = json!({"resourceName": format!("/ds/{name}/resources/a.jar")});
        task(name, kind, settings)
    };
    let item =
        json!({"projectName": "other", "definitionName": "w", "depTasks": "ALL", "dateValue": "today"});
    let tasks = [
        job("spark", "SPARK", json!({"sparkVersion": "SPARK2"})),
        job("flink", "FLINK", json!({"flinkVersion": ">=1.12", "driverCores": 2})),
        task(
            "http",
            "HTTP",
            json!({"url": "http://a", "socketTimeout": 5, "waitStartTimeout": {"enable": true}}),
        ),
        task("child", "SUB_PROCESS", json!({"processDefinitionCode": super::exports::code("twin")}))
            .with(json!({"workerGroup": "big"})),
        task("idle", "DEPENDENT", json!({})),
        task("wait", "DEPENDENT", json!({"dependence": {"dependTaskList": [{"dependItemList": [item]}]}})),
        shell("own", "true")
            .after(&["own"])
            .locals([param("local", "1"), param("local", "2")])
            .with(json!({"vendorField": [1], "workerGroup": "a/b", "failRetryTimes": 2_000_000})),
    ];
    let main = flow(Shape::V3_2, "w", tasks).globals([param("global", "1"), param("global", "2")]);
    let mut main = Flow { fields: json!({"vendorRule": "x"}), ..main }.export();
    main["processTaskRelationList"]
        .as_array_mut()
        .unwrap()
        .push(json!({"preTaskCode": 0, "postTaskCode": 77}));
    let [first, second] = ["1", "2"].map(|script| flow(Shape::V3_2, "twin", [shell("t", script)]).export());
    let said = import(&Site::new(), json!([main, first, second]), &[]).exits(0).stdout;
    for words in [
        "sparkVersion SPARK2 chose the Spark in $SPARK_HOME2",
        "flinkVersion >=1.12 is left out",
        "the setting driverCores has",
        "several resources are all a.jar",
        "socket timeout without the other",
        "the setting waitStartTimeout has",
        "takes no worker group",
        "several exports hold the workflow",
        "names no upstream",
        "workflow other-w:",
        "it follows itself",
        "\"local\" is declared with several values",
        "\"global\" is declared with several values",
        "the setting vendorField has",
        "the workflow's setting vendorRule has",
        "the worker group \"a/b\" is called \"a_b\"",
        "retried at most 1000000 times",
        "the graph has a task 77",
    ] {
        assert_contains(&said, words);
    }
}
