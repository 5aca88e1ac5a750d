//! Workflows and runs at a glance.

use futures::future::try_join_all;
use porpoise_schema::{RunId, api, keys, name};

use super::page_of;
use crate::{
    Engine, Error,
    error::decode_optional,
    workflows::{describe, no_workflow},
};

const RECENT: usize = 10;
/// How many pages of workflows one search goes through before it answers with what it has.
const SEARCHED_PAGES: usize = 20;

impl Engine {
    pub async fn overview(&self, name: &str) -> Result<api::Overview, Error> {
        let version =
            decode_optional(self.peek(&keys::workflow(name)).await?)?.ok_or_else(|| no_workflow(name))?;
        self.complete(describe(version, None)?).await
    }

    /// Of the workflows whose names hold `search` in any letter case, in the order of their names.
    pub async fn overviews(
        &self,
        search: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<api::Page<api::Overview>, Error> {
        let (search, mut found, mut next) = (name::normalize(search).to_lowercase(), Vec::new(), after);
        for _ in 0..SEARCHED_PAGES {
            let size = if search.is_empty() { limit + 1 } else { api::MAX_PAGE };
            let page = self.workflows(next.as_deref(), size).await?;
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

    async fn complete(&self, workflow: api::Workflow) -> Result<api::Overview, Error> {
        let name = &workflow.name;
        // Looked for first, so that a list of workflows loads no large plan for nothing.
        let schedule = match self.peek(&keys::schedule(name)).await? {
            None => None,
            Some(_) => match self.schedule(name, 1).await {
                Err(error @ Error::Store(_)) => return Err(error),
                found => found.ok(),
            },
        };
        let mut recent = self.runs(Some(name), None, None, RECENT).await?.items;
        recent.iter_mut().for_each(|run| run.params.clear());
        Ok(api::Overview { workflow, schedule, recent })
    }

    pub async fn graph(&self, id: RunId) -> Result<api::Graph, Error> {
        let (_, plan) = self.run_and_plan(id).await?;
        let tasks = plan
            .workflow
            .tasks
            .iter()
            .map(|task| api::GraphTask { name: task.name.clone(), needs: task.needs.clone() });
        Ok(api::Graph { tasks: tasks.collect() })
    }
}
