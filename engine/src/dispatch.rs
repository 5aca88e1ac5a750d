//! The transaction on the task path: it starts runs, records results, queues what follows them and
//! claims for free slots, all in one commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::FutureExt;
use porpoise_schema::{
    AttemptId, RunId, SessionId,
    keys::{self, Queue},
    record::{self, CHUNK_BYTES, End, Idempotency, Lease, Outcome},
};
use prost::Message;

use crate::{
    Engine, Error, LogPiece, Now, Plan, Sightings, Start, Started, artifacts,
    error::decode_optional,
    keeping::{idempotency, versions},
    logs::write_piece,
    step::Step,
};

/// What the two keys of an artifact cost a transaction, besides its path.
const ARTIFACT_BYTES: usize = 800;

/// What a gateway has gathered since its last commit.
#[derive(Default)]
pub struct Batch {
    pub starts: Vec<Start>,
    pub reports: Vec<Report>,
    pub offers: Vec<Offer>,
    /// From the last batch's outcome.
    pub sightings: Sightings,
}

/// The end of an attempt, as its worker tells it.
#[derive(Clone, Debug)]
pub struct Report {
    pub session: SessionId,
    pub attempt: AttemptId,
    pub outcome: Outcome,
    pub reason: String,
    pub exit_code: Option<i32>,
    /// A JSON object, or empty.
    pub outputs: Vec<u8>,
    /// What later tasks get, if masking has changed `outputs`.
    pub unmasked: Option<Box<record::Unmasked>>,
    /// Each has been uploaded.
    pub artifacts: Vec<record::File>,
    pub log_offset: u64,
    pub log_tail: Vec<u8>,
    pub work: Option<record::Work>,
}

/// A session's credit.
#[derive(Clone, Debug)]
pub struct Offer {
    pub session: SessionId,
    /// Nothing is claimed unless this is still the session's epoch.
    pub epoch: u64,
    pub worker: Arc<record::Worker>,
    pub capacity: u32,
    /// What the gateway believes that the session holds. Too low a figure is corrected from the store.
    pub held: u32,
}

/// An attempt that now belongs to a session.
#[derive(Clone, Debug)]
pub struct Claim {
    pub session: SessionId,
    pub attempt: AttemptId,
    pub run: Arc<record::Run>,
    pub plan: Arc<Plan>,
}

#[derive(Default)]
pub struct Dispatched {
    /// One for each start, in order.
    pub starts: Vec<Result<Started, Error>>,
    pub claims: Vec<Claim>,
    /// The leases that were read, as they now stand.
    pub leases: BTreeMap<SessionId, Option<Lease>>,
    /// Tasks in other gateways' shards. With free slots, it is worth looking again after
    /// [`STEAL_AFTER`](crate::STEAL_AFTER).
    pub sightings: Sightings,
    /// Slots are left that another batch may fill.
    pub more: bool,
    /// Sessions that an earlier try claimed for. If that try did commit, [`Engine::holdings`] shows
    /// attempts that are not among `claims`.
    pub in_doubt: BTreeSet<SessionId>,
}

impl Report {
    /// A report with nothing but an outcome.
    pub fn bare(session: SessionId, attempt: AttemptId, outcome: Outcome, reason: String) -> Self {
        let (outputs, artifacts, log_tail) = Default::default();
        Self {
            session,
            attempt,
            outcome,
            reason,
            exit_code: None,
            outputs,
            unmasked: None,
            artifacts,
            log_offset: 0,
            log_tail,
            work: None,
        }
    }

    /// About how much it adds to a transaction.
    pub fn size(&self) -> usize {
        let artifacts: usize = self.artifacts.iter().map(|file| file.path.len() + ARTIFACT_BYTES).sum();
        let unmasked = self.unmasked.as_ref().map_or(0, |it| it.encoded_len());
        self.outputs.len() + unmasked + self.log_tail.len() + 2 * self.reason.len() + artifacts
    }
}

impl Offer {
    pub fn free(&self) -> u32 {
        self.capacity.saturating_sub(self.held)
    }

    pub(crate) fn serves(&self, queue: &Queue) -> bool {
        self.worker.serves(&queue.group, &queue.task_type)
    }
}

impl Engine {
    /// Applies a batch. After `Ok`, each report is either recorded or stale, and can be acknowledged.
    /// Repeating a batch has no second effect, except that it claims for slots that are still free.
    pub async fn dispatch(&self, batch: &Batch, now: Now) -> Result<Dispatched, Error> {
        let claimed = &Mutex::new(BTreeSet::new());
        self.step(now, &(batch, claimed), |step, &(batch, claimed)| {
            async move {
                let mut outcome = apply(step, batch, now).await?;
                let mut claimed = claimed.lock().unwrap_or_else(PoisonError::into_inner);
                outcome.in_doubt.clone_from(&claimed);
                claimed.extend(outcome.claims.iter().map(|claim| claim.session));
                Ok(outcome)
            }
            .boxed()
        })
        .await
    }
}

async fn apply(step: &mut Step<'_>, batch: &Batch, now: Now) -> Result<Dispatched, Error> {
    let tx = step.tx;
    let start_keys: Vec<_> = batch.starts.iter().map(Start::first_key).collect();
    let held_keys: Vec<_> =
        batch.reports.iter().map(|report| keys::held(report.session, report.attempt)).collect();
    let sessions = batch.reports.iter().map(|report| report.session).collect();
    let (gone, earlier, held, leases) = tokio::join!(
        versions::gone(tx, &batch.starts),
        tx.snapshot_get_many(&start_keys),
        tx.snapshot_get_many(&held_keys),
        step.fetch_ahead(sessions, &batch.starts)
    );
    leases?;

    let mut recorded = BTreeSet::new();
    for (report, held) in batch.reports.iter().zip(held?) {
        if held.is_some() && recorded.insert(report.attempt) {
            record_report(step, report, now);
        }
    }

    let mut outcome = Dispatched::default();
    let (mut keys_taken, gone) = (BTreeMap::new(), gone?);
    for ((start, key), stored) in batch.starts.iter().zip(start_keys).zip(earlier?) {
        tx.conflict_on(key.clone());
        let stored = stored.filter(|it| start.idempotency.is_none() || idempotency::is_live(it, now));
        let stored = stored.or_else(|| keys_taken.get(&key).cloned());
        outcome.starts.push(match (stored, &start.idempotency) {
            (None, _) if gone.contains(&start.version_key()) => Err(start.outdated()),
            (None, idempotency) => {
                if let Some((_, record)) = idempotency {
                    idempotency::write(tx, &key, record)?;
                    keys_taken.insert(key, record.encode_to_vec());
                }
                step.start(start);
                Ok(Started::New)
            }
            (Some(_), None) => Ok(Started::New),
            (stored, Some((_, mine))) => repeated(stored, mine, start.id),
        });
    }

    step.work().await?;
    step.claim(batch, &mut outcome).await?;
    Ok(outcome)
}

/// What a start gets when its idempotency key is taken: by another, or by its own earlier try.
fn repeated(stored: Option<Vec<u8>>, mine: &Idempotency, id: RunId) -> Result<Started, Error> {
    let first = crate::runs::first_run(&decode_optional(stored)?.unwrap_or_default(), &mine.request)?;
    Ok(if first == id { Started::New } else { Started::Repeat(first) })
}

/// The log and the outputs are written here, apart from the run's records, so that they are kept
/// even if the run has to be set aside.
fn record_report(step: &mut Step<'_>, report: &Report, now: Now) {
    let Report { session, attempt, .. } = *report;
    let (outcome, reason, sealed_bytes) = match store_unmasked(step, report) {
        Ok(bytes) => (report.outcome, report.reason.clone(), bytes),
        Err(error) => (Outcome::Unrunnable, format!("its outputs hold a secret, and {error}"), 0),
    };
    let outputs = if outcome == Outcome::Succeeded { &report.outputs[..] } else { &[] };
    for (chunk, index) in outputs.chunks(CHUNK_BYTES).zip(0..) {
        step.tx.set(keys::outputs(attempt.run, attempt.task, index), chunk.to_vec());
    }
    if outcome == Outcome::Succeeded {
        artifacts::write(step.tx, attempt, &report.artifacts);
    }
    write_piece(step.tx, &LogPiece { attempt, offset: report.log_offset, data: &report.log_tail });
    let end = End {
        outcome: outcome.into(),
        reason,
        exit_code: report.exit_code,
        at: now.wall,
        outputs_bytes: outputs.len() as u64,
        sealed_bytes,
    };
    step.works.extend(report.work.clone().map(|work| (attempt, work)));
    step.finish(session, attempt, end);
}

/// Gives the size of what it has stored.
fn store_unmasked(step: &Step<'_>, report: &Report) -> Result<u64, Error> {
    let Some(unmasked) = report.unmasked.as_ref().filter(|_| report.outcome == Outcome::Succeeded) else {
        return Ok(0);
    };
    let place = keys::Sealed::outputs(report.attempt.run, report.attempt.task);
    match step.engine.seal(&place, unmasked) {
        Ok(chunks) => chunks.into_iter().for_each(|(key, chunk)| step.tx.set(key, chunk)),
        // Without a key there are no secrets, so nothing was masked.
        Err(_) if unmasked.is_lost => return Ok(0),
        Err(error) => return Err(error),
    }
    Ok(unmasked.encoded_len() as u64)
}
