//! Turning a claim into what a worker runs.
//!
//! This happens after the claim's commit, when all that it reads is final. It reads what that commit has
//! prefetched, and takes transactions of its own only for the rest: a join may have more needs than one can read.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use porpoise_schema::workflow::{Body, Rendered, Script, Work};
use porpoise_schema::{AttemptId, Digest, SessionId, expr::Expressions, keys, record, units::format_size};
use porpoise_store::{Excerpt, Transaction};
use prost::Message;

use super::cluster_jobs;
use crate::encryption::{self, Masker};
use crate::error::{Error, Result, damaged};
use crate::inputs::lineage::{self, Above};
use crate::inputs::{Ancestors, Inputs, Reader, SMALL_BYTES, TaskInputs, given_ancestors};
use crate::plan::{Plan, slice};
use crate::scheduler::{Claim, Prefetched};
use crate::storage::tasks::{Detail, keep_within, read_tasks};
use crate::storage::{self, Db, decode_optional};
use crate::{blobs::Blobs, plans::Plans, rules};

/// The size of the params and upstream outputs that one task is given.
pub const MAX_INPUT_BYTES: u64 = 32 << 20;

const TASKS_PER_READ: usize = 2048;
const OUTPUT_BYTES_PER_READ: u64 = 4 << 20;

const INPUT_VARIABLE: &str = "PORPOISE_INPUT";
/// A larger file is taken for data. A workflow with more to search is taken to mention the variable.
const SEARCHED_FILE_BYTES: u64 = 1 << 20;
const SEARCHED_BYTES: u64 = 16 << 20;

pub struct Launch {
    pub rendered: Rendered,
    /// What the file named by `PORPOISE_INPUT` holds.
    pub input: Vec<u8>,
    /// The workflow's files, the artifacts of the task's `inputs`, and those that a function's arguments refer to.
    pub files: Vec<record::File>,
    /// The cluster jobs that earlier attempts may have left running.
    pub earlier_jobs: Vec<String>,
    /// The one of those that it may follow in place of a new one.
    pub resumable_job: Option<String>,
}

pub struct Launcher {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) plans: Plans,
    pub(crate) inputs: Arc<Inputs>,
}

impl Launcher {
    /// The claim behind an attempt that a session holds, to send it again.
    pub async fn claim_of(&self, session: SessionId, attempt: AttemptId) -> Result<Claim> {
        let (run, plan) = self.plans.of_run(attempt.run).await?;
        Ok(Claim { session, attempt, plan, run: Arc::new(run) })
    }

    /// Expands a claimed task that has a process, unless its run has been halted since the claim. Any
    /// error but the store's will not pass.
    pub async fn launch(&self, claim: &Claim, script: &Script) -> Result<Option<Launch>> {
        self.launch_from(None, claim, script).await
    }

    /// The same, with what the commit that made the claim has prefetched.
    pub async fn launch_from(
        &self,
        prefetched: Option<&Prefetched>,
        claim: &Claim,
        script: &Script,
    ) -> Result<Option<Launch>> {
        let (AttemptId { run: id, task: index, number }, plan) = (claim.attempt, &*claim.plan);
        let (task, upstream) = (plan.task(index), given_ancestors(plan, index));
        let excerpt = prefetched.and_then(Prefetched::if_fresh);
        let may_be_partial =
            plan.item(index).is_some() && !upstream.is_empty() || !task.outer_reads().is_empty();
        let reads_all = !may_be_partial || self.reads_input(claim, &task.body).await?;
        let is_whole = reads_all || plan.item(index).is_none();
        let mut above = Vec::new();
        if claim.run.is_group() {
            let read = |tx| async move {
                lineage::read(&self.plans, &tx, &(), &claim.run, task.outer_reads()).await
            };
            above = Box::pin(self.db.transact(read)).await?;
        }
        let above = &above[..];
        let own = self.db.read_through(excerpt, |tx| async move {
            // The commit that has just prefetched would not have claimed for a halted run.
            let run = excerpt.is_none().then(|| keys::run(id));
            let job_ids = (task.body.is_cluster_job() && number > 1).then(|| keys::job_ids(id, index));
            let reader = Reader { above, ..self.reader(&tx, claim) };
            tokio::try_join!(
                read_if(&tx, run),
                read_if(&tx, job_ids),
                reader.own(index),
                encryption::secrets::reveal(&self.inputs.keyring, &tx, &plan.project, &script.secrets),
            )
        });
        let (own, whole) =
            tokio::join!(own, self.whole_ancestors(excerpt, claim, if is_whole { &upstream } else { &[] }));
        let (run, job_ids, mut inputs, named) = own?;
        inputs.named = named;
        if run.is_some_and(|run| rules::run::stops(&run, task).is_some()) {
            return Ok(None);
        }
        let (mut earlier_jobs, mut resumable_job) = Default::default();
        if let Some::<record::JobIds>(jobs) = job_ids {
            earlier_jobs = jobs.may_be_running();
            resumable_job = Box::pin(cluster_jobs::resumable(&self.db, claim.attempt, &jobs)).await?;
        }
        let mut ancestors = whole?;
        if !is_whole || !task.outer_reads().is_empty() {
            let (rest, small) =
                (if is_whole { &[] } else { &upstream[..] }, if reads_all { u64::MAX } else { SMALL_BYTES });
            ancestors =
                self.needed_ancestors(excerpt, (claim, above), (&ancestors, rest), small, &inputs).await?;
        }
        let rendered = render(&task.body, plan, &inputs, &ancestors).map_err(Error::Invalid)?;
        let files = self.files(claim, above, &rendered.work).await?;
        Ok(Some(Launch { rendered, input: inputs.to_input(&ancestors), files, earlier_jobs, resumable_job }))
    }

    /// How long an attempt may take. That of a task with `poll` has what is left of the task's timeout.
    pub async fn timeout(&self, claim: &Claim) -> Result<Option<Duration>> {
        let AttemptId { run, task: number, .. } = claim.attempt;
        let task = claim.plan.task(number);
        if task.poll.is_none() || task.timeout.is_none() {
            return Ok(task.timeout);
        }
        let record: Option<record::Task> = Box::pin(self.db.read(&keys::task(run, number))).await?;
        Ok(record.and_then(|it| it.polling).map(|it| Duration::from_millis(it.timeout_ms)).or(task.timeout))
    }

    async fn files(&self, claim: &Claim, above: &[Above], work: &Work) -> Result<Vec<record::File>> {
        let Claim { session, attempt, run, plan } = claim;
        let inputs = lineage::inputs((attempt.run, plan), above, plan.task(attempt.task));
        let mut files = storage::artifacts::initial_files(&self.db, plan, &inputs).await?;
        let Work::Function(call) = work else { return Ok(files) };
        let mut blobs = rules::values::references(&call.args)?;
        // A run that was retried on a newer version holds its definition as it does its artifacts.
        let definitions = || above.iter().map(|it| &it.run).chain([run]).map(|run| run.definition_blob());
        blobs.retain(|blob| definitions().all(|definition| definition != blob.0));
        if !blobs.is_empty() {
            let runs = Vec::from_iter(above.iter().map(|it| it.id).chain([attempt.run]));
            let values = Box::pin(storage::values::give(&self.db, *session, *attempt, &runs, &blobs)).await?;
            files.retain(|file| values.binary_search_by(|value| value.path.cmp(&file.path)).is_err());
            files.extend(values);
        }
        Ok(files)
    }

    async fn whole_ancestors(
        &self,
        excerpt: Option<&Arc<Excerpt>>,
        claim: &Claim,
        tasks: &[u32],
    ) -> Result<Ancestors> {
        let mut all = Ancestors::default();
        while all.whole.len() < tasks.len() {
            let page = slice(tasks, all.whole.len() as u32, TASKS_PER_READ);
            let read = self.db.read_through(excerpt, |tx| async move {
                let mut records = read_tasks(&tx, claim.attempt.run, page).await?;
                keep_within(&mut records, OUTPUT_BYTES_PER_READ, Detail::Results);
                self.reader(&tx, claim).whole(&records).await
            });
            let read = read.await?.ok_or_else(too_large)?;
            all.bytes += read.whole.iter().map(|task| task.name.len() as u64).sum::<u64>();
            all.extend(read);
            if all.bytes > MAX_INPUT_BYTES {
                return Err(too_large());
            }
        }
        Ok(all)
    }

    /// Those that have been read `whole`, and what its expressions look at of `tasks` and of those outside its group.
    async fn needed_ancestors(
        &self,
        excerpt: Option<&Arc<Excerpt>>,
        (claim, above): (&Claim, &[Above]),
        (whole, tasks): (&Ancestors, &[u32]),
        small_bytes: u64,
        inputs: &TaskInputs,
    ) -> Result<Ancestors> {
        let read = self.db.read_through(excerpt, |tx| async move {
            let records = read_tasks(&tx, claim.attempt.run, tasks).await?;
            let expressions = || Expressions::of(&claim.plan.task(claim.attempt.task).body);
            let reader = Reader { above, ..self.reader(&tx, claim) };
            reader.as_needed((whole.clone(), &records), small_bytes, expressions, inputs).await
        });
        read.await?.ok_or_else(too_large)
    }

    fn reader<'a>(&'a self, tx: &'a Transaction, claim: &'a Claim) -> Reader<'a> {
        let (id, run, plan) = (claim.attempt.run, &*claim.run, &*claim.plan);
        Reader { inputs: &self.inputs, tx, id, run, plan, above: &[], limit: MAX_INPUT_BYTES }
    }

    /// Whether its own text, or a file that it may run, mentions the file of inputs, or it runs what cannot be searched.
    async fn reads_input(&self, claim: &Claim, body: &Body) -> Result<bool> {
        if !body.runs_user_code() {
            return Ok(false);
        }
        if source(body).contains(INPUT_VARIABLE) || body.script().is_some_and(|it| it.runs_other_files()) {
            return Ok(true);
        }
        let search = async {
            let files = claim.plan.files.iter().filter(|file| file.size <= SEARCHED_FILE_BYTES);
            let files = Vec::from_iter(files);
            if files.iter().map(|file| file.size).sum::<u64>() > SEARCHED_BYTES {
                return Ok(true);
            }
            for file in files {
                let bytes = self.blobs.read(Digest::try_from(&file.digest[..]).map_err(damaged)?).await?;
                if String::from_utf8_lossy(&bytes).contains(INPUT_VARIABLE) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        Box::pin(self.inputs.cache.searches.get_or_insert_async(&claim.run.definition, search)).await
    }
}

async fn read_if<T: Message + Default + 'static>(
    tx: &Transaction,
    key: Option<keys::Key>,
) -> Result<Option<T>> {
    decode_optional(tx.snapshot_get_many(key.as_slice()).await?.pop().flatten())
}

fn source(body: &Body) -> String {
    serde_json::to_string(body).expect("a task is stored as JSON")
}

fn too_large() -> Error {
    let limit = format_size(MAX_INPUT_BYTES);
    Error::Invalid(format!("the outputs of the tasks that it needs are over the limit of {limit}"))
}

/// The task masks the secrets in all that it is given, and what its expressions make of them.
fn render(body: &Body, plan: &Plan, inputs: &TaskInputs, ancestors: &Ancestors) -> Result<Rendered, String> {
    let (scope, inherited) = (inputs.scope(plan, ancestors), &inputs.inherited | &ancestors.secrets);
    let mut masker = Masker::new(&inherited);
    let mut rendered = body.render(&scope).map_err(|error| {
        masker.text(&Masker::new(inputs.named.values()).quotations(&error.to_string(), &source(body)))
    })?;
    if !masker.is_empty() {
        Expressions::of(body).values(&scope).iter().for_each(|value| drop(masker.value(value)));
        let all = BTreeSet::from_iter(rendered.masked.into_iter().chain(inherited).chain(masker.found));
        rendered.masked = all.into_iter().collect();
    }
    Ok(rendered)
}
