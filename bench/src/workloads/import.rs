//! The workload that imports many workflows from DolphinScheduler.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::error::Result;
use crate::report::Sample;
use crate::system::{self, Setup};
use crate::usage;

const WORKFLOWS: u64 = 1000;
const TASKS: u64 = 50;

pub async fn measure(setup: &Setup<'_>) -> Result<Vec<Sample>> {
    let folder = system::scratch_folder(setup.scratch)?;
    let export = Vec::from_iter((1..=WORKFLOWS).map(|number| workflow(number).to_string()));
    fs::write(folder.path().join("export.json"), format!("[{}]", export.join(",")))?;

    let mut command = system::command(setup.binary, folder.path(), "");
    command.args(["import", "dolphinscheduler", "export.json", "--out", "out", "--strict", "--json"]);
    let started = Instant::now();
    let mut child = command.current_dir(folder.path()).stdout(Stdio::piped()).spawn()?;
    let mut stdout = child.stdout.take().expect("standard output is piped");
    // The report comes last and is larger than a pipe, so the process is still there when it has done its work.
    let mut report = vec![stdout.read_u8().await?];
    let peak = usage::memory(child.id().as_slice(), 0)?[0].peak;
    stdout.read_to_end(&mut report).await?;
    let (status, seconds) = (child.wait().await?, started.elapsed().as_secs_f64());

    let report: Value = serde_json::from_slice(&report)?;
    let whole = report["workflows"].as_array().into_iter().flatten().filter(|it| it["task_count"] == TASKS);
    let counts = [whole.count(), fs::read_dir(folder.path().join("out"))?.count()];
    if !status.success() || counts != [WORKFLOWS as usize; 2] {
        return Err(format!("{status}, with {} whole workflows in {} files", counts[0], counts[1]).into());
    }
    Ok(Sample::all([("s", seconds), ("MiB", peak)]))
}

/// In the shape of 3.2. Each task follows two others, and the first waits for the workflow before.
fn workflow(number: u64) -> Value {
    let code = |task: u64| (number << 32) + task;
    let tasks = (1..=TASKS).map(|task| {
        let (kind, settings) = settings(number, task);
        json!({
            "id": task, "code": code(task), "name": format!("step {task}"), "version": 1, "description": "",
            "projectCode": 1, "userId": 1, "taskType": kind, "taskParams": settings, "flag": "YES", "isCache": "NO",
            "taskParamList": settings["localParams"], "taskPriority": "MEDIUM", "workerGroup": "default",
            "environmentCode": -1, "failRetryTimes": task % 3, "failRetryInterval": 1, "timeoutFlag": "OPEN",
            "timeoutNotifyStrategy": "FAILED", "timeout": 30, "delayTime": 0, "resourceIds": null, "taskGroupId": 0,
            "taskGroupPriority": 0, "cpuQuota": -1, "memoryMax": -1, "taskExecuteType": "BATCH",
            "createTime": "2024-01-01 00:00:00", "updateTime": "2024-01-01 00:00:00",
        })
    });
    let edges = (1..=TASKS).flat_map(|task| {
        [task - 1, task / 2].map(|before| {
            json!({
                "preTaskCode": if before == 0 { 0 } else { code(before) }, "postTaskCode": code(task),
                "preTaskVersion": 1, "postTaskVersion": 1, "conditionType": "NONE", "conditionParams": {},
            })
        })
    });
    let globals = json!([{"prop": "day", "direct": "IN", "type": "VARCHAR", "value": "$[yyyy-MM-dd-1]"}]);
    json!({
        "processDefinition": {"code": number, "name": format!("load {number}"), "globalParams": globals.to_string()},
        "processTaskRelationList": Vec::from_iter(edges),
        "taskDefinitionList": Vec::from_iter(tasks),
        "schedule": {"crontab": "0 0 2 * * ? *", "timezoneId": "Asia/Shanghai"},
    })
}

fn settings(workflow: u64, task: u64) -> (&'static str, Value) {
    let locals = json!([{"prop": "part", "direct": "IN", "type": "INTEGER", "value": task.to_string()}]);
    match task {
        1 if workflow > 1 => {
            let item = json!({"definitionCode": workflow - 1, "depTaskCode": 0, "dateValue": "today"});
            let groups = json!([{"relation": "AND", "dependItemList": [item]}]);
            ("DEPENDENT", json!({"dependence": {"relation": "AND", "dependTaskList": groups}}))
        }
        _ if task.is_multiple_of(4) => {
            let sql =
                "insert into totals select day, sum(n) from sales where day = '${day}' and part = ${part}";
            (
                "SQL",
                json!({"type": "MYSQL", "datasource": 1, "sqlType": "1", "sql": sql, "localParams": locals}),
            )
        }
        _ => {
            let script =
                "cd /data/${system.biz.date}\nload --day ${day} --part ${part} --month $[yyyyMM01]\n";
            ("SHELL", json!({"rawScript": script.repeat(3), "localParams": locals, "resourceList": []}))
        }
    }
}
