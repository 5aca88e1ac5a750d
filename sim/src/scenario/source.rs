//! The files of random workflows.

use porpoise_schema::{Project, resources::Resources};
use serde_json::{Map, Value, json};

use super::workflow::{EXIT_CODE, Items, POOL, QUORUM, TaskSpec, Wait, Workflow};

pub(crate) fn workflow_file(workflow: &Workflow, groups: &[Workflow]) -> String {
    let on_failure = if workflow.stops_on_failure { "stop" } else { "continue" };
    let mut file = json!({"name": Project::plain(&workflow.name), "on_failure": on_failure, "tasks": tasks(workflow, groups)});
    if workflow.has_state {
        file["state"] = json!({"run": "${{ run.id }}"});
    }
    if let Some((needs_all, assets)) = &workflow.triggered_by {
        file["triggered_by"][if *needs_all { "all" } else { "any" }] =
            assets.iter().map(|it| Project::plain(it)).collect();
    }
    if let Some(timeout) = workflow.timeout_ms {
        file["timeout"] = duration(timeout);
    }
    if workflow.has_param {
        file["params"] = json!({"own": "${{ run.id }}"});
    }
    file["webhook"] = json!({"verify": "token", "secret": "unread"});
    if let Some(deadline) = workflow.deadline_ms {
        file["deadline"] = duration(deadline);
    }
    if let Some((limit, when_full)) = workflow.concurrency {
        file["concurrency"] = json!({"limit": limit, "when_full": when_full});
    }
    for (occasion, _) in &workflow.handlers {
        file["handlers"][format!("{occasion:?}").to_lowercase()] = json!({"shell": "work"});
    }
    if let Some(missed) = workflow.missed {
        file["schedule"] = json!({"cron": "*/4 * * * * *", "end": "2030-03-17T17:47:00Z", "missed": missed});
    }
    file.to_string()
}

fn tasks(workflow: &Workflow, groups: &[Workflow]) -> Map<String, Value> {
    workflow
        .tasks
        .iter()
        .zip(0..)
        .map(|(spec, index)| (task_name(index), task_source(workflow, spec, groups)))
        .collect()
}

fn task_source(workflow: &Workflow, spec: &TaskSpec, groups: &[Workflow]) -> Value {
    let mut task = json!({
        "needs": spec.needs.iter().copied().map(task_name).collect::<Vec<_>>(),
        "when": spec.when,
        "priority": spec.priority,
        "group": spec.group,
        "retry": {"times": spec.retries, "delay": duration(spec.retry_delay_ms)},
        "on_lost": if spec.at_most_once { "fail" } else { "retry" },
    });
    match &spec.wait {
        Some(Wait::Approval(_)) if spec.has_quorum => {
            task["approval"] = json!({"required": QUORUM, "inputs": {"rate": 0}})
        }
        Some(Wait::Approval(_)) => task["approval"] = json!({}),
        Some(Wait::Child(name)) => match groups.iter().find(|group| group.name == *name) {
            Some(group) => task["tasks"] = tasks(group, groups).into(),
            None => task["workflow"] = json!({"name": Project::plain(name)}),
        },
        Some(Wait::Dependent { upstream: (name, upstream), fails }) => {
            task["dependent"] =
                json!({"workflow": Project::plain(name), "if_failed": if *fails { "fail" } else { "wait" }});
            upstream.iter().for_each(|&it| task["dependent"]["task"] = task_name(it).into());
        }
        None if spec.task_type == "function" => {
            task["function"] = json!({"call": "m:f", "args": args(workflow, spec)})
        }
        None => task[spec.task_type] = if spec.task_type == "noop" { json!({}) } else { json!("work") },
    }
    if let Some(Items { count, limit }) = spec.items {
        task["for_each"] = json!({"items": format!("range({count})"), "limit": limit});
    }
    if let Some(timeout) = spec.timeout_ms {
        task["timeout"] = duration(timeout);
    }
    if spec.produces {
        task["produces"] = Project::plain(workflow.asset()).into();
    }
    if let Some(Resources { millicores, memory, gpus }) = spec.resources.if_any() {
        task["resources"] = json!({"cpu": millicores as f64 / 1000.0, "memory": memory, "gpu": gpus});
    }
    if spec.skips() {
        task["skip_code"] = EXIT_CODE.into();
    }
    if spec.pooled {
        task["pool"] = POOL.into();
    }
    if let Some(delay) = spec.delay_ms {
        task["delay"] = duration(delay);
    }
    task
}

fn args(workflow: &Workflow, spec: &TaskSpec) -> Value {
    let of_needs = workflow.needs_on_workers(spec).map(|need| {
        let field = if workflow.spec(need).items.is_some() { "results" } else { "outputs" };
        (task_name(need), format!("tasks.{}.{field}", task_name(need)))
    });
    let item = spec.items.map(|_| ("item".into(), "item".into()));
    let param = workflow.has_param.then(|| ("param".into(), "params.own".into()));
    of_needs.chain(item).chain(param).map(|(name, source)| (name, format!("${{{{ {source} }}}}"))).collect()
}

fn task_name(index: u32) -> String {
    format!("t{index}")
}

fn duration(millis: u64) -> Value {
    format!("{millis}ms").into()
}
