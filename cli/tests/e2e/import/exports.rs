//! Writes small exports, in the shape of each version.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Shape {
    V1_2,
    V1_3,
    V2_0,
    V3_2,
    /// After 3.2, where a process is called a workflow.
    Later,
}

impl Shape {
    pub const ALL: [Self; 5] = [Self::V1_2, Self::V1_3, Self::V2_0, Self::V3_2, Self::Later];

    pub fn since(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |&shape| shape >= self)
    }

    /// What a task's settings call another task.
    pub fn key(self, task: &str) -> Value {
        if self < Self::V2_0 { task.into() } else { code(task).into() }
    }
}

/// Too large for a float to hold exactly.
pub fn code(name: &str) -> u64 {
    (name.bytes().fold(7_u64, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into())) % (1 << 61)) << 1
        | 1 << 62
        | 1
}

pub fn param(name: &str, value: &str) -> Value {
    typed(name, "VARCHAR", value)
}

pub fn typed(name: &str, kind: &str, value: &str) -> Value {
    json!({"prop": name, "direct": "IN", "type": kind, "value": value})
}

pub fn out(name: &str, kind: &str, value: &str) -> Value {
    json!({"prop": name, "direct": "OUT", "type": kind, "value": value})
}

fn merged(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    base
}

#[derive(Clone)]
pub struct Task {
    name: String,
    kind: &'static str,
    settings: Value,
    after: Vec<String>,
    fields: Value,
}

pub fn task(name: &str, kind: &'static str, settings: Value) -> Task {
    Task { name: name.into(), kind, settings, after: Vec::new(), fields: Value::Null }
}

pub fn shell(name: &str, script: &str) -> Task {
    task(name, "SHELL", json!({"rawScript": script, "resourceList": []}))
}

impl Task {
    pub fn after(self, names: &[&str]) -> Self {
        Self { after: names.iter().map(|&name| name.into()).collect(), ..self }
    }

    pub fn locals<const N: usize>(mut self, locals: [Value; N]) -> Self {
        self.settings["localParams"] = locals.into_iter().collect();
        self
    }

    /// Sets fields beside its settings, as its version spells them.
    pub fn with(self, fields: Value) -> Self {
        Self { fields, ..self }
    }

    pub fn disabled(self) -> Self {
        self.with(json!({"runFlag": "FORBIDDEN", "flag": "NO"}))
    }

    fn named(&self, shape: Shape) -> Value {
        let mut settings = self.settings.clone();
        let mut node = json!({
            "id": "tasks-1", "name": self.name, "type": self.kind, "runFlag": "NORMAL", "preTasks": self.after,
            "maxRetryTimes": "0", "retryInterval": 1, "taskInstancePriority": "MEDIUM", "dependence": {},
            "timeout": {"enable": false, "strategy": "", "interval": null},
        });
        for key in ["dependence", "conditionResult"] {
            settings.as_object_mut().unwrap().remove(key).into_iter().for_each(|value| node[key] = value);
        }
        node["params"] = settings;
        let group = if shape == Shape::V1_2 {
            json!({"workerGroupId": -1})
        } else {
            json!({"workerGroup": "default"})
        };
        merged(merged(node, &group), &self.fields)
    }

    fn coded(&self, shape: Shape) -> Value {
        let mut node = json!({
            "code": code(&self.name), "name": self.name, "description": null, "taskType": self.kind, "flag": "YES",
            "taskParams": merged(json!({"dependence": {}, "switchResult": {}, "waitStartTimeout": {}}), &self.settings),
            "taskPriority": "MEDIUM", "workerGroup": "default", "environmentCode": -1, "failRetryTimes": 0,
            "failRetryInterval": 1, "timeoutFlag": "CLOSE", "timeoutNotifyStrategy": null, "timeout": 0, "delayTime": 0,
        });
        if shape >= Shape::V3_2 {
            node = merged(node, &json!({"isCache": "NO", "cpuQuota": -1, "memoryMax": -1, "taskGroupId": 0}));
        }
        merged(node, &self.fields)
    }
}

#[derive(Clone)]
pub struct Flow {
    pub shape: Shape,
    pub name: String,
    pub tasks: Vec<Task>,
    pub globals: Vec<Value>,
    /// Further fields of its definition.
    pub fields: Value,
    pub schedule: Value,
}

pub fn flow(shape: Shape, name: &str, tasks: impl IntoIterator<Item = Task>) -> Flow {
    let tasks = tasks.into_iter().collect();
    Flow { shape, name: name.into(), tasks, globals: Vec::new(), fields: Value::Null, schedule: Value::Null }
}

impl Flow {
    pub fn globals(self, globals: impl IntoIterator<Item = Value>) -> Self {
        Self { globals: globals.into_iter().collect(), ..self }
    }

    /// Its tasks are listed last first, since exports are not in graph order.
    pub fn export(&self) -> Value {
        let tasks = self.tasks.iter().rev();
        if self.shape < Shape::V2_0 {
            let tasks = Vec::from_iter(tasks.map(|task| task.named(self.shape)));
            let body =
                merged(json!({"globalParams": self.globals, "tasks": tasks, "timeout": 0}), &self.fields);
            let root = json!({
                "projectName": "p", "processDefinitionName": self.name, "processDefinitionJson": body.to_string(),
            });
            return merged(root, &self.schedule);
        }
        let edges = |task: &Task| {
            let before = task.after.iter().map(|name| code(name)).chain(task.after.is_empty().then_some(0));
            Vec::from_iter(
                before.map(|before| json!({"preTaskCode": before, "postTaskCode": code(&task.name)})),
            )
        };
        let definition = json!({
            "code": code(&self.name), "name": self.name, "projectCode": 5, "timeout": 0, "description": null,
            "globalParams": json!(self.globals).to_string(),
        });
        let word = if self.shape == Shape::Later { "workflow" } else { "process" };
        json!({
            format!("{word}Definition"): merged(definition, &self.fields),
            format!("{word}TaskRelationList"): Vec::from_iter(self.tasks.iter().flat_map(edges)),
            "taskDefinitionList": Vec::from_iter(tasks.map(|task| task.coded(self.shape))),
            "schedule": self.schedule,
        })
    }
}
