//! Loading the plans of stored definitions, through a cache.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::BoxFuture;
use porpoise_schema::workflow::{Use, Workflow};
use porpoise_schema::{Digest, Project, RunId, keys, record};

use crate::cache::{Cache, bounded, get_or_load};
use crate::error::{Error, Result, damaged};
use crate::storage::{self, Db, decode, decode_optional, versions::no_workflow};
use crate::{blobs::Blobs, plan::Plan};

/// The memory of the plans that are kept.
const CACHE_BYTES: usize = 256 << 20;
/// No plan counts as more than this, so that two of any size fit.
const MAX_WEIGHT: usize = CACHE_BYTES / 100 * 45;

#[derive(Clone)]
pub(crate) struct Plans {
    blobs: Blobs,
    cache: Arc<Cache<Plan>>,
}

fn weighed(plan: Arc<Plan>) -> (Arc<Plan>, usize) {
    let bytes = plan.footprint().min(MAX_WEIGHT);
    (plan, bytes)
}

impl Plans {
    pub fn new(blobs: Blobs) -> Self {
        Self { blobs, cache: Arc::new(bounded(CACHE_BYTES)) }
    }

    /// The same cache, with misses read through another handle on the store.
    pub fn through(&self, db: &Db) -> Self {
        Self { blobs: Blobs { db: db.clone(), ..self.blobs.clone() }, cache: self.cache.clone() }
    }

    /// The plan stored under `definition`. A miss takes transactions of its own, which is safe inside
    /// another because a blob never changes.
    pub async fn get(&self, definition: &[u8]) -> Result<Arc<Plan>> {
        if let Some((above, &index)) =
            definition.split_last_chunk().filter(|_| definition.len() > size_of::<Digest>())
        {
            let load = self.load_group(above, u32::from_be_bytes(index));
            return Box::pin(get_or_load(&self.cache, Digest::of(definition), load)).await;
        }
        let digest = Digest::try_from(definition).map_err(damaged)?;
        if let Some((plan, _)) = self.cache.get(&digest) {
            return Ok(plan);
        }
        Box::pin(get_or_load(&self.cache, digest, self.load(digest))).await
    }

    async fn load(&self, digest: Digest) -> Result<(Arc<Plan>, usize)> {
        let stored: record::Definition = decode(&self.blobs.read(digest).await?)?;
        let workflow = Workflow::from_stored(&stored.workflow).map_err(damaged)?;
        Ok(weighed(Arc::new(Plan::new(Project::from_stored(&stored.project), workflow, stored.files))))
    }

    fn load_group<'a>(&'a self, above: &'a [u8], index: u32) -> BoxFuture<'a, Result<(Arc<Plan>, usize)>> {
        Box::pin(async move {
            let above = self.get(above).await?;
            let group =
                above.workflow.group(index).ok_or_else(|| damaged("a group that its workflow lacks"))?;
            Ok(weighed(Arc::new(above.part(group))))
        })
    }

    pub fn insert(&self, definition: Digest, plan: Arc<Plan>) {
        self.cache.insert(definition, weighed(plan));
    }

    pub async fn latest(&self, workflow: &str) -> Result<(record::Version, Arc<Plan>)> {
        self.of_version(workflow, self.blobs.db.get(&keys::workflow(workflow)).await?).await
    }

    /// The version that is `stored` under a workflow's key, and its plan.
    pub async fn of_version(
        &self,
        workflow: &str,
        stored: Option<Vec<u8>>,
    ) -> Result<(record::Version, Arc<Plan>)> {
        let version: record::Version = decode_optional(stored)?.ok_or_else(|| no_workflow(workflow))?;
        let plan = self.get(&version.definition).await?;
        Ok((version, plan))
    }

    /// The same for a task of `project`, to which another's workflow does not exist unless it is shared for this use.
    pub async fn of_version_for(
        &self,
        (project, wanted): (&Project, Use),
        workflow: &str,
        stored: Option<Vec<u8>>,
    ) -> Result<(record::Version, Arc<Plan>)> {
        let (owner, name) = Project::split(workflow);
        let uses = if wanted == Use::Dependent { "dependents" } else { "child runs" };
        match self.of_version(workflow, stored).await {
            found if owner == *project => found,
            Ok((version, plan)) if plan.workflow.shared_with.allows(project, wanted) => Ok((version, plan)),
            Err(error @ Error::Store(_)) => Err(error),
            _ => Err(Error::NotFound(format!(
                "project {project:?} finds no workflow \"{owner}/{name}\" whose `shared_with` allows its {uses}"
            ))),
        }
    }

    pub async fn of_run(&self, id: RunId) -> Result<(record::Run, Arc<Plan>)> {
        let run: record::Run = self.blobs.db.read(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
        let plan = self.get(&run.definition).await?;
        Ok((run, plan))
    }

    /// Every blob that a version names.
    pub async fn blobs_of(&self, version: &record::Version) -> Result<BTreeSet<Digest>> {
        storage::versions::blobs_named(version, &self.get(&version.definition).await?.files)
    }
}
