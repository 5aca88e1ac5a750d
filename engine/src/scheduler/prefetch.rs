//! Reading, in the commit that claims tasks, what their assignments are made of.
//!
//! This only saves transactions: a launch reads from the store whatever it does not find here. So nothing is parsed
//! or decrypted here, no run can be at fault, and what is large is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::{mem, ops::Range, sync::Arc, time::Duration};

use porpoise_schema::keys::{self, Key, Sealed};
use porpoise_schema::{AttemptId, Project, RunId, record};
use porpoise_store::{Excerpt, KeyRange, Transaction};
use prost::Message;
use tokio::time::Instant;

use super::{claims::Claim, transaction::SchedulerTx};
use crate::inputs::{SMALL_BYTES, given_ancestors};
use crate::storage::tasks::{Detail, output_keys};
use crate::{error::Result, storage};

/// What is kept for all the claims of a commit.
const MAX_BYTES: usize = 1 << 20;
/// The size of one ancestor's outputs and results, and the number of one task's ancestors.
const MAX_OUTPUT_BYTES: u64 = 128 << 10;
const MAX_ANCESTORS: usize = 32;
/// Params, secrets and pages of items have no known size, so one round trip asks for only this many of each.
const READ_AT_ONCE: usize = 128;
/// For this long after its commit, a launch takes it that none of its runs has been halted.
const FRESH_FOR: Duration = Duration::from_millis(250);

/// What a commit has read for [`Launcher::launch_from`](crate::Launcher::launch_from). Secrets in it are encrypted.
pub struct Prefetched {
    excerpt: Arc<Excerpt>,
    read_at: Instant,
}

impl Prefetched {
    pub(crate) fn if_fresh(&self) -> Option<&Arc<Excerpt>> {
        (self.read_at.elapsed() <= FRESH_FOR).then_some(&self.excerpt)
    }
}

/// `None` if no claim has a process. It takes no round trip for what this commit has read or written, one for
/// the rest, and a second for the outputs of tasks whose records came with the first.
pub(super) async fn read(stx: &SchedulerTx<'_>, claims: &[Claim]) -> Result<Option<Prefetched>> {
    let claims =
        Vec::from_iter(claims.iter().filter(|it| it.plan.task(it.attempt.task).body.script().is_some()));
    if claims.is_empty() {
        return Ok(None);
    }
    let (mut excerpt, mut runs, mut ancestors) = (Excerpt::new(MAX_BYTES), BTreeSet::new(), BTreeSet::new());
    let mut with_given = BTreeSet::new();
    for claims in claims.chunks(READ_AT_ONCE) {
        if excerpt.room() < MAX_BYTES / 16 || stx.budget.is_too_old() {
            break;
        }
        let (mut wanted, mut unread) = (Wanted::new(excerpt.room()), Vec::new());
        for &claim in claims {
            let (AttemptId { run, task, .. }, plan) = (claim.attempt, &*claim.plan);
            if plan.workflow.has_params() && runs.insert(run) {
                wanted.keys.push(keys::params(run));
            }
            if claim.run.has_given && with_given.insert(run) {
                wanted.ranges.push((storage::given::chunks(run), usize::MAX));
            }
            wanted.add_secrets_and_item(claim);
            let given = given_ancestors(plan, task);
            for &ancestor in given.iter().filter(|_| given.len() <= MAX_ANCESTORS) {
                if !ancestors.insert((run, ancestor, max_output_bytes(claim))) {
                    continue;
                }
                match stx.records.peek(run, ancestor) {
                    Some(record) => {
                        excerpt.insert(keys::task(run, ancestor), Some(record.encode_to_vec()));
                        wanted.add_outputs(claim, ancestor, record);
                    }
                    None => {
                        wanted.keys.push(keys::task(run, ancestor));
                        unread.push((claim, ancestor));
                    }
                }
            }
        }
        wanted.copy(stx.tx, &mut excerpt).await?;
        for (claim, ancestor) in unread {
            if let Some(Ok(record)) =
                excerpt.get(&keys::task(claim.attempt.run, ancestor)).map(Message::decode)
            {
                wanted.add_outputs(claim, ancestor, &record);
            }
        }
        wanted.copy(stx.tx, &mut excerpt).await?;
    }
    Ok(Some(Prefetched { excerpt: excerpt.into(), read_at: Instant::now() }))
}

/// An item finds larger outputs in a cache.
fn max_output_bytes(claim: &Claim) -> u64 {
    if claim.plan.item(claim.attempt.task).is_some() { SMALL_BYTES } else { MAX_OUTPUT_BYTES }
}

/// The reads of the next round trip.
#[derive(Default)]
struct Wanted<'a> {
    keys: Vec<Key>,
    ranges: Vec<(KeyRange, usize)>,
    secrets: BTreeSet<(&'a Project, &'a str)>,
    /// The indexes of the items that are claimed of each task.
    items: BTreeMap<(RunId, u32), BTreeSet<u32>>,
    /// The size of the outputs that may still be asked for.
    room: u64,
}

impl<'a> Wanted<'a> {
    fn new(room: usize) -> Self {
        Self { room: room as u64, ..Self::default() }
    }

    fn add_secrets_and_item(&mut self, claim: &'a Claim) {
        let AttemptId { run, task, .. } = claim.attempt;
        if let Some(script) =
            claim.plan.task(task).body.script().filter(|_| self.secrets.len() < READ_AT_ONCE)
        {
            self.secrets.extend(script.secrets.iter().map(|name| (&claim.plan.project, name.as_str())));
        }
        if let Some((owner, index)) = claim.plan.item(task) {
            self.items.entry((run, owner)).or_default().insert(index);
        }
    }

    fn add_outputs(&mut self, claim: &Claim, task: u32, record: &record::Task) {
        let (run, bytes) = (claim.attempt.run, Detail::Results.bytes(record));
        if bytes > self.room.min(max_output_bytes(claim)) {
            return;
        }
        self.room -= bytes;
        self.keys.extend(output_keys(run, task, record));
        let sealed =
            |tasks: Range<u32>| Sealed::outputs(run, tasks.start).until(Sealed::outputs(run, tasks.end));
        if record.sealed_bytes > 0 {
            self.ranges.push((sealed(task..task + 1), usize::MAX));
        }
        if let Some(items) = &record.items {
            let items = claim.plan.item_id(task, 0)..claim.plan.item_id(task, items.count);
            self.ranges
                .extend([keys::outputs_of(run, items.clone()), sealed(items)].map(|it| (it, usize::MAX)));
        }
    }

    async fn copy(&mut self, tx: &Transaction, excerpt: &mut Excerpt) -> Result<()> {
        let secrets = mem::take(&mut self.secrets).into_iter();
        self.keys.extend(secrets.map(|(project, name)| keys::secret(&project.qualify(name))));
        for ((run, owner), indexes) in mem::take(&mut self.items) {
            let (Some(&first), Some(&last)) = (indexes.first(), indexes.last()) else { continue };
            // A page is stored under its last item, so that of the last claim may come after it.
            let page = |index| keys::items(run, owner, index);
            self.ranges.extend([(page(first)..page(last), indexes.len()), (page(last)..page(u32::MAX), 1)]);
        }
        Ok(excerpt.copy(tx, mem::take(&mut self.keys), mem::take(&mut self.ranges)).await?)
    }
}
