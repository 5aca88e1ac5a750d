//! SQOOP and DATAX, against launchers that show what they are given.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::exports::{Shape, flow, param, task};
use super::{move_in, start};
use crate::harness::{Process, Scene, Site, assert_contains};

#[test]
fn sqoop_and_datax_reach_their_launchers_with_their_logins() {
    let site = Site::new();
    let sqoop = site.write("bin/sqoop", "#!/bin/bash\nprintf '%s|' \"${@//$PWD/.}\"; wc -c < password");
    fs::set_permissions(sqoop, Permissions::from_mode(0o755)).unwrap();
    let copy = format!(
        "import shutil, sys\nprint(sys.argv[1])\nshutil.copy(sys.argv[2], {:?})",
        site.path("job.json")
    );
    site.write("bin/datax.py", copy);
    let scene = Scene { server: site.gateway(&[]), site };
    let mut command = scene
        .site
        .worker_command(&scene.server.url, &["--pass-env", "SQOOP_HOME", "--pass-env", "DATAX_HOME"]);
    let _worker =
        Process::spawn(command.envs(["SQOOP_HOME", "DATAX_HOME"].map(|name| (name, scene.site.path("")))));
    for (part, value) in
        [("url", "jdbc:mysql://db.test/shop"), ("user", "reader-of-shop"), ("password", "a \"b\" $c \\d")]
    {
        scene.secret(&format!("datasource-3-{part}"), value);
    }
    let sqoop = |name, (from, source): (&str, Value), (to, target): (&str, Value)| {
        let model = if from == "MYSQL" { "import" } else { "export" };
        task(
            name,
            "SQOOP",
            json!({"jobType": "TEMPLATE", "jobName": "j", "modelType": model, "concurrency": 2, "splitBy": "id",
            "sourceType": from, "sourceParams": source.to_string(), "targetType": to, "targetParams": target.to_string()}),
        )
    };
    let form = |sql| {
        json!({"customConfig": 0, "dsType": "MYSQL", "dataSource": 3, "dtType": "MYSQL", "dataTarget": 3, "sql": sql,
        "targetTable": "copy", "preStatements": ["delete from copy"], "jobSpeedRecord": 1000, "xmx": 2})
    };
    let tasks = [
        sqoop(
            "in",
            (
                "MYSQL",
                json!({"srcDatasource": 3, "srcQueryType": "1", "srcQuerySql": "select * from t where d = '$[yyyyMMdd]'"}),
            ),
            (
                "HIVE",
                json!({"hiveDatabase": "ods", "hiveTable": "t", "hiveOverWrite": true, "hivePartitionKey": "d"}),
            ),
        ),
        sqoop(
            "out",
            ("HDFS", json!({"exportDir": "/out/$[yyyy]"})),
            (
                "MYSQL",
                json!({"targetDatasource": 3, "targetTable": "t", "fieldsTerminated": "\\t", "isUpdate": true,
                "targetUpdateKey": "id", "targetUpdateMode": "allowinsert"}),
            ),
        ),
        task("own", "SQOOP", json!({"jobType": "CUSTOM", "customShell": "echo sqoop $[yyyy]"})),
        task("copy", "DATAX", form("select id, t.name as who from t where r = '${region}'")),
        task("star", "DATAX", form("select * from t")),
    ];
    let report = move_in(&scene, &[flow(Shape::V3_2, "w", tasks).globals([param("region", "e\"u")])], &[]);
    assert_eq!(report["unsupported"].as_array().unwrap().len(), 1);
    assert_contains(&report["unsupported"].to_string(), "does not name each of its columns");
    let run = start(&scene, "w", json!({})).ended();
    let login = "--connect|***|--username|***|--password-file|file://./password|11\n";
    let read = "--query|select * from t where d = '20220826' AND $CONDITIONS";
    let write = "--hive-import|--hive-database|ods|--hive-table|t|--hive-overwrite|--delete-target-dir";
    assert_eq!(
        run.log("in"),
        format!(
            "import|-D|sqoop.export.records.per.statement=1|-D|mapred.job.name=j|-m|2|--split-by|id|{read}|{write}|{login}"
        )
    );
    let written = "--export-dir|/out/2022|--table|t|--fields-terminated-by|\\t|--update-key|id|--update-mode|allowinsert|";
    assert_contains(&run.log("out"), written);
    assert_eq!((run.log("own"), run.log("copy")), ("sqoop 2022\n".into(), "--jvm=-Xms1G -Xmx2G\n".into()));

    let job: Value = serde_json::from_str(&scene.site.read("job.json")).unwrap();
    let (reader, writer) = (&job["job"]["content"][0]["reader"], &job["job"]["content"][0]["writer"]);
    assert_eq!(
        (&reader["name"], &reader["parameter"]["password"]),
        (&json!("mysqlreader"), &json!("a \"b\" $c \\d"))
    );
    assert_eq!(
        reader["parameter"]["connection"][0]["querySql"][0],
        "select id, t.name as who from t where r = 'e\"u'"
    );
    assert_eq!(writer["parameter"]["column"], json!(["`id`", "`who`"]));
    assert_eq!(writer["parameter"]["preSql"], json!(["delete from copy"]));
    assert_eq!(job["job"]["setting"]["speed"], json!({"channel": 1, "record": 1000}));
}
