//! The exports of 2.0 and later, whose tasks refer to each other by code.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::fields::{Fields, priority, remarks, take, take_objects, unknown};
use super::{Flow, Param, Schedule, Task, Version};

/// Fields that say only who stored a thing, when and where.
const BOOKKEEPING: &str = "id version projectCode projectName userId userName modifyBy createTime updateTime operator \
    operateTime";
/// Those of a workflow and of a task that are read, or that repeat what is.
const FLOW_FIELDS: &str = "code name description globalParams globalParamList globalParamMap timeout executionType \
    tenantId tenantCode locations flag releaseState scheduleReleaseState warningGroupId resourceIds schedule";
const TASK_FIELDS: &str = "code name description taskType taskParams taskParamList taskParamMap flag taskPriority \
    workerGroup environmentCode failRetryTimes failRetryInterval timeoutFlag timeoutNotifyStrategy timeout delayTime \
    resourceIds taskGroupId taskGroupPriority cpuQuota memoryMax isCache taskExecuteType dependence";

pub(super) fn flow(root: &mut Value) -> Result<Flow, String> {
    let is_renamed = root["workflowDefinition"].is_object();
    let mut definition = take(root, if is_renamed { "workflowDefinition" } else { "processDefinition" })?;
    let relations = root.either(["workflowTaskRelationList", "processTaskRelationList"]);
    let mut after: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for relation in take_objects(root, relations)? {
        after.entry(relation.code("postTaskCode")).or_default().extend(relation.keys("preTaskCode"));
    }
    if root.get("taskDefinitionList").is_none() {
        return Err("this workflow has no `taskDefinitionList`".into());
    }
    let nodes = take_objects(root, "taskDefinitionList")?;
    let has = |key| nodes.iter().any(|node| node.get(key).is_some());
    let version = if is_renamed || has("isCache") {
        Version::V3_2
    } else if has("cpuQuota") {
        // Up to 3.1 a workflow has a tenant; later its runs have one.
        if definition.get("tenantId").is_some() { Version::V3_1 } else { Version::V3_2 }
    } else {
        Version::V2_0
    };
    let globals = definition.either(["globalParams", "globalParamList"]);
    let globals = take(&mut definition, globals)?;
    let mut remarks = remarks(&definition, &[BOOKKEEPING, FLOW_FIELDS], &globals);
    let codes = HashSet::<_>::from_iter(nodes.iter().map(|node| node.code("code")));
    let absent = after.keys().filter(|code| !code.is_empty() && !codes.contains(*code));
    remarks.extend(
        absent.map(|code| format!("the graph has a task {code}, which is not in the export and is left out")),
    );
    let schedule = take(root, "schedule")?;
    let tenant =
        Some(definition.code(definition.either(["tenantCode", "tenantId"]))).filter(|it| !it.is_empty());
    Ok(Flow {
        version,
        code: definition.code("code"),
        name: definition.text("name"),
        description: definition.text("description"),
        project_name: definition.text("projectName"),
        project_code: definition.code("projectCode"),
        globals: Param::list(&globals),
        timeout_minutes: definition.number("timeout"),
        execution_type: definition.word("executionType"),
        tenant: tenant.unwrap_or_else(|| schedule.trimmed("tenantCode")),
        schedule: Schedule {
            crontab: schedule.trimmed("crontab"),
            start: schedule.trimmed("startTime"),
            end: schedule.trimmed("endTime"),
            zone: schedule.trimmed("timezoneId"),
            failure_strategy: schedule.word("failureStrategy"),
            warning_type: schedule.word("warningType"),
            priority: priority(
                &schedule,
                schedule.either(["processInstancePriority", "workflowInstancePriority"]),
            ),
            group: schedule.code("workerGroup"),
            environment: schedule.code("environmentCode"),
        },
        tasks: nodes.into_iter().map(|node| task(node, &after)).collect::<Result<_, _>>()?,
        remarks,
    })
}

fn task(mut node: Value, after: &BTreeMap<String, Vec<String>>) -> Result<Task, String> {
    let (key, name) = (node.code("code"), node.text("name"));
    let settings =
        take(&mut node, "taskParams").map_err(|problem| format!("in the task {name:?}, {problem}"))?;
    let ignored = [
        ("taskGroupPriority", node.number("taskGroupPriority") != 0 && node.number("taskGroupId") > 0),
        ("cpuQuota", node.number("cpuQuota") > 0),
        ("memoryMax", node.number("memoryMax") > 0),
        ("isCache", node.word("isCache") == "YES"),
        ("taskExecuteType", node.word("taskExecuteType") == "STREAM"),
    ];
    let ignored = ignored.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.to_owned());
    let task = Task {
        after: after.get(&key).cloned().unwrap_or_default(),
        key,
        name,
        description: node.text("description"),
        kind: node.word("taskType"),
        is_disabled: node.word("flag") == "NO",
        priority: priority(&node, "taskPriority"),
        group: node.code("workerGroup"),
        environment: node.code("environmentCode"),
        retries: node.number("failRetryTimes"),
        retry_minutes: node.number("failRetryInterval"),
        timeout_minutes: if node.word("timeoutFlag") == "OPEN" { node.number("timeout") } else { 0 },
        timeout_strategy: node.word("timeoutNotifyStrategy"),
        delay_minutes: node.number("delayTime"),
        pool: node.code("taskGroupId"),
        ignored: ignored
            .chain(unknown(node.as_object().into_iter().flatten(), &[BOOKKEEPING, TASK_FIELDS]))
            .collect(),
        ..Task::default()
    };
    Ok(task.with_settings(settings))
}
