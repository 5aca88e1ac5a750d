//! Random projects, the changes to their settings, and the tokens of workers.

use std::time::Duration;

use porpoise_schema::{ALL_PROJECTS, Project, api::NewProject};

use super::workflow::GROUPS;
use crate::random::Rng;

#[derive(Debug, Default)]
pub(crate) struct Projects {
    /// Those that are set before anything runs. `default` need not be among them.
    pub initial: Vec<(Project, NewProject)>,
    pub changes: Vec<(Duration, Project, NewProject)>,
}

impl Projects {
    /// A seed may have only `default`, and then that may get its first settings while its tasks are running.
    pub fn random(bursts: &[Duration], rng: &Rng) -> Self {
        let names = &["finance", "sales"][..*rng.pick(&[0, 0, 1, 2, 2])];
        let initial = names.iter().map(|name| (Project::from_stored(name), settings(rng))).collect();
        let mut projects = Self { initial, changes: Vec::new() };
        for _ in 0..if names.is_empty() { *rng.pick(&[0, 0, 1]) } else { rng.within(0..=4) } {
            let at = *rng.pick(bursts) + rng.up_to(Duration::from_millis(*rng.pick(&[20, 3000])));
            projects.changes.push((at, rng.pick(&projects.all()).clone(), settings(rng)));
        }
        projects
    }

    pub fn all(&self) -> Vec<Project> {
        [Project::default()].into_iter().chain(self.initial.iter().map(|it| it.0.clone())).collect()
    }

    /// What a worker's token lists.
    pub fn random_token(&self, rng: &Rng) -> Vec<String> {
        match rng.within(0..=9) {
            0 => Vec::new(),
            1 | 2 => self.all().iter().filter(|_| rng.percent(50)).map(Project::to_string).collect(),
            _ => vec![ALL_PROJECTS.into()],
        }
    }
}

fn settings(rng: &Rng) -> NewProject {
    NewProject {
        groups: GROUPS[1..].iter().filter(|_| rng.percent(15)).map(|group| group.to_string()).collect(),
        limit: rng.percent(35).then(|| *rng.pick(&[0, 1, 1, 2, 3])),
        weight: Some(*rng.pick(&[1, 1, 2, 5])),
    }
}
