//! A version on its way into the store, and the deletion of a workflow. Any number of those can share a commit.

use std::sync::Arc;

use porpoise_schema::record::{File, Version};
use porpoise_schema::{Actor, Digest, Project, api, keys};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::{self, blobs::describe_file, decode, decode_optional, format::require_format};
use crate::time::{Now, timestamp};
use crate::{blobs::Blobs, plan::Plan, scheduler::Scheduler, triggers::dependents};

pub(super) struct Draft {
    pub plan: Arc<Plan>,
    /// It has no number yet.
    pub version: Version,
    definition: Vec<u8>,
}

impl Draft {
    pub fn new(plan: Arc<Plan>, source: &[u8], by: &Actor, now: Now) -> Self {
        let (definition, workflow) = (plan.encode(), &plan.workflow);
        let version = Version {
            name: plan.project.qualify(&workflow.name),
            number: 0,
            source: Digest::of(source).0.into(),
            definition: Digest::of(&definition).0.into(),
            description: workflow.description.clone(),
            tags: workflow.tags.clone(),
            task_count: workflow.tasks.len() as u32,
            created_at: now.wall,
            created_by: by.name.clone(),
        };
        Self { plan, version, definition }
    }

    pub fn is(&self, stored: &Version) -> bool {
        stored.source == self.version.source && stored.definition == self.version.definition
    }

    /// Stores what its commit relies on. None of that changes what runs.
    pub async fn stage(&self, blobs: &Blobs, scheduler: &Scheduler, source: &[u8], now: Now) -> Result<()> {
        let Plan { project, workflow, files, .. } = &*self.plan;
        let digests: Vec<Digest> = files.iter().map(storage::blobs::digest_of).collect::<Result<_, _>>()?;
        let asked = Vec::from_iter(digests.iter().map(|&digest| (project, digest)));
        let sizes = storage::blobs::owned_sizes(&blobs.db, &asked).await?;
        for ((File { path, size, .. }, digest), stored) in files.iter().zip(digests).zip(sizes) {
            if stored != Some(*size) {
                return Err(Error::Invalid(format!(
                    "file {path:?}: no blob {digest} of {size} bytes has been uploaded"
                )));
            }
        }
        dependents::subscribe(scheduler, project, workflow, now).await?;
        let (definition, _) = tokio::try_join!(blobs.put(&self.definition, now), blobs.put(source, now))?;
        scheduler.plans.insert(definition, self.plan.clone());
        Ok(())
    }

    /// Refuses to replace any version but `base`. One that is the same may be this very commit's, from an earlier try.
    pub async fn require_base(&self, tx: &Transaction, base: u32) -> Result<()> {
        match decode_optional::<Version>(tx.get(&keys::workflow(&self.version.name)).await?)? {
            Some(latest) if latest.number != base && !self.is(&latest) => Err(Error::Conflict(match base {
                0 => format!("there is already a workflow {:?}", self.plan.workflow.name),
                _ => {
                    format!("{} has saved version {} since version {base}", latest.created_by, latest.number)
                }
            })),
            None if base > 0 => Err(Error::Conflict("the workflow has been deleted meanwhile".into())),
            _ => Ok(()),
        }
    }

    /// Makes it the latest version, unless that is the same, and returns the latest. `change` says what it is for.
    pub async fn commit(
        &self,
        tx: &Transaction,
        change: impl Fn(u32) -> Change,
        by: &Actor,
        now: Now,
    ) -> Result<Version> {
        let (new, Plan { project, workflow, files, .. }) = (&self.version, &*self.plan);
        match decode_optional::<Version>(tx.get(&keys::workflow(&new.name)).await?)? {
            Some(same) if self.is(&same) => return Ok(same),
            Some(replaced) => storage::versions::mark_collectable(tx, &replaced.name, replaced.number),
            None => {}
        }
        if let Some(feature) = workflow.needs_format_5() {
            require_format(tx, 5, feature).await?;
        }
        let version = Version { number: storage::versions::next_number(tx, &new.name).await?, ..new.clone() };
        tx.clear(keys::last_version(&new.name));
        storage::versions::adopt_blobs(tx, &version, files).await?;
        storage::schedules::apply(tx, &version.name, workflow.schedule.as_ref(), now).await?;
        storage::assets::apply(tx, &version.name, Some(workflow)).await?;
        storage::blobs::add_owner(tx, version.source[..].try_into().map_err(damaged)?, project);
        audit::write(tx, by, now, change(version.number));
        tx.set(keys::version(&version.name, version.number), version.encode_to_vec());
        tx.set(keys::workflow(&version.name), version.encode_to_vec());
        Ok(version)
    }

    pub fn applied(&self, number: u32) -> Change {
        Change::to("workflow.apply", &self.version.name).with(format!("version {number}"))
    }
}

/// Does nothing if there is no such workflow.
pub(super) async fn delete(tx: &Transaction, name: &str, change: Change, by: &Actor, now: Now) -> Result<()> {
    // The read also keeps a try that lands late from deleting a version applied since.
    let Some(latest) = tx.get(&keys::workflow(name)).await? else { return Ok(()) };
    if let Ok(latest) = decode::<Version>(&latest) {
        storage::versions::mark_collectable(tx, name, latest.number);
    }
    audit::write(tx, by, now, change);
    [keys::workflow(name), keys::member(name), keys::failing(name), keys::state(name)]
        .into_iter()
        .for_each(|key| tx.clear(key));
    tx.clear_range(keys::deliveries(name));
    storage::assets::apply(tx, name, None).await?;
    storage::schedules::delete(tx, name).await
}

pub(super) fn describe(version: Version, plan: Option<&Plan>) -> Result<api::Workflow> {
    Ok(api::Workflow {
        project: Project::of(&version.name),
        name: Project::plain(&version.name).into(),
        version: version.number,
        description: version.description,
        tags: version.tags,
        task_count: version.task_count,
        created_at: timestamp(version.created_at),
        created_by: version.created_by,
        params: plan.map(|plan| plan.workflow.describe_params()),
        files: plan.map(|plan| plan.files.iter().map(describe_file).collect()).transpose()?,
        source: None,
        set: None,
        warnings: Vec::new(),
    })
}
