//! Applying, rolling back, reading and deleting workflows.

use std::sync::Arc;

use porpoise_schema::{Actor, Project, api, keys, record, workflow::Workflow};
use porpoise_store::Direction;

use super::drafts::{self, Draft, describe};
use super::warnings;
use crate::error::{Error, Result, damaged};
use crate::storage::{self, Db, after_key, audit::Change, before_key, decode, versions::no_workflow};
use crate::{blobs::Blobs, plan::Plan, plans::Plans, scheduler::Scheduler, time::Now};

pub struct Applied {
    pub workflow: api::Workflow,
    /// False if the latest version was already the same.
    pub created: bool,
}

#[derive(Clone)]
pub struct Workflows {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Workflows {
    /// Makes `workflow`, which was parsed from `source`, the latest version. Runs keep their own.
    pub async fn apply(
        &self,
        project: &Project,
        mut workflow: Workflow,
        source: &[u8],
        files: Vec<record::File>,
        by: &Actor,
        now: Now,
    ) -> Result<Applied> {
        workflow.resolve_upstreams(project);
        let draft = Draft::new(Arc::new(Plan::new(project.clone(), workflow, files)), source, by, now);
        self.store((&draft, None), source, |number| draft.applied(number), by, now).await
    }

    /// The same for an edit of the version `base`, whose files it keeps. That must still be the latest, or be 0 if there is none.
    pub async fn edit(
        &self,
        project: &Project,
        mut workflow: Workflow,
        source: &[u8],
        base: u32,
        by: &Actor,
        now: Now,
    ) -> Result<Applied> {
        let mut files = Vec::new();
        if !workflow.files.is_empty() {
            let key = keys::version(&project.qualify(&workflow.name), base);
            let earlier = match self.db.read::<record::Version>(&key).await? {
                Some(version) => Some(self.plans.get(&version.definition).await?),
                None => None,
            };
            let changed =
                || Error::Invalid("its `files` have changed, which only `porpoise apply` can upload".into());
            files.clone_from(
                &earlier.filter(|it| it.workflow.files == workflow.files).ok_or_else(changed)?.files,
            );
        }
        workflow.resolve_upstreams(project);
        let draft = Draft::new(Arc::new(Plan::new(project.clone(), workflow, files)), source, by, now);
        self.store((&draft, Some(base)), source, |number| draft.applied(number), by, now).await
    }

    /// Makes a new version that has the file and the files of an earlier one, by default the one before the latest.
    pub async fn rollback(&self, name: &str, to: Option<u32>, by: &Actor, now: Now) -> Result<Applied> {
        self.rollback_from(name, None, to, by, now).await
    }

    /// The same, if `base` is still the latest version, as for an [edit](Self::edit).
    pub async fn rollback_from(
        &self,
        name: &str,
        base: Option<u32>,
        to: Option<u32>,
        by: &Actor,
        now: Now,
    ) -> Result<Applied> {
        let number = match to {
            Some(number) => number,
            None => self.summary(name).await?.version - 1,
        };
        let earlier: record::Version = self.db.read(&keys::version(name, number)).await?.ok_or_else(|| {
            Error::NotFound(match number {
                0 => format!("workflow {name:?} has no version before its first"),
                _ => format!("there is no version {number} of workflow {name:?}: `porpoise versions` lists those that are kept"),
            })
        })?;
        let source = self.blobs.read(earlier.source[..].try_into().map_err(damaged)?).await?;
        let draft = Draft::new(self.plans.get(&earlier.definition).await?, &source, by, now);
        let change =
            |new| Change::to("workflow.rollback", name).with(format!("version {new}, from version {number}"));
        self.store((&draft, base), &source, change, by, now).await
    }

    async fn store(
        &self,
        (draft, base): (&Draft, Option<u32>),
        source: &[u8],
        change: impl Fn(u32) -> Change + Copy,
        by: &Actor,
        now: Now,
    ) -> Result<Applied> {
        draft.stage(&self.blobs, &self.scheduler, source, now).await?;
        let commit = self.db.transact(|tx| async move {
            storage::projects::require(&tx, &draft.plan.project).await?;
            if let Some(base) = base {
                draft.require_base(&tx, base).await?;
            }
            draft.commit(&tx, change, by, now).await
        });
        let version = commit.await?;
        // It is stored, so an error now must not say otherwise.
        let warnings = warnings::of(&self.db, &self.plans, &draft.plan, &[].into()).await.unwrap_or_default();
        let created = version.created_at == now.wall;
        Ok(Applied { created, workflow: api::Workflow { warnings, ..describe(version, Some(&draft.plan))? } })
    }

    /// Those that are kept, newest first, from the one before `before`.
    pub async fn versions(
        &self,
        name: &str,
        before: Option<u32>,
        limit: usize,
    ) -> Result<api::Page<api::Workflow>> {
        let range =
            (before_key(keys::versions(name), before.map(|it| keys::version(name, it))), Direction::Backward);
        let page = self.db.list(
            range,
            limit,
            |(_, it)| describe(decode(it)?, None),
            |last| last.version.to_string(),
        );
        Some(page.await?)
            .filter(|page| before.is_some() || !page.items.is_empty())
            .ok_or_else(|| no_workflow(name))
    }

    /// A version of a workflow, the latest by default, with its source.
    pub async fn get(&self, name: &str, number: Option<u32>) -> Result<api::Workflow> {
        let key = number.map_or_else(|| keys::workflow(name), |number| keys::version(name, number));
        let version: record::Version = self.db.read(&key).await?.ok_or_else(|| match number {
            Some(number) => Error::NotFound(format!("there is no version {number} of workflow {name:?}")),
            None => no_workflow(name),
        })?;
        let source = self.blobs.read(version.source.as_slice().try_into().map_err(damaged)?).await?;
        let plan = self.plans.get(&version.definition).await?;
        let source = Some(String::from_utf8_lossy(&source).into_owned());
        let set = self.db.read::<record::Member>(&keys::member(name)).await?.map(|member| member.set);
        Ok(api::Workflow { source, set, ..describe(version, Some(&plan))? })
    }

    /// The latest version, without loading its definition.
    pub(crate) async fn summary(&self, name: &str) -> Result<api::Workflow> {
        describe(self.db.read(&keys::workflow(name)).await?.ok_or_else(|| no_workflow(name))?, None)
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Workflow>> {
        let range = (
            after_key(keys::workflows_in(project), after.map(|name| keys::workflow(&project.qualify(name)))),
            Direction::Forward,
        );
        self.db.list(range, limit, |(_, it)| describe(decode(it)?, None), |last| last.name.clone()).await
    }

    /// Stops new runs. Its runs, those under way included, and their versions stay.
    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        let key = &keys::workflow(name);
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.db.get(key).await?.ok_or_else(|| no_workflow(name))?;
        let change = || Change::to("workflow.delete", name);
        self.db.transact(|tx| async move { drafts::delete(&tx, name, change(), by, now).await }).await
    }
}
