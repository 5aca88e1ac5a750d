//! Applying, reading and deleting workflows.

use std::sync::Arc;

use porpoise_schema::{Actor, Digest, Project, api, keys, record, workflow::Workflow};
use porpoise_store::Direction;
use prost::Message;

use super::warnings;
use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::{
    self, Db, after_key, blobs::describe_file, decode, decode_optional, versions::no_workflow,
};
use crate::time::{Now, timestamp};
use crate::{blobs::Blobs, plan::Plan, plans::Plans, scheduler::Scheduler, triggers::dependents};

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
        self.check_uploaded(project, &files).await?;
        dependents::subscribe(&self.scheduler, project, &workflow, now).await?;
        let plan = Arc::new(Plan::new(project.clone(), workflow, files));
        let (definition, workflow) = (self.blobs.put(&plan.encode(), now).await?, &plan.workflow);
        let source = self.blobs.put(source, now).await?;
        let new = &record::Version {
            name: project.qualify(&workflow.name),
            number: 0,
            source: source.0.to_vec(),
            definition: definition.0.to_vec(),
            description: workflow.description.clone(),
            task_count: workflow.tasks.len() as u32,
            created_at: now.wall,
            created_by: by.name.clone(),
        };

        self.plans.insert(definition, plan.clone());

        let (files, schedule) = (&plan.files, plan.workflow.schedule.as_ref());
        let version = self
            .db
            .transact(|tx| async move {
                storage::projects::require(&tx, project).await?;
                let latest: Option<record::Version> =
                    decode_optional(tx.get(&keys::workflow(&new.name)).await?)?;
                match latest {
                    Some(same) if same.source == new.source && same.definition == new.definition => {
                        return Ok::<_, Error>(same);
                    }
                    Some(replaced) => {
                        storage::versions::mark_collectable(&tx, &replaced.name, replaced.number)
                    }
                    None => {}
                }
                let number = storage::versions::next_number(&tx, &new.name).await?;
                let version = record::Version { number, ..new.clone() };
                storage::versions::adopt_blobs(&tx, &version, files).await?;
                storage::schedules::apply(&tx, &version.name, schedule, now).await?;
                storage::blobs::add_owner(&tx, source, project);
                audit::write(
                    &tx,
                    by,
                    now,
                    Change::to("workflow.apply", &version.name).with(format!("version {number}")),
                );
                tx.set(keys::version(&version.name, version.number), version.encode_to_vec());
                tx.set(keys::workflow(&version.name), version.encode_to_vec());
                Ok(version)
            })
            .await?;
        // It is stored, so an error now must not say otherwise.
        let warnings = warnings::of(&self.db, &self.plans, &plan).await.unwrap_or_default();
        let created = version.created_at == now.wall;
        Ok(Applied { created, workflow: api::Workflow { warnings, ..describe(version, Some(&plan))? } })
    }

    async fn check_uploaded(&self, project: &Project, files: &[record::File]) -> Result<()> {
        let digests: Vec<Digest> = files.iter().map(storage::blobs::digest_of).collect::<Result<_, _>>()?;
        let asked = Vec::from_iter(digests.iter().map(|&digest| (project, digest)));
        let sizes = storage::blobs::owned_sizes(&self.db, &asked).await?;
        for ((file, digest), stored) in files.iter().zip(digests).zip(sizes) {
            if stored != Some(file.size) {
                let record::File { path, size, .. } = file;
                return Err(Error::Invalid(format!(
                    "file {path:?}: no blob {digest} of {size} bytes has been uploaded"
                )));
            }
        }
        Ok(())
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
        Ok(api::Workflow { source, ..describe(version, Some(&plan))? })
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
        let done = self.db.transact(|tx| async move {
            // The read also keeps a try that lands late from deleting a version applied since.
            let Some(latest) = tx.get(key).await? else { return Ok(()) };
            if let Ok(latest) = decode::<record::Version>(&latest) {
                storage::versions::mark_collectable(&tx, name, latest.number);
            }
            audit::write(&tx, by, now, Change::to("workflow.delete", name));
            tx.clear(key.clone());
            tx.clear_range(keys::deliveries(name));
            storage::schedules::delete(&tx, name).await
        });
        done.await
    }
}

fn describe(version: record::Version, plan: Option<&Plan>) -> Result<api::Workflow> {
    Ok(api::Workflow {
        project: Project::of(&version.name),
        name: Project::plain(&version.name).into(),
        version: version.number,
        description: version.description,
        task_count: version.task_count,
        created_at: timestamp(version.created_at),
        created_by: version.created_by,
        params: plan.map(|plan| plan.workflow.describe_params()),
        files: plan.map(|plan| plan.files.iter().map(describe_file).collect()).transpose()?,
        source: None,
        warnings: Vec::new(),
    })
}
