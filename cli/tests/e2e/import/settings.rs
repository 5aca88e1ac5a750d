//! The files that settings become, and what the report says of them.

use serde_json::{Value, json};

use super::exports::{Flow, Shape, flow, param, shell, task};
use super::import;
use crate::harness::{Site, assert_contains};

fn names(report: &Value) -> Vec<String> {
    let name =
        |need: &Value| format!("{} {}", need["kind"].as_str().unwrap(), need["name"].as_str().unwrap());
    report["supply"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn the_settings_of_3_2_become_a_file_without_defaults() {
    let fields = json!({
        "description": "Loads ${{ it }}", "taskPriority": "HIGHEST", "workerGroup": "big", "failRetryTimes": "3", "failRetryInterval": 90,
        "timeoutFlag": "OPEN", "timeout": "120", "timeoutNotifyStrategy": "WARNFAILED", "delayTime": 5, "taskGroupId": 4,
        "taskGroupPriority": 2, "environmentCode": 11, "vendorField": [1],
    });
    let tasks = [
        shell("load", "set -e\nload ${day}\n\n").with(fields),
        task("warn", "PYTHON", json!({"rawScript": "pass", "vendorSetting": "x"})).after(&["load"])
            .with(json!({"timeoutFlag": "OPEN", "timeout": 5, "timeoutNotifyStrategy": "WARN", "failRetryTimes": 1, "failRetryInterval": 0})),
    ];
    let schedule = json!({
        "crontab": "0 0 9 ? * 2-6 *", "timezoneId": "GMT+08:00", "startTime": "2024-01-01 00:00:00", "endTime": 4102416000000_u64,
        "failureStrategy": "END", "processInstancePriority": "LOW", "workerGroup": "etl", "warningType": "FAILURE", "releaseState": "ONLINE",
    });
    let fields = json!({"executionType": "SERIAL_DISCARD", "timeout": 45});
    let export =
        Flow { schedule, fields, ..flow(Shape::V3_2, "w", tasks).globals([param("day", "$[yyyyMMdd-1]")]) }
            .export();
    let site = Site::new();
    let report: Value = import(&site, export, &["--json"]).exits(0).json();
    let expected = r#"name: w
timezone: Etc/GMT-8
schedule:
  cron: "0 0 9 ? * 2-6 *"
  dialect: quartz
  start: "2024-01-01 00:00:00"
  end: "2099-12-31T16:00:00Z"
  missed: all
  enabled: false
priority: low
group: etl
on_failure: stop
concurrency: { limit: 1, when_full: skip }
deadline: 45m
params:
  day: ${{ run.time | shift(days=-1) | date("%Y%m%d") }}

tasks:
  load:
    description: Loads ${{ it }}
    priority: highest
    group: big
    pool: task-group-4
    retry: { times: 3, delay: 90m }
    timeout: 2h
    delay: 5m
    interpreter: [bash]
    shell: |
      set -e
      load ${{ params.day | raw }}

  warn:
    needs: [load]
    retry: 1
    python: |
      pass
"#;
    assert_eq!(site.read("out/w.yaml"), expected);
    assert_eq!(
        names(&report),
        ["group etl", "group big", "pool task-group-4", "environment 11", "alert late", "alert failure"]
    );
    assert_contains(&report.to_string(), "porpoise alert set NAME --on failure");
    for difference in ["taskGroupPriority", "vendorSetting", "sends no warning", "the schedule is off"] {
        assert_contains(&report["differences"].to_string(), difference);
    }
}

#[test]
fn the_settings_of_1_2_become_the_same_keys() {
    let fields = json!({"desc": "Loads", "workerGroupId": 3, "maxRetryTimes": 2, "retryInterval": "1", "taskInstancePriority": "LOWEST",
        "timeout": {"enable": true, "strategy": "WARN,FAILED", "interval": "30"}});
    let schedule = json!({"scheduleCrontab": "0 0/30 * * * ? *", "scheduleFailureStrategy": "CONTINUE",
        "scheduleProcessInstancePriority": "HIGH", "scheduleWorkerGroupId": -1});
    let site = Site::new();
    let export = Flow { schedule, ..flow(Shape::V1_2, "w", [shell("load", "load").with(fields)]) }.export();
    let report: Value = import(&site, export, &["--json"]).exits(0).json();
    let expected = r#"name: w
schedule: { cron: "0 0/30 * * * ? *", dialect: quartz, missed: skip, enabled: false }
priority: high

tasks:
  load:
    description: Loads
    priority: lowest
    group: group-3
    retry: { times: 2, delay: 1m }
    timeout: 30m
    interpreter: [sh]
    shell: |
      load
"#;
    assert_eq!(site.read("out/w.yaml"), expected);
    assert_eq!(names(&report), ["group group-3", "timezone UTC"]);
}

#[test]
fn the_report_names_what_is_missing_until_the_mapping_file_gives_it() {
    let dependence = json!({"dependTaskList": [{"dependItemList": [{"definitionCode": 21, "depTaskCode": 22, "dateValue": "today"}]}]});
    let tasks = [
        task("query", "SQL", json!({"type": "DORIS", "datasource": 1, "sql": "select 1"})),
        task("other", "SQL", json!({"type": "MYSQL", "datasource": 2, "sql": "select 1"})),
        task("job", "MR", json!({"mainJar": {"id": 6}, "resourceList": [{"res": "../../etc/a.txt"}]})),
        task("wait", "DEPENDENT", json!({"dependence": dependence})),
        shell("login", "true\nmysql -uroot -phunter2"),
    ];
    let schedule = json!({"crontab": "0 0 25 * * ?", "timezoneId": "UTC"});
    let export =
        Flow { schedule, ..flow(Shape::V3_2, "w", tasks).globals([param("db_password", "hunter2")]) }
            .export();
    let site = Site::new();
    let report: Value = import(&site, &export, &["--json"]).exits(0).json();
    assert_eq!(
        names(&report),
        [
            "secret datasource-2",
            "secret datasource-1",
            "file resource-6",
            "file etc/a.txt",
            "workflow workflow-21",
            "task task-22"
        ]
    );
    assert_eq!(report["unsupported"], json!([]));
    assert_eq!(
        report["passwords"][1],
        json!({"message": "line 2 of rawScript", "places": [{"workflow": "w", "task": "login"}]})
    );
    let text = import(&site, &export, &[]).exits(0).stdout;
    ["db_password", "w/login", "secret datasource-2", "the schedule is only a comment"]
        .iter()
        .for_each(|it| assert_contains(&text, it));
    assert!(!text.contains("hunter2") && !report.to_string().contains("hunter2"));

    let mapping = json!({
        "datasources": {"1": {"secret": "doris", "driver": "mysql"}, "2": "orders"}, "workflows": {"21": "rates"},
        "tasks": {"22": "publish"}, "resources": {"6": "hdfs:///jars/a.jar", "etc/a.txt": "/etc/a.txt"},
    });
    site.write("map.json", mapping.to_string());
    let report: Value =
        import(&site, &export, &["--json", "--map", "map.json", "--force", "--strict"]).exits(0).json();
    assert_eq!(names(&report), ["secret orders", "secret doris", "workflow rates"]);
    assert_contains(&site.read("out/w.yaml"), "{ workflow: rates, task: publish, if_failed: fail }");
    assert_contains(&site.read("out/w.yaml"), "hdfs:///jars/a.jar");
}
