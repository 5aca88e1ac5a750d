//! A server on a site of its own, for tests that are about what tasks do.

use porpoise_schema::TaskState;
use porpoise_schema::api::Task;
use serde_json::{Value, json};

use super::{Api, Gateway, Site, assert_contains};

pub struct Scene {
    pub server: Gateway,
    pub site: Site,
}

/// A run that was started.
pub struct Played {
    pub api: Api,
    pub id: String,
}

impl Scene {
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Self {
        let site = Site::new();
        Self { server: site.server(&[]), site }
    }

    pub fn secret(&self, name: &str, value: &str) {
        self.site.client(&self.server, &["secret", "set", name, value]).exits(0);
    }

    /// Starts a workflow of these tasks.
    #[track_caller]
    pub fn start(&self, tasks: Value) -> Played {
        let api = self.server.api();
        Played { id: api.submit(&json!({"name": "w", "tasks": tasks}).to_string()).id, api }
    }

    #[track_caller]
    pub fn play(&self, tasks: Value) -> Played {
        self.start(tasks).ended()
    }
}

impl Played {
    #[track_caller]
    pub fn ended(self) -> Self {
        self.api.wait(&self.id);
        self
    }

    #[track_caller]
    pub fn task(&self, name: &str) -> Task {
        self.api.task(&self.id, name)
    }

    #[track_caller]
    pub fn log(&self, name: &str) -> String {
        self.api.logs(&self.id, name)
    }

    /// Those of a task that must have succeeded.
    #[track_caller]
    pub fn outputs(&self, name: &str) -> Value {
        let task = self.task(name);
        assert_eq!(task.state, TaskState::Succeeded, "{name}: {:?}\n{}", task.reason, self.log(name));
        task.outputs.into()
    }

    #[track_caller]
    pub fn assert_failed(&self, name: &str, cause: &str) {
        let task = self.task(name);
        assert_eq!(task.state, TaskState::Failed, "{task:?}\n{}", self.log(name));
        assert_contains(&task.reason.unwrap(), cause);
    }
}
