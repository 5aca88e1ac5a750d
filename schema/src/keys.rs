//! Every key in the store. Each is a FoundationDB tuple that starts with its [`Kind`].
//!
//! A workflow, a secret or a pool is given by its [stored name](crate::Project).

mod alerts;
mod assets;
mod audit;
mod backfills;
mod control;
mod dependents;
mod deploys;
mod gateways;
mod hooks;
mod mentions;
mod monitoring;
mod people;
mod projects;
mod repair;
mod retention;
mod schedules;
mod sealed;
mod search;
mod shares;
mod tasks;

use std::ops::Range;

use foundationdb_tuple::{Bytes, TuplePack, pack, unpack};

pub use self::{
    alerts::*, assets::*, audit::*, backfills::*, control::*, dependents::*, deploys::*, gateways::*,
    hooks::*, mentions::*, monitoring::*, people::*, projects::*, repair::*, retention::*, schedules::*,
    sealed::*, search::*, shares::*, tasks::*,
};
use crate::resources::Resources;
use crate::{AttemptId, Digest, Priority, RunId, RunState, SessionId, record::Job};

released_keys!();

pub type Key = Vec<u8>;

/// The version of this layout and of the records under it, stored at [`format`].
pub const FORMAT_VERSION: u32 = 5;

/// A number is never reused, even after its kind is retired.
#[derive(Clone, Copy)]
enum Kind {
    Format = 0,
    Signal = 1,
    Workflow = 2,
    Version = 3,
    Blob = 4,
    Run = 5,
    RunByState = 6,
    RunByWorkflow = 7,
    Idempotency = 8,
    Ready = 9,
    Timer = 10,
    Worker = 11,
    Lease = 12,
    Log = 13,
    Token = 14,
    TokenName = 15,
    Secret = 16,
    Schedule = 17,
    ScheduleTimer = 18,
    Delivery = 19,
    Staged = 20,
    EndedRuns = 21,
    Discarded = 22,
    Tombstone = 23,
    IdempotencyByAge = 24,
    VersionRuns = 25,
    CollectableVersion = 26,
    LastVersion = 27,
    BlobUse = 28,
    CollectableBlob = 29,
    Object = 30,
    DeadObject = 31,
    Pool = 32,
    ConcurrencyLimit = 33,
    WaitQueue = 34,
    Holder = 35,
    Subscriptions = 36,
    Completion = 37,
    Live = 38,
    Waiter = 39,
    Dated = 40,
    Backfill = 41,
    BackfillPart = 42,
    QueueDepth = 43,
    Approval = 44,
    Spans = 45,
    SpanBytes = 46,
    Sealed = 47,
    Project = 48,
    ProjectCount = 49,
    BackfillByProject = 50,
    Audit = 51,
    AuditByTime = 52,
    Sharing = 56,
    Share = 57,
    Backlog = 58,
    ShareClock = 59,
    ClaimedGroup = 60,
    SignIn = 62,
    SignInByPerson = 63,
    SignInByExpiry = 64,
    TokenUse = 65,
    Person = 66,
    Account = 67,
    Grant = 68,
    Var = 69,
    Member = 70,
    RunByTerm = 71,
    Channel = 72,
    ChannelPart = 73,
    AlertRule = 74,
    Outbox = 75,
    Failing = 76,
    Drain = 77,
    State = 78,
    Calendar = 79,
    Asset = 80,
    AssetUpdate = 81,
    AssetUpdateByAge = 82,
    AssetRequest = 83,
    AssetUse = 84,
    Trigger = 85,
}

/// What is stored beneath a run's own key, so that a commit touches few pages.
#[derive(Clone, Copy)]
enum Part {
    Params = 0,
    Quarantine = 1,
    Task = 2,
    Outputs = 3,
    Attempt = 4,
    // 5 is retired.
    Items = 6,
    Artifact = 7,
    JobIds = 8,
    Action = 9,
    RetrySet = 10,
    KeptBlob = 11,
    GivenValue = 12,
    Terms = 13,
    Failure = 14,
    Mock = 15,
    Stuck = 16,
    Given = 17,
    NextState = 18,
}

fn key(kind: Kind, rest: impl TuplePack) -> Key {
    let mut key = Vec::with_capacity(48);
    (kind as u32).pack_into_vec(&mut key);
    rest.pack_into_vec(&mut key);
    key
}

fn run_part(run: RunId, part: Part, rest: impl TuplePack) -> Key {
    let mut key = key(Kind::Run, (&run.0[..], part as u32));
    rest.pack_into_vec(&mut key);
    key
}

/// All longer tuples that start with `prefix`.
fn under(prefix: Key) -> Range<Key> {
    [&prefix[..], &[0]].concat()..[&prefix[..], &[0xff]].concat()
}

fn all(kind: Kind) -> Range<Key> {
    under(pack(&(kind as u32)))
}

fn id<T: for<'a> TryFrom<&'a [u8]>>(bytes: &Bytes) -> Option<T> {
    T::try_from(bytes).ok()
}

pub fn format() -> Key {
    pack(&(Kind::Format as u32))
}

/// A counter that moves when tasks are left in the queue.
pub fn ready_signal() -> Key {
    key(Kind::Signal, 0)
}

/// A counter that moves when a timer is set.
pub fn timer_signal() -> Key {
    key(Kind::Signal, 1)
}

/// A counter that moves when a session's attempts are cancelled, or it moves or ends.
pub fn session_signal(session: SessionId) -> Key {
    key(Kind::Signal, (2, &session.0[..]))
}

/// A counter that moves when a worker attaches to any gateway.
pub fn worker_signal() -> Key {
    key(Kind::Signal, 3)
}

/// The latest [`Version`](crate::record::Version) of a workflow that has not been deleted.
pub fn workflow(name: &str) -> Key {
    named(Kind::Workflow, name)
}

pub fn workflows() -> Range<Key> {
    all(Kind::Workflow)
}

/// A [`Version`](crate::record::Version).
pub fn version(name: &str, number: u32) -> Key {
    key(Kind::Version, (name, number))
}

pub fn versions(name: &str) -> Range<Key> {
    under(key(Kind::Version, name))
}

/// A [`Blob`](crate::record::Blob), written after all its chunks.
pub fn blob(digest: Digest) -> Key {
    key(Kind::Blob, &digest.0[..])
}

pub fn blob_chunk(digest: Digest, index: u64) -> Key {
    key(Kind::Blob, (&digest.0[..], index))
}

/// A [`Run`](crate::record::Run).
pub fn run(run: RunId) -> Key {
    key(Kind::Run, &run.0[..])
}

/// A run's params as JSON, if it has any.
pub fn params(run: RunId) -> Key {
    run_part(run, Part::Params, 0)
}

/// A chunk of a run's [`Given`](crate::expr::Given), as JSON.
pub fn given(run: RunId, chunk: u32) -> Key {
    run_part(run, Part::Given, chunk)
}

/// What a run saves as its workflow's state, as JSON, from its verdict until its end.
pub fn next_state(run: RunId) -> Key {
    run_part(run, Part::NextState, 0)
}

/// A [`Quarantine`](crate::record::Quarantine).
pub fn quarantine(run: RunId) -> Key {
    run_part(run, Part::Quarantine, 0)
}

/// A [`Task`](crate::record::Task). A task without one is pending.
pub fn task(run: RunId, task: u32) -> Key {
    run_part(run, Part::Task, task)
}

pub fn tasks_from(run: RunId, first: u32) -> Range<Key> {
    task(run, first)..task(run, u32::MAX)
}

pub fn parse_task(key: &[u8]) -> Option<u32> {
    parse_run_and_task(key).map(|(_, task)| task)
}

/// `None` for any other key of a run.
pub fn parse_run_and_task(key: &[u8]) -> Option<(RunId, u32)> {
    let (_, run, part, task): (u32, Bytes, u32, u32) = unpack(key).ok()?;
    Some((id(&run)?, task)).filter(|_| part == Part::Task as u32)
}

/// A chunk of a task's outputs, as JSON.
pub fn outputs(run: RunId, task: u32, chunk: u64) -> Key {
    run_part(run, Part::Outputs, (task, chunk))
}

/// An [`Attempt`](crate::record::Attempt) that did not end its task.
pub fn attempt(attempt: AttemptId) -> Key {
    run_part(attempt.run, Part::Attempt, (attempt.task, attempt.number))
}

pub fn attempts_from(first: AttemptId) -> Range<Key> {
    attempt(first)..attempt(AttemptId { number: u32::MAX, ..first })
}

/// A counter that moves when a running task's log grows, or that of another which shares it.
///
/// FoundationDB 7.1 keeps a watch until its key changes, even one that nobody waits for. A key for each task would
/// stop changing with the task, so there are only so many keys, and with them only so many watches.
pub fn log_signal(run: RunId, task: u32) -> Key {
    const SIGNALS: u32 = 1024;
    let of_run = u32::from_le_bytes(*Digest::of(&run.0).0.first_chunk().expect("a hash has four bytes"));
    key(Kind::Signal, (5, of_run.wrapping_add(task) % SIGNALS))
}

/// The bytes of a log from `start` to `end`. Keyed by the end, so that a reader at any offset finds
/// the piece that holds it, even if a repeated append cut the pieces differently.
pub fn log_piece(attempt: AttemptId, start: u64, end: u64) -> Key {
    key(Kind::Log, (&attempt.run.0[..], attempt.task, attempt.number, end, start))
}

pub fn log_after(attempt: AttemptId, offset: u64) -> Range<Key> {
    log_piece(attempt, 0, offset + 1)..log_piece(attempt, 0, u64::MAX)
}

/// The logs of a run's attempts from `first` on.
pub fn logs_from(first: AttemptId) -> Range<Key> {
    log_piece(first, 0, 0)..under(key(Kind::Log, &first.run.0[..])).end
}

/// The attempt and the end of a piece.
pub fn parse_log_end(key: &[u8]) -> Option<(AttemptId, u64)> {
    let (_, run, task, number, end, _): (u32, Bytes, u32, u32, u64, u64) = unpack(key).ok()?;
    Some((AttemptId { run: id(&run)?, task, number }, end))
}

/// The start of a piece.
pub fn parse_log_piece(key: &[u8]) -> Option<u64> {
    unpack::<(u32, Bytes, u32, u32, u64, u64)>(key).ok().map(|parts| parts.5)
}

/// An empty entry in the index of the runs of `default`, or of one workflow's.
pub fn run_index(workflow: Option<&str>, state: RunState, run: RunId) -> Key {
    match workflow {
        None => key(Kind::RunByState, (state as i32, &run.0[..])),
        Some(name) => key(Kind::RunByWorkflow, (name, state as i32, &run.0[..])),
    }
}

pub fn runs_before(workflow: Option<&str>, state: RunState, before: Option<RunId>) -> Range<Key> {
    run_index(workflow, state, RunId([0; 16]))
        ..run_index(workflow, state, before.unwrap_or(RunId([0xff; 16])))
}

pub fn parse_run_index(key: &[u8]) -> Option<RunId> {
    id(parse_in_project(key)?.1.last()?.as_bytes()?)
}

/// An [`Idempotency`](crate::record::Idempotency).
pub fn idempotency(workflow: &str, given: &str) -> Key {
    key(Kind::Idempotency, (workflow, given))
}

/// A queued task. The key says everything, and its value is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ready {
    pub queue: Queue,
    pub rank: Rank,
}

/// Tasks that the same workers can run, queued by the same gateway.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue {
    /// Its [stored name](crate::Project), so each project has queues of its own.
    pub group: String,
    /// With what its tasks ask for, as [`Resources::queue_name`] writes it.
    pub task_type: String,
    pub shard: u32,
}

/// The order of claims, in the order of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub run_priority: Priority,
    pub run: RunId,
    pub task_priority: Priority,
    pub task: u32,
}

impl Queue {
    pub fn demand(&self) -> Resources {
        Resources::of_queue(&self.task_type).1
    }

    fn prefix(&self) -> Key {
        key(Kind::Ready, (self.group.as_str(), self.task_type.as_str(), self.shard))
    }

    pub fn range(&self) -> Range<Key> {
        under(self.prefix())
    }
}

impl Rank {
    fn after(self, mut prefix: Key) -> Key {
        let Self { run_priority, run, task_priority, task } = self;
        (run_priority as i32, &run.0[..], task_priority as i32, task).pack_into_vec(&mut prefix);
        prefix
    }

    fn of(run_priority: i32, run: &Bytes, task_priority: i32, task: u32) -> Option<Self> {
        let (run_priority, task_priority) = (run_priority.try_into().ok()?, task_priority.try_into().ok()?);
        Some(Self { run_priority, run: id(run)?, task_priority, task })
    }
}

impl Ready {
    pub fn key(&self) -> Key {
        self.rank.after(self.queue.prefix())
    }

    /// Follows every key of its queue that has its run's priority.
    pub fn after_its_priority(&self) -> Key {
        [self.queue.prefix(), pack(&(self.rank.run_priority as i32 + 1))].concat()
    }

    /// Follows every key of its queue that is of its run.
    pub fn after_its_run(&self) -> Key {
        under([self.queue.prefix(), pack(&(self.rank.run_priority as i32, &self.rank.run.0[..]))].concat())
            .end
    }

    pub fn parse(key: &[u8]) -> Option<Self> {
        let (_, group, task_type, shard, run_priority, run, task_priority, task) =
            unpack::<(u32, _, _, _, _, _, _, _)>(key).ok()?;
        let rank = Rank::of(run_priority, &run, task_priority, task)?;
        Some(Self { queue: Queue { group, task_type, shard }, rank })
    }
}

/// All the queues of a group, which is given by its stored name.
pub fn ready(group: &str) -> Range<Key> {
    under(key(Kind::Ready, group))
}

/// A [`Job`] to do at `due` on the steady clock. Setting the same one twice leaves one.
pub fn timer(due: i64, run: RunId, job: &Job) -> Key {
    key(Kind::Timer, (due, &run.0[..], job.kind, job.task, job.offset))
}

pub fn timers() -> Range<Key> {
    all(Kind::Timer)
}

pub fn parse_timer(key: &[u8]) -> Option<(i64, RunId)> {
    let (_, due, run, ..): (u32, i64, Bytes, i32, u32, u32) = unpack(key).ok()?;
    Some((due, id(&run)?))
}

/// A [`Worker`](crate::record::Worker).
pub fn worker(session: SessionId) -> Key {
    key(Kind::Worker, &session.0[..])
}

pub fn workers() -> Range<Key> {
    all(Kind::Worker)
}

pub fn parse_worker(key: &[u8]) -> Option<SessionId> {
    id(&unpack::<(u32, Bytes)>(key).ok()?.1)
}

/// A [`Lease`](crate::record::Lease).
pub fn lease(session: SessionId) -> Key {
    key(Kind::Lease, &session.0[..])
}

/// Never stored. Whoever writes a lease clears it, but for the batches of the session's own gateway, which conflict on it.
pub fn lease_guard(session: SessionId) -> Key {
    key(Kind::Signal, (6, &session.0[..]))
}

/// A [`Drain`](crate::record::Drain), for the workers of this name.
pub fn drain(worker: &str) -> Key {
    key(Kind::Drain, worker)
}

pub fn drains() -> Range<Key> {
    all(Kind::Drain)
}

/// A [`Held`](crate::record::Held). An attempt's token is valid exactly while this exists.
pub fn held(session: SessionId, attempt: AttemptId) -> Key {
    key(Kind::Lease, (&session.0[..], &attempt.run.0[..], attempt.task, attempt.number))
}

pub fn all_held(session: SessionId) -> Range<Key> {
    under(lease(session))
}

pub fn parse_held(key: &[u8]) -> Option<AttemptId> {
    let (_, _, run, task, number): (u32, Bytes, Bytes, u32, u32) = unpack(key).ok()?;
    Some(AttemptId { run: id(&run)?, task, number })
}

/// A [`Token`](crate::record::Token), by the hash of its secret.
pub fn token(digest: Digest) -> Key {
    key(Kind::Token, &digest.0[..])
}

/// The same record, by name.
pub fn token_name(name: &str) -> Key {
    key(Kind::TokenName, name)
}

pub fn token_names() -> Range<Key> {
    all(Kind::TokenName)
}

/// A [`Secret`](crate::record::Secret).
pub fn secret(name: &str) -> Key {
    named(Kind::Secret, name)
}

pub fn secrets() -> Range<Key> {
    all(Kind::Secret)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn ready_keys_sort_as_claims_do_and_parse_back() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut entries: Vec<_> = (0..2000)
            .map(|_| {
                let mut pick = |count: usize| random.random_range(0..count);
                let group = ["a", "ab", "仓库"][pick(3)].to_owned();
                let queue = Queue { group, task_type: "shell".into(), shard: [0, 300][pick(2)] };
                let rank = Rank {
                    run_priority: Priority::ALL[pick(5)],
                    run: RunId([[0, 1, 0xff][pick(3)]; 16]),
                    task_priority: Priority::ALL[pick(5)],
                    task: [0, 255, 256, 70_000][pick(4)],
                };
                Ready { queue, rank }
            })
            .collect();
        entries.sort();
        assert!(entries.iter().map(Ready::key).is_sorted());
        assert!(Priority::Highest < Priority::Medium && Priority::Medium < Priority::Lowest);
        for entry in entries {
            assert!(entry.queue.range().contains(&entry.key()));
            assert_eq!(ready("a").contains(&entry.key()), entry.queue.group == "a");
            assert_eq!(Ready::parse(&entry.key()), Some(entry));
        }
    }
}
