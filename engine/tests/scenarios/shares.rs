//! Projects that share workers.

mod cost;
mod distant;
mod fairness;
mod groups;
mod limits;
mod resources;

use porpoise_engine::{Claim, Offer};
use porpoise_schema::{Actor, Project, RunId, workflow};
use serde_json::{Value, json};

use crate::rig::{Rig, flow};

/// The projects of the claims, in their order.
fn owners(claims: &[Claim]) -> String {
    Vec::from_iter(claims.iter().map(|claim| claim.plan.project.as_str())).join(" ")
}

fn count(claims: &[Claim], project: &str) -> usize {
    claims.iter().filter(|claim| claim.plan.project.as_str() == project).count()
}

/// Tasks that need nothing, each with these keys.
fn wide(tasks: usize, keys: Value) -> Value {
    flow((0..tasks).map(|task| (task, keys.clone())))
}

fn chain(tasks: usize) -> Value {
    flow(
        (0..tasks).map(|task| {
            (task, json!({"needs": Vec::from_iter(task.checked_sub(1).map(|it| it.to_string()))}))
        }),
    )
}

impl Rig {
    async fn set_project(&self, name: &str, settings: Value) {
        let (project, settings) = (Project::from_stored(name), serde_json::from_value(settings).unwrap());
        self.engine.projects.set(&project, &settings, &Actor::named("tester"), self.now).await.unwrap();
    }

    /// Applies a workflow `w` in a project, and starts it.
    async fn run_in(&mut self, project: &str, source: Value, start: Value) -> RunId {
        let (project, source, by) =
            (Project::from_stored(project), source.to_string(), Actor::named("tester"));
        let parsed = workflow::parse(source.as_bytes()).unwrap();
        self.engine
            .workflows
            .apply(&project, parsed, source.as_bytes(), Vec::new(), &by, self.now)
            .await
            .unwrap();
        let run = self.start_of(&project.qualify("w"), start).await;
        self.settle().await;
        run
    }

    /// Sets a project, and queues this many of its tasks.
    async fn backlog(&mut self, project: &str, settings: Value, tasks: usize) -> RunId {
        self.set_project(project, settings).await;
        self.run_in(project, wide(tasks, json!({})), json!({})).await
    }

    /// One whose token has these projects, and that serves these groups besides `default`.
    async fn worker_for(&mut self, slots: u32, projects: &[&str], groups: &[&str]) -> Offer {
        self.worker_with(slots, |worker| {
            worker.projects = projects.iter().map(|it| it.to_string()).collect();
            worker.groups.extend(groups.iter().map(|it| it.to_string()));
        })
        .await
    }

    async fn shared_worker(&mut self, slots: u32) -> Offer {
        self.worker_for(slots, &["*"], &[]).await
    }

    /// How many of a project's tasks are running, and how many are queued.
    async fn counts(&self, project: &str) -> (u64, u64) {
        let project = self.engine.projects.get(&Project::from_stored(project)).await.unwrap();
        (project.running, project.queued)
    }
}
