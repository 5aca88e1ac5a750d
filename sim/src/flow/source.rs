//! The files of random workflows.

use porpoise_schema::workflow::When;
use serde_json::{Map, Value, json};

use super::{Flow, Items, POOL, Step, Wait};

impl Flow {
    /// Its workflow file.
    pub fn source(&self) -> String {
        let tasks = self.steps.iter().zip(0..).map(|(step, index)| (task_name(index), step.source()));
        let on_failure = if self.stops_on_failure { "stop" } else { "continue" };
        let mut file = json!({"name": self.name, "on_failure": on_failure, "tasks": Map::from_iter(tasks)});
        if let Some(timeout) = self.timeout_ms {
            file["timeout"] = duration(timeout);
        }
        file["webhook"] = json!({"verify": "token", "secret": "unread"});
        if let Some(deadline) = self.deadline_ms {
            file["deadline"] = duration(deadline);
        }
        if let Some((limit, when_full)) = self.concurrency {
            file["concurrency"] = json!({"limit": limit, "when_full": when_full});
        }
        for (occasion, _) in &self.handlers {
            file["handlers"][format!("{occasion:?}").to_lowercase()] = json!({"shell": "work"});
        }
        if let Some(missed) = self.missed {
            file["schedule"] =
                json!({"cron": "*/4 * * * * *", "end": "2030-03-17T17:47:00Z", "missed": missed});
        }
        file.to_string()
    }
}

impl Step {
    fn source(&self) -> Value {
        let mut task = json!({
            "needs": self.needs.iter().copied().map(task_name).collect::<Vec<_>>(),
            "when": match self.when {
                When::Success => "success",
                When::Failure => "failure",
                When::Finished => "finished",
                When::Always => "always",
            },
            "priority": self.priority,
            "group": self.group,
            "retry": {"times": self.retries, "delay": duration(self.retry_delay_ms)},
            "on_lost": if self.at_most_once { "fail" } else { "retry" },
        });
        match &self.wait {
            Some(Wait::Approval(_)) => task["approval"] = json!({}),
            Some(Wait::Child(name)) => task["workflow"] = json!({"name": name}),
            Some(Wait::Dependent { upstream: (name, step), fails }) => {
                task["dependent"] =
                    json!({"workflow": name, "if_failed": if *fails { "fail" } else { "wait" }});
                step.iter().for_each(|&step| task["dependent"]["task"] = task_name(step).into());
            }
            None => task[self.task_type] = if self.task_type == "noop" { json!({}) } else { json!("work") },
        }
        if let Some(Items { count, limit }) = self.items {
            task["for_each"] = json!({"items": format!("range({count})"), "limit": limit});
        }
        if let Some(timeout) = self.timeout_ms {
            task["timeout"] = duration(timeout);
        }
        if self.pooled {
            task["pool"] = POOL.into();
        }
        if let Some(delay) = self.delay_ms {
            task["delay"] = duration(delay);
        }
        task
    }
}

fn task_name(index: u32) -> String {
    format!("t{index}")
}

fn duration(millis: u64) -> Value {
    format!("{millis}ms").into()
}
