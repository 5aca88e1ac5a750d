//! Applying, reading and deleting workflows.

mod warnings;

use std::sync::Arc;

use porpoise_schema::{Digest, api, keys, record, workflow::Workflow};
use porpoise_store::{Direction, key_after};
use prost::Message;

use crate::{
    Engine, Error, Now, Plan,
    error::{damaged, decode, decode_optional},
    keeping::versions,
    now::timestamp,
    schedules,
    view::page_of,
};

pub struct Applied {
    pub workflow: api::Workflow,
    /// False if the latest version was already the same.
    pub created: bool,
}

pub(crate) fn no_workflow(name: &str) -> Error {
    Error::NotFound(format!("there is no workflow {name:?}"))
}

impl Engine {
    /// Makes `workflow`, which was parsed from `source`, the latest version. Runs keep their own.
    pub async fn apply(
        &self,
        workflow: Workflow,
        source: &[u8],
        files: Vec<record::File>,
        by: &str,
        now: Now,
    ) -> Result<Applied, Error> {
        self.check_uploaded(&files).await?;
        self.want_upstreams(&workflow, now).await?;
        let stored =
            record::Definition { workflow: workflow.to_stored(), files: files.clone() }.encode_to_vec();
        let definition = self.put_blob(&stored, now).await?;
        let wanted = &record::Version {
            name: workflow.name.clone(),
            number: 0,
            source: self.put_blob(source, now).await?.0.to_vec(),
            definition: definition.0.to_vec(),
            description: workflow.description.clone(),
            task_count: workflow.tasks.len() as u32,
            created_at: now.wall,
            created_by: by.to_owned(),
        };
        let plan = Arc::new(Plan::new(workflow, files));
        self.plans.insert(definition, plan.clone());

        let (files, schedule) = (&plan.files, plan.workflow.schedule.as_ref());
        let version = self
            .store
            .transact(|tx| async move {
                let latest: Option<record::Version> =
                    decode_optional(tx.get(&keys::workflow(&wanted.name)).await?)?;
                match latest {
                    Some(same) if same.source == wanted.source && same.definition == wanted.definition => {
                        return Ok::<_, Error>(same);
                    }
                    Some(replaced) => versions::loosen(&tx, &replaced.name, replaced.number),
                    None => {}
                }
                let number = versions::next_number(&tx, &wanted.name).await?;
                let version = record::Version { number, ..wanted.clone() };
                versions::adopt_blobs(&tx, &version, files).await?;
                schedules::apply(&tx, &version.name, schedule, now).await?;
                tx.set(keys::version(&version.name, version.number), version.encode_to_vec());
                tx.set(keys::workflow(&version.name), version.encode_to_vec());
                Ok(version)
            })
            .await?;
        // It is stored, so trouble now must not say otherwise.
        let (created, warnings) =
            (version.created_at == now.wall, self.warnings(&plan.workflow).await.unwrap_or_default());
        Ok(Applied { created, workflow: api::Workflow { warnings, ..describe(version, Some(&plan))? } })
    }

    /// The version that is `stored` under a workflow's key, and its plan.
    pub(crate) async fn latest(
        &self,
        workflow: &str,
        stored: Option<Vec<u8>>,
    ) -> Result<(record::Version, Arc<Plan>), Error> {
        let version: record::Version = decode_optional(stored)?.ok_or_else(|| no_workflow(workflow))?;
        let plan = self.plan(&version.definition).await?;
        Ok((version, plan))
    }

    async fn check_uploaded(&self, files: &[record::File]) -> Result<(), Error> {
        let digests: Vec<Digest> = files.iter().map(digest_of).collect::<Result<_, _>>()?;
        let keys = &digests.iter().copied().map(keys::blob).collect::<Vec<_>>();
        let blobs = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?;
        for ((file, digest), blob) in files.iter().zip(digests).zip(blobs) {
            if decode_optional::<record::Blob>(blob)?.map(|blob| blob.size) != Some(file.size) {
                let record::File { path, size, .. } = file;
                return Err(Error::Invalid(format!(
                    "file {path:?}: no blob {digest} of {size} bytes has been uploaded"
                )));
            }
        }
        Ok(())
    }

    /// A version of a workflow, the latest by default, with its source.
    pub async fn workflow(&self, name: &str, number: Option<u32>) -> Result<api::Workflow, Error> {
        let key = number.map_or_else(|| keys::workflow(name), |number| keys::version(name, number));
        let version: record::Version =
            decode_optional(self.peek(&key).await?)?.ok_or_else(|| match number {
                Some(number) => Error::NotFound(format!("there is no version {number} of workflow {name:?}")),
                None => no_workflow(name),
            })?;
        let source = self.read_blob(version.source.as_slice().try_into().map_err(damaged)?).await?;
        let plan = self.plan(&version.definition).await?;
        let source = Some(String::from_utf8_lossy(&source).into_owned());
        Ok(api::Workflow { source, ..describe(version, Some(&plan))? })
    }

    /// In the order of their names.
    pub async fn workflows(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Workflow>, Error> {
        let all = keys::workflows();
        let range = &(after.map_or(all.start, |name| key_after(&keys::workflow(name)))..all.end);
        let read = |tx: porpoise_store::Transaction| async move {
            tx.snapshot_range(range.clone(), limit + 1, Direction::Forward).await
        };
        let pairs = self.store.transact(read).await?;
        let items =
            pairs.iter().map(|(_, value)| describe(decode(value)?, None)).collect::<Result<_, _>>()?;
        Ok(page_of(items, limit, |last: &api::Workflow| last.name.clone()))
    }

    /// Stops new runs. Its runs, those under way included, and their versions stay.
    pub async fn delete_workflow(&self, name: &str) -> Result<(), Error> {
        let key = &keys::workflow(name);
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.peek(key).await?.ok_or_else(|| no_workflow(name))?;
        self.store
            .transact(|tx| async move {
                // The read also keeps a try that lands late from deleting a version applied since.
                if let Ok(Some(latest)) = decode_optional::<record::Version>(tx.get(key).await?) {
                    versions::loosen(&tx, name, latest.number);
                }
                tx.clear(key.clone());
                tx.clear_range(keys::deliveries(name));
                schedules::delete(&tx, name).await
            })
            .await
    }
}

fn digest_of(file: &record::File) -> Result<Digest, Error> {
    file.digest.as_slice().try_into().map_err(damaged)
}

pub(crate) fn describe_file(file: &record::File) -> Result<api::File, Error> {
    let sha256 = digest_of(file)?.to_string();
    Ok(api::File { path: file.path.clone(), sha256, size: file.size, executable: file.executable })
}

pub(crate) fn describe(version: record::Version, plan: Option<&Plan>) -> Result<api::Workflow, Error> {
    Ok(api::Workflow {
        name: version.name,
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
