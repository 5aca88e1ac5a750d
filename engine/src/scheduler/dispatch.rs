//! The transaction on the task path: it starts runs, records results, queues what follows them and
//! claims for free slots, all in one commit.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use porpoise_schema::record::{self, CHUNK_BYTES, End, Idempotency, Lease, Outcome};
use porpoise_schema::{AttemptId, Project, RunId, SessionId, keys, resources::Usage};
use porpoise_store::Transaction;
use prost::Message;

use super::claims::{self, Claim};
use super::prefetch::{self, Prefetched};
use super::start::{Start, Started};
use super::{read_ahead::Guess, run_state, transaction::SchedulerTx, work};
use crate::error::{Error, Result};
use crate::rules::{offer::Offer, shards::RemoteHeads};
use crate::storage::{self, decode_optional, logs::LogPiece};
use crate::{encryption, time::Now};

/// What the three keys of an artifact cost a transaction, besides its path.
const ARTIFACT_BYTES: usize = 1200;

/// What a gateway has gathered since its last commit.
#[derive(Default)]
pub struct Batch {
    pub starts: Vec<Start>,
    pub reports: Vec<Report>,
    pub offers: Vec<Offer>,
    /// From the last batch's outcome.
    pub sightings: RemoteHeads,
}

/// The end of an attempt, as its worker reports it.
#[derive(Clone, Debug)]
pub struct Report {
    pub session: SessionId,
    pub attempt: AttemptId,
    pub outcome: Outcome,
    pub reason: String,
    pub exit_code: Option<i32>,
    pub usage: Option<Usage>,
    /// A JSON object, or empty.
    pub outputs: Vec<u8>,
    /// What later tasks get, if masking has changed `outputs`.
    pub unmasked: Option<Box<record::Unmasked>>,
    /// Each has been uploaded.
    pub artifacts: Vec<record::File>,
    pub log_offset: u64,
    pub log_tail: Vec<u8>,
    pub work: Option<record::Execution>,
}

#[derive(Default)]
pub struct Dispatched {
    /// One for each start, in order.
    pub starts: Vec<Result<Started>>,
    pub claims: Vec<Claim>,
    /// What the assignments of `claims` are made of, as far as it has been read.
    pub prefetched: Option<Prefetched>,
    /// The leases that were read, as they now stand.
    pub leases: BTreeMap<SessionId, Option<Lease>>,
    /// Tasks in other gateways' shards. With free slots, it is worth looking again after
    /// [`STEAL_AFTER`](crate::STEAL_AFTER).
    pub sightings: RemoteHeads,
    /// Slots are left that another batch may fill.
    pub more: bool,
    /// Sessions that an earlier try claimed for. If that try did commit, [`Sessions::held`](crate::Sessions::held) shows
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
            usage: None,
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

/// `claimed` has the sessions that earlier tries have claimed for.
pub(super) async fn apply(
    stx: &mut SchedulerTx<'_>,
    batch: &Batch,
    claimed: &Mutex<BTreeSet<SessionId>>,
) -> Result<Dispatched> {
    let (tx, now) = (stx.tx, stx.now);
    let start_keys: Vec<_> = batch.starts.iter().map(Start::first_key).collect();
    let held_keys: Vec<_> =
        batch.reports.iter().map(|report| keys::held(report.session, report.attempt)).collect();
    let is_remote = stx.scheduler.db.is_shared();
    if is_remote {
        Box::pin(guess(stx, batch, &start_keys, &held_keys).read(stx)).await?;
    }
    let sessions = batch.reports.iter().map(|report| report.session).collect();
    let workflows = batch.starts.iter().map(|start| start.run.workflow.as_str()).collect();
    let (versions, earlier, held, leases, subscriptions, owners, sharing) = tokio::join!(
        read_versions(tx, &batch.starts),
        tx.snapshot_get_many(&start_keys),
        tx.snapshot_get_many(&held_keys),
        stx.leases.fetch(sessions),
        stx.upstream_events.fetch(workflows),
        artifact_owners(tx, &batch.reports),
        stx.shares.is_on(),
    );
    let has_projects = subscriptions.and(leases).and(sharing)?;

    let (mut recorded, owners) = (BTreeSet::new(), owners?);
    for (report, held) in batch.reports.iter().zip(held?) {
        if let Some(held) = held.filter(|_| recorded.insert(report.attempt)) {
            let held = storage::sessions::decode_held(&held);
            record_report(stx, report, held, owners.get(&report.attempt.run), now);
        }
    }

    let mut outcome = Dispatched::default();
    let (mut keys_taken, versions) = (BTreeMap::new(), versions?);
    for ((start, key), stored) in batch.starts.iter().zip(start_keys).zip(earlier?) {
        tx.conflict_on(key.clone());
        let stored =
            stored.filter(|it| start.idempotency.is_none() || storage::idempotency::is_live(it, now));
        let stored = stored.or_else(|| keys_taken.get(&key).cloned());
        outcome.starts.push(match (stored, &start.idempotency) {
            (None, _) if !start.is_current(versions[&start.version_key()].as_deref()) => {
                Err(Error::Conflict(format!(
                    "workflow {:?} changed during the start: try again",
                    start.run.workflow
                )))
            }
            (None, idempotency) => {
                if let Some((_, record)) = idempotency {
                    storage::idempotency::write(tx, &key, record)?;
                    keys_taken.insert(key, record.encode_to_vec());
                }
                run_state::start(stx, start);
                Ok(Started::New)
            }
            (Some(_), None) => Ok(Started::New),
            (stored, Some((_, mine))) => repeated(stored, mine, start.id),
        });
    }

    work::run(stx).await?;
    outcome.sightings = batch.sightings.clone();
    (outcome.claims, outcome.more) = claims::claim(stx, batch.offers.clone(), &mut outcome.sightings).await?;
    outcome.prefetched = prefetch::read(stx, &outcome.claims).await?;
    if is_remote {
        stx.scheduler
            .hints
            .remember(outcome.claims.iter().map(|it| (it.attempt.run, &it.plan)), has_projects);
    }
    outcome.leases = stx.leases.fetched.clone();
    let mut claimed = claimed.lock();
    outcome.in_doubt.clone_from(&claimed);
    claimed.extend(outcome.claims.iter().map(|claim| claim.session));
    Ok(outcome)
}

fn guess(stx: &SchedulerTx, batch: &Batch, start_keys: &[keys::Key], held_keys: &[keys::Key]) -> Guess {
    let (mut guess, mut reported) = (Guess::default(), BTreeMap::<_, BTreeSet<_>>::new());
    guess.keys.extend(start_keys.iter().chain(held_keys).cloned().chain([keys::sharing()]));
    for start in &batch.starts {
        guess.keys.insert(start.version_key());
        guess.add_start(start.id, &start.plan);
    }
    for (report, held) in batch.reports.iter().zip(held_keys) {
        reported.entry(report.session).or_default().insert(held);
        guess.add_result(&stx.scheduler.hints, report.attempt);
    }
    guess.add_claims(stx, &batch.offers, &reported);
    guess
}

/// What a start gets when its idempotency key is taken: by another, or by its own earlier try.
fn repeated(stored: Option<Vec<u8>>, mine: &Idempotency, id: RunId) -> Result<Started> {
    let first =
        storage::idempotency::first_run(&decode_optional(stored)?.unwrap_or_default(), &mine.request)?;
    Ok(if first == id { Started::New } else { Started::Repeat(first) })
}

/// What the keys of the versions of `starts` hold.
async fn read_versions(tx: &Transaction, starts: &[Start]) -> Result<BTreeMap<keys::Key, Option<Vec<u8>>>> {
    let versions = Vec::from_iter(starts.iter().map(Start::version_key).collect::<BTreeSet<_>>());
    let stored = tx.snapshot_get_many(&versions).await?;
    versions.iter().for_each(|key| tx.conflict_on(key.clone()));
    Ok(versions.into_iter().zip(stored).collect())
}

/// The projects of the runs for which artifacts are reported, as far as their records can be read.
async fn artifact_owners(tx: &Transaction, reports: &[Report]) -> Result<BTreeMap<RunId, Project>> {
    let runs = reports.iter().filter(|report| !report.artifacts.is_empty()).map(|report| report.attempt.run);
    let runs = BTreeSet::from_iter(runs);
    let stored = tx.snapshot_get_many(&Vec::from_iter(runs.iter().copied().map(keys::run))).await?;
    let project = |stored| Some(decode_optional::<record::Run>(stored).ok()??.project());
    Ok(runs.into_iter().zip(stored).filter_map(|(run, stored)| Some((run, project(stored)?))).collect())
}

/// The log and the outputs are written here, apart from the run's records, so that they are kept
/// even if the run has to be quarantined.
fn record_report(
    stx: &mut SchedulerTx,
    report: &Report,
    held: record::Held,
    project: Option<&Project>,
    now: Now,
) {
    let Report { session, attempt, .. } = *report;
    let (outcome, reason, sealed_bytes) = match store_unmasked(stx, report) {
        Ok(_) if report.outcome == Outcome::Cancelled && stx.leases.is_drained(session) => {
            (report.outcome, format!("{} while its worker was drained", report.reason), 0)
        }
        Ok(bytes) => (report.outcome, report.reason.clone(), bytes),
        Err(error) => (Outcome::Unrunnable, format!("its outputs hold a secret, and {error}"), 0),
    };
    let outputs = if outcome == Outcome::Succeeded { &report.outputs[..] } else { &[] };
    for (chunk, index) in outputs.chunks(CHUNK_BYTES).zip(0..) {
        stx.tx.set(keys::outputs(attempt.run, attempt.task, index), chunk.to_vec());
    }
    if outcome == Outcome::Succeeded {
        storage::artifacts::write(stx.tx, attempt, project, &report.artifacts);
    }
    storage::logs::write(stx.tx, &LogPiece { attempt, offset: report.log_offset, data: &report.log_tail });
    let end = End {
        outcome: outcome.into(),
        reason,
        exit_code: report.exit_code,
        usage: report.usage,
        at: now.wall,
        outputs_bytes: outputs.len() as u64,
        sealed_bytes,
        restrictions: Vec::new(),
    };
    stx.executions.extend(report.work.clone().map(|work| (attempt, work)));
    stx.finish(session, attempt, held, end);
}

/// Gives the size of what it has stored.
fn store_unmasked(stx: &SchedulerTx, report: &Report) -> Result<u64> {
    let Some(unmasked) = report.unmasked.as_ref().filter(|_| report.outcome == Outcome::Succeeded) else {
        return Ok(0);
    };
    let prefix = keys::Sealed::outputs(report.attempt.run, report.attempt.task);
    match encryption::sealed::seal(&stx.scheduler.inputs.keyring, &prefix, unmasked) {
        Ok(chunks) => chunks.into_iter().for_each(|(key, chunk)| stx.tx.set(key, chunk)),
        // Without a key there are no secrets, so nothing was masked.
        Err(_) if unmasked.is_lost => return Ok(0),
        Err(error) => return Err(error),
    }
    Ok(unmasked.encoded_len() as u64)
}
