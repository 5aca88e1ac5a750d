//! The stored form of jobs. Nothing else knows what a [`record::Job`]'s fields mean for each kind.

use porpoise_schema::record::{self, End, Halt, JobKind};
use porpoise_schema::{Digest, RunId, keys};
use porpoise_store::Transaction;
use prost::Message;

use super::decode::check;
use crate::rules::job::{GlobalJob, Job, Unreadable};
use crate::{error::Result, plan::RUN};

#[derive(Debug, PartialEq)]
pub(crate) enum Decoded {
    Run { job: Job, was_quarantined: bool },
    Global(GlobalJob),
}

fn stored(kind: JobKind, task: u32, offset: u32) -> record::Job {
    record::Job { kind: kind.into(), task, offset, ..record::Job::default() }
}

pub(crate) fn encode(job: &Job) -> record::Job {
    let with_reason = |stored, reason: &Option<String>| record::Job {
        end: reason.clone().map(|reason| Box::new(End { reason, ..End::default() })),
        ..stored
    };
    match *job {
        Job::Arrive => stored(JobKind::Arrive, RUN, 0),
        Job::Release { node, offset } => stored(JobKind::Release, node, offset),
        Job::Join { node, passed } => stored(JobKind::Join, node, passed),
        Job::Wake { task } => stored(JobKind::Wake, task, 0),
        Job::BeginWait { task } => stored(JobKind::Begin, task, 0),
        Job::Finish { task, attempt, ref end } => {
            record::Job { end: Some(end.clone()), ..stored(JobKind::Finish, task, attempt) }
        }
        Job::Requeue { task } => stored(JobKind::Requeue, task, 0),
        Job::CheckPeriod { task, period } => stored(JobKind::Look, task, period),
        Job::Admitted { node } => stored(JobKind::Admitted, node, 0),
        Job::Dismissed { ref reason } => with_reason(stored(JobKind::Dismissed, RUN, 0), reason),
        Job::Halt { halt, generation, ref reason } => {
            with_reason(stored(JobKind::Halt, generation.unwrap_or(0), halt as u32), reason)
        }
        Job::Timeout { retries } => stored(JobKind::Timeout, RUN, retries),
        Job::Deadline { retries } => stored(JobKind::Deadline, RUN, retries),
        Job::Sweep { first } => stored(JobKind::Sweep, first, 0),
        Job::FollowParent => stored(JobKind::Follow, 0, 0),
        Job::Reset { first } => stored(JobKind::Reset, first, 0),
        Job::Rejoin { first } => stored(JobKind::Rejoin, first, 0),
        Job::Publish => stored(JobKind::Publish, RUN, 0),
        Job::Unreadable(ref unreadable) => unreadable.stored.clone(),
    }
}

pub(crate) fn encode_global(job: &GlobalJob) -> record::Job {
    let (kind, subject, until) = match job.clone() {
        GlobalJob::Admit(semaphore) => (JobKind::Admit, semaphore, Vec::new()),
        GlobalJob::Notify(waiters) => (JobKind::Alert, waiters.start, waiters.end),
        GlobalJob::AdvanceBackfill(id) => (JobKind::Backfill, id.0.into(), Vec::new()),
        GlobalJob::WakeConsumers(entries) => (JobKind::WakeConsumers, entries.start, entries.end),
        GlobalJob::Trigger(workflow) => (JobKind::Trigger, workflow.into(), Vec::new()),
        GlobalJob::Unreadable(unreadable) => return unreadable.stored,
    };
    record::Job { subject, until, ..stored(kind, 0, 0) }
}

/// What stands for a run in a global job's timer. Equal jobs have one id, so they are done once.
pub(crate) fn global_id(job: &GlobalJob) -> RunId {
    RunId(*Digest::of(&encode_global(job).encode_to_vec()).0.first_chunk().expect("a hash has sixteen bytes"))
}

/// Puts it under a timer.
pub(crate) fn store_global(tx: &Transaction, due: i64, job: &GlobalJob) {
    let stored = encode_global(job);
    tx.set(keys::timer(due, global_id(job), &stored), stored.encode_to_vec());
    tx.add(keys::timer_signal(), 1);
}

/// One that cannot be read is kept, and quarantines its run, where it can be seen.
pub(crate) fn decode(bytes: &[u8]) -> Decoded {
    let stored = record::Job::decode(bytes).unwrap_or(record::Job { kind: -1, ..record::Job::default() });
    decode_known(stored.clone()).unwrap_or_else(|cause| {
        let (is_global, was_quarantined) = (stored.is_global(), stored.set_aside);
        match Box::new(Unreadable { stored, cause }) {
            job if is_global => Decoded::Global(GlobalJob::Unreadable(job)),
            job => Decoded::Run { job: Job::Unreadable(job), was_quarantined },
        }
    })
}

fn decode_known(stored: record::Job) -> Result<Decoded, String> {
    check(&stored)?;
    let (kind, record::Job { task, offset, end, set_aside, subject, until, .. }) = (stored.kind(), stored);
    let job = match kind {
        JobKind::Arrive => Job::Arrive,
        JobKind::Release => Job::Release { node: task, offset },
        JobKind::Join => Job::Join { node: task, passed: offset },
        JobKind::Wake => Job::Wake { task },
        JobKind::Begin => Job::BeginWait { task },
        JobKind::Finish => Job::Finish { task, attempt: offset, end: end.ok_or("a result is missing")? },
        JobKind::Requeue => Job::Requeue { task },
        JobKind::Look => Job::CheckPeriod { task, period: offset },
        JobKind::Admitted => Job::Admitted { node: task },
        JobKind::Dismissed => Job::Dismissed { reason: end.map(|end| end.reason) },
        JobKind::Halt => Job::Halt {
            halt: Halt::try_from(offset as i32).map_err(|error| error.to_string())?,
            generation: Some(task).filter(|&generation| generation != 0),
            reason: end.map(|end| end.reason),
        },
        JobKind::Timeout => Job::Timeout { retries: offset },
        JobKind::Deadline => Job::Deadline { retries: offset },
        JobKind::Sweep => Job::Sweep { first: task },
        JobKind::Follow => Job::FollowParent,
        JobKind::Reset => Job::Reset { first: task },
        JobKind::Rejoin => Job::Rejoin { first: task },
        JobKind::Publish => Job::Publish,
        JobKind::Admit => return Ok(Decoded::Global(GlobalJob::Admit(subject))),
        JobKind::Alert => return Ok(Decoded::Global(GlobalJob::Notify(subject..until))),
        JobKind::WakeConsumers => return Ok(Decoded::Global(GlobalJob::WakeConsumers(subject..until))),
        JobKind::Trigger => {
            return Ok(Decoded::Global(GlobalJob::Trigger(
                String::from_utf8(subject).map_err(|it| it.to_string())?,
            )));
        }
        JobKind::Backfill => {
            let id = RunId::try_from(&subject[..]).map_err(|error| error.to_string())?;
            return Ok(Decoded::Global(GlobalJob::AdvanceBackfill(id)));
        }
    };
    Ok(Decoded::Run { job, was_quarantined: set_aside })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_job_is_stored_again_as_it_was_read() {
        let end = || Some(Box::new(End { reason: "why".into(), ..End::default() }));
        let job = |kind, task, offset, end| record::Job { kind, task, offset, end, ..Default::default() };
        let mut known =
            vec![job(5, 3, 2, end()), job(8, 0, 3, end()), job(8, 1, 2, end()), job(10, RUN, 0, end())];
        known.extend([1, 2, 4, 6, 7, 9, 13, 14].map(|kind| job(kind, 3, 0, None)));
        let others = [
            (0, 3, 2),
            (1, 3, 2),
            (15, 3, 2),
            (3, RUN, 2),
            (11, RUN, 2),
            (12, 0, 0),
            (16, RUN, 0),
            (17, RUN, 0),
        ];
        known.extend(others.map(|(kind, task, offset)| job(kind, task, offset, None)));
        known.extend(
            [64, 65, 66, 67, 68].map(|kind| record::Job { subject: vec![7; 16], ..job(kind, 0, 0, None) }),
        );
        let unknown = [job(18, 1, 2, end()), job(69, 1, 2, None), job(8, 0, 9, None)];
        for stored in known.iter().chain(&unknown) {
            let (encoded, is_unreadable) = match decode(&stored.encode_to_vec()) {
                Decoded::Run { job, .. } => (encode(&job), matches!(job, Job::Unreadable(_))),
                Decoded::Global(job) => (encode_global(&job), matches!(job, GlobalJob::Unreadable(_))),
            };
            assert_eq!((&encoded, is_unreadable), (stored, unknown.contains(stored)));
        }
    }
}
