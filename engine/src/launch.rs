//! Turning a claim into what a worker runs.
//!
//! This happens after the claim's commit, in transactions of its own: all that it reads is final by
//! then, and a join may have more needs than one transaction can read.

use std::sync::Arc;

use porpoise_schema::{
    AttemptId, RunId, SessionId,
    expr::{Scope, TaskFacts},
    keys, record,
    units::format_size,
    workflow::{Body, Rendered, Script},
};

use crate::{
    Claim, Engine, Error, Plan,
    error::decode,
    facts::{Detail, Facts, keep_within, parse_object, read_facts, read_item, read_tasks},
    rules,
};

/// The size of the params and upstream outputs that one task is given.
pub const MAX_INPUT_BYTES: u64 = 32 << 20;

const TASKS_PER_READ: usize = 2048;
const OUTPUT_BYTES_PER_READ: u64 = 4 << 20;

pub struct Launch {
    pub rendered: Rendered,
    /// What the file named by `PORPOISE_INPUT` holds.
    pub input: Vec<u8>,
    /// The workflow's files and the artifacts of the task's `inputs`.
    pub files: Vec<record::File>,
    /// The cluster jobs that earlier attempts may have left running.
    pub earlier_jobs: Vec<String>,
}

impl Engine {
    /// The claim behind an attempt that a session holds, to send it again.
    pub async fn claim_of(&self, session: SessionId, attempt: AttemptId) -> Result<Claim, Error> {
        let (run, plan) = self.run_and_plan(attempt.run).await?;
        Ok(Claim { session, attempt, plan, run: Arc::new(run) })
    }

    /// Expands a claimed task that has a process, unless its run has been halted since the claim. Any
    /// error but the store's will not pass.
    pub async fn launch(&self, claim: &Claim, script: &Script) -> Result<Option<Launch>, Error> {
        let (AttemptId { run: id, task: index, number }, plan) = (claim.attempt, &*claim.plan);
        let task = plan.task(index);
        // Giving each item all that its task needs would make their cost grow with their number.
        let gets_needs = plan.item(index).is_none() && matches!(task.body, Body::Shell(_) | Body::Python(_));
        let mut upstream = [if gets_needs { &task.needs[..] } else { &[] }, task.body.reads()].concat();
        upstream.sort_unstable();
        upstream.dedup();
        let own = self.store.transact(|tx| async move {
            let mut keys = vec![keys::run(id), keys::params(id)];
            keys.extend((task.body.is_cluster_job() && number > 1).then(|| keys::job_ids(id, index)));
            tokio::try_join!(
                async { Ok(tx.snapshot_get_many(&keys).await?) },
                read_item(&tx, id, plan, index),
                self.reveal(&tx, &script.secrets),
            )
        });
        let (own, tasks) = tokio::join!(own, self.upstream_facts(id, plan, &upstream));
        let (stored, item, secrets) = own?;
        let mut stored = stored.into_iter();
        let mut next = || stored.next().flatten().unwrap_or_default();
        if rules::stops(&decode(&next())?, task).is_some() {
            return Ok(None);
        }
        let (params, earlier_jobs) = (parse_object(&next())?, decode::<record::JobIds>(&next())?.ids);
        let facts = Facts { params, run: self.run_facts(id, &claim.run), tasks: tasks?, item };
        let rendered = task.body.render(&Scope { secrets: &secrets, ..facts.scope(plan) });
        let rendered = rendered.map_err(|error| Error::Invalid(error.to_string()))?;
        let files = self.files_for(id, plan, &script.inputs).await?;
        Ok(Some(Launch { rendered, input: facts.into_input(), files, earlier_jobs }))
    }

    async fn upstream_facts(&self, id: RunId, plan: &Plan, tasks: &[u32]) -> Result<Vec<TaskFacts>, Error> {
        let mut facts = Vec::with_capacity(tasks.len());
        let mut bytes = 0;
        while facts.len() < tasks.len() {
            let page = crate::graph::page(tasks, facts.len() as u32, TASKS_PER_READ);
            let (read, size) = self
                .store
                .transact(|tx| async move {
                    let mut records = read_tasks(&tx, id, page).await?;
                    let size = keep_within(&mut records, OUTPUT_BYTES_PER_READ, Detail::Results);
                    if size > MAX_INPUT_BYTES {
                        return Ok((Vec::new(), size));
                    }
                    Ok::<_, Error>((read_facts(&tx, id, plan, &records, Detail::Results).await?, size))
                })
                .await?;
            bytes += size + read.iter().map(|task| task.name.len() as u64).sum::<u64>();
            if bytes > MAX_INPUT_BYTES {
                let limit = format_size(MAX_INPUT_BYTES);
                return Err(Error::Invalid(format!(
                    "the outputs of the tasks that it needs are over the limit of {limit}"
                )));
            }
            facts.extend(read);
        }
        Ok(facts)
    }
}
