//! The exports of 1.2 and 1.3, whose tasks refer to each other by name.

use serde_json::Value;

use super::fields::{Fields, priority, remarks, take, take_objects, unknown};
use super::{Flow, Param, Schedule, Task, Version};

/// The fields of a workflow and of a task that are read, that repeat what is, or that only the editor uses.
const FLOW_FIELDS: &str = "tasks globalParams timeout tenantId";
const TASK_FIELDS: &str = "id name desc description type params runFlag preTasks depList dependence conditionResult \
    maxRetryTimes retryInterval taskInstancePriority timeout taskTimeoutParameter workerGroup workerGroupId forbidden \
    conditionsTask loc";

pub(super) fn flow(root: &mut Value) -> Result<Flow, String> {
    let mut body = take(root, "processDefinitionJson")?;
    if !body.is_object() {
        return Err("`processDefinitionJson` holds no workflow".into());
    }
    let tasks = take_objects(&mut body, "tasks")?;
    let has = |key| tasks.iter().any(|task| task.get(key).is_some());
    let globals = take(&mut body, "globalParams")?;
    Ok(Flow {
        remarks: remarks(&body, &[FLOW_FIELDS], &globals),
        version: if has("workerGroupId") && !has("workerGroup") { Version::V1_2 } else { Version::V1_3 },
        code: root.code("processDefinitionId"),
        name: root.text("processDefinitionName"),
        description: root.text("processDefinitionDescription"),
        project_name: root.text("projectName"),
        project_code: String::new(),
        globals: Param::list(&globals),
        timeout_minutes: body.number("timeout"),
        execution_type: String::new(),
        tenant: body.code("tenantId"),
        schedule: Schedule {
            crontab: root.trimmed("scheduleCrontab"),
            start: root.trimmed("scheduleStartTime"),
            end: root.trimmed("scheduleEndTime"),
            failure_strategy: root.word("scheduleFailureStrategy"),
            warning_type: root.word("scheduleWarningType"),
            priority: priority(root, "scheduleProcessInstancePriority"),
            group: root.code(root.either(["scheduleWorkerGroupName", "scheduleWorkerGroupId"])),
            ..Schedule::default()
        },
        tasks: tasks.into_iter().map(task).collect::<Result<_, _>>()?,
    })
}

fn task(mut node: Value) -> Result<Task, String> {
    let name = node.text("name");
    let mut part = |key| take(&mut node, key).map_err(|problem| format!("in the task {name:?}, {problem}"));
    let mut settings = Some(part("params")?).filter(Value::is_object).unwrap_or_default();
    // Later versions have these among the settings.
    for key in ["dependence", "conditionResult"] {
        if let value @ Value::Object(_) = part(key)? {
            settings[key] = value;
        }
    }
    let (timeout, after) = (part("timeout")?, part("preTasks")?);
    node["preTasks"] = after;
    let task = Task {
        key: name.clone(),
        name,
        description: node.text(node.either(["description", "desc"])),
        kind: node.word("type"),
        after: node.list("preTasks").iter().map(super::text).filter(|name| !name.is_empty()).collect(),
        is_disabled: node.word("runFlag") == "FORBIDDEN",
        priority: priority(&node, "taskInstancePriority"),
        group: node.code(node.either(["workerGroup", "workerGroupId"])),
        retries: node.number("maxRetryTimes"),
        retry_minutes: node.number("retryInterval"),
        timeout_minutes: if timeout.word("enable") == "TRUE" { timeout.number("interval") } else { 0 },
        timeout_strategy: timeout.word("strategy"),
        ignored: unknown(node.as_object().into_iter().flatten(), &[TASK_FIELDS]),
        ..Task::default()
    };
    Ok(task.with_settings(settings))
}
