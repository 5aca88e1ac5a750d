//! Workflows at a glance, with their schedules and recent runs.

use futures::future::try_join_all;
use porpoise_schema::{Project, api, keys, name};

use super::runs::Runs;
use crate::error::{Error, Result};
use crate::{catalog::Workflows, storage::page_of, triggers::Schedules};

const RECENT: usize = 10;
/// How many pages of workflows one search goes through before it answers with what it has.
const SEARCHED_PAGES: usize = 20;

pub struct Overviews {
    pub(crate) workflows: Workflows,
    pub(crate) schedules: Schedules,
    pub(crate) runs: Runs,
}

impl Overviews {
    pub async fn get(&self, name: &str) -> Result<api::Overview> {
        self.complete(self.workflows.summary(name).await?).await
    }

    /// Of the workflows whose names hold `search` in any letter case, in the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        search: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<api::Page<api::Overview>> {
        let (search, mut found, mut next) = (name::normalize(search).to_lowercase(), Vec::new(), after);
        for _ in 0..SEARCHED_PAGES {
            let size = if search.is_empty() { limit + 1 } else { api::MAX_PAGE };
            let page = self.workflows.list(project, next.as_deref(), size).await?;
            found.extend(
                page.items.into_iter().filter(|workflow| workflow.name.to_lowercase().contains(&search)),
            );
            next = page.next;
            if found.len() > limit || next.is_none() {
                break;
            }
        }
        let page = page_of(found, limit, |last| last.name.clone());
        let items = try_join_all(page.items.into_iter().map(|workflow| self.complete(workflow))).await?;
        Ok(api::Page { items, next: page.next.or(next) })
    }

    async fn complete(&self, workflow: api::Workflow) -> Result<api::Overview> {
        let name = &workflow.project.qualify(&workflow.name);
        // Looked for first, so that a list of workflows loads no large plan for nothing.
        let schedule = match self.schedules.db.get(&keys::schedule(name)).await? {
            None => None,
            Some(_) => match self.schedules.get(name, 1).await {
                Err(error @ Error::Store(_)) => return Err(error),
                found => found.ok(),
            },
        };
        let mut recent =
            self.runs.list(&workflow.project, Some(&workflow.name), None, None, RECENT).await?.items;
        recent.iter_mut().for_each(|run| run.params.clear());
        Ok(api::Overview { workflow, schedule, recent })
    }
}
