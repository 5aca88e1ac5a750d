//! The store's contents, decoded, and kept up with each commit.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, ops::RangeInclusive};

use foundationdb_tuple::{Bytes, Element, unpack};
use porpoise_schema::keys::{self, Key, Ready};
use porpoise_schema::record::{
    self, Action, Alert, Attempt, Backfill, Charge, Delivery, Drain, Held, Hold, Job, Lease, Quarantine, Run,
    Schedule, State, Task, Worker,
};
use porpoise_schema::{AttemptId, Project, RunId, SessionId, TaskState};
use porpoise_store::{Landed, Write, counter};
use prost::Message;

pub(super) type TaskId = (RunId, u32);

/// Names an attempt. Each puts its own in its report, so a result cannot pass for another's.
pub(crate) fn label(id: AttemptId) -> String {
    format!("{}/t{}#{}", id.run, id.task, id.number)
}

pub(super) fn attempts_of((run, task): TaskId) -> RangeInclusive<AttemptId> {
    AttemptId { run, task, number: 0 }..=AttemptId { run, task, number: u32::MAX }
}

#[derive(Default)]
pub(super) struct Mirror {
    pub runs: BTreeMap<RunId, Run>,
    pub tasks: BTreeMap<TaskId, Task>,
    /// With the commit that queued each.
    pub ready: BTreeMap<Ready, u64>,
    pub held: BTreeSet<(SessionId, AttemptId)>,
    pub charges: BTreeMap<AttemptId, Option<Charge>>,
    pub projects: BTreeMap<Project, record::Project>,
    pub counters: BTreeMap<Key, i64>,
    pub leases: BTreeMap<SessionId, Lease>,
    pub workers: BTreeMap<SessionId, Worker>,
    pub timers: BTreeMap<Key, Timer>,
    pub schedules: BTreeMap<String, Schedule>,
    pub backfill: Option<Backfill>,
    /// The sender's id of each run that a webhook has started.
    pub delivered: BTreeMap<RunId, String>,
    pub outbox: BTreeMap<Key, Alert>,
    /// The names of the workers that are drained.
    pub drains: BTreeMap<Key, String>,
    pub states: BTreeMap<Key, State>,
    /// What each run is told of assets, as JSON.
    pub given: BTreeMap<RunId, Vec<u8>>,
    pub keys: BTreeSet<Key>,
    /// Something other than a heartbeat has been written.
    dirty: bool,
}

pub(super) struct Timer {
    pub due: i64,
    pub run: RunId,
    pub job: Job,
}

/// A record before and after a commit. A run or a task that is cleared reads as a blank one.
pub(super) enum Change {
    Run(RunId, Option<Box<Run>>, Run),
    Task(TaskId, Task, Task),
    Attempt(AttemptId, Attempt),
    Worker(SessionId, Option<Worker>, Option<Worker>),
    Quarantine(RunId, String),
    Action(RunId, Action),
    /// An alert has joined an outbox, or left it.
    Raised(Alert),
    Sent(Alert),
}

impl Mirror {
    pub fn state(&self, task: TaskId) -> TaskState {
        self.tasks.get(&task).map_or(TaskState::Pending, Task::state)
    }

    pub fn take_dirty(&mut self) -> bool {
        std::mem::take(&mut self.dirty)
    }

    pub fn apply(&mut self, landed: &Landed) -> Vec<Change> {
        let (writes, mut changes) = (landed.writes, Vec::new());
        for range in &writes.cleared {
            for key in self.keys.extract_if(range.clone(), |_| true).collect::<Vec<_>>() {
                changes.extend(self.write(&key, None, landed.version));
            }
        }
        for (key, write) in &writes.keys {
            match write {
                Write::Set(value) => {
                    self.keys.insert(key.clone());
                    changes.extend(self.write(key, Some(value), landed.version));
                }
                Write::Clear if self.keys.remove(key) => {
                    changes.extend(self.write(key, None, landed.version))
                }
                Write::Add(amount) => *self.counters.entry(key.clone()).or_default() += amount,
                Write::Clear => _ = self.counters.remove(key),
            }
        }
        changes
    }

    /// A key is known by building it again from its own id and numbers.
    fn write(&mut self, key: &Key, value: Option<&[u8]>, version: u64) -> Option<Change> {
        if keys::outboxes().contains(key) {
            let earlier = put(&mut self.outbox, key.clone(), value.map(decode));
            return value.map(|alert| Change::Raised(decode(alert))).or(earlier.map(Change::Sent));
        } else if let Ok((_, worker)) = unpack::<(u32, String)>(key)
            && *key == keys::drain(&worker)
        {
            put(&mut self.drains, key.clone(), value.map(|it| decode::<Drain>(it).worker));
        } else if keys::assets().contains(key) {
            self.counters.insert(key.clone(), counter(value));
        } else if keys::states().contains(key) {
            put(&mut self.states, key.clone(), value.map(decode));
        } else if keys::backfills().contains(key) {
            self.backfill = value.map(decode);
        } else if let Ok((_, workflow, _)) = unpack::<(u32, String, Bytes)>(key)
            && keys::deliveries(&workflow).contains(key)
        {
            let Delivery { run, sender_id, .. } = decode(value?);
            self.delivered.insert(run?[..].try_into().ok()?, sender_id?);
        } else if keys::projects().contains(key) {
            let project: record::Project = decode(value?);
            self.projects.insert(Project::from_stored(&project.name), project);
            self.dirty = true;
        } else if keys::schedules().contains(key) {
            let schedule: Schedule = decode(value?);
            self.schedules.insert(schedule.workflow.clone(), schedule);
            return None;
        }
        let parts: Vec<Element> = unpack(key).ok()?;
        let id = parts.iter().find_map(|part| <[u8; 16]>::try_from(&**part.as_bytes()?).ok())?;
        let (run, session) = (RunId(id), SessionId(id));
        if *key == keys::worker(session) {
            let after = value.map(decode::<Worker>);
            return Some(Change::Worker(session, put(&mut self.workers, session, after.clone()), after));
        }
        self.dirty = true;
        let mut numbers = parts.iter().rev().map(|part| part.as_i64().unwrap_or_default() as u32);
        let (last, last_but_one) = (numbers.next()?, numbers.next()?);
        let attempt = AttemptId { run, task: last_but_one, number: last };
        let record = value.unwrap_or_default();

        if *key == keys::task(run, last) {
            let after: Task = decode(record);
            let before = self.tasks.insert((run, last), after.clone()).unwrap_or_default();
            // An item's task notes on it that its failure has been counted.
            let is_note = before.is_counted != after.is_counted
                && after == Task { is_counted: after.is_counted, ..before.clone() };
            return (!is_note).then_some(Change::Task((run, last), before, after));
        } else if keys::actions_from(run, 0).contains(key) {
            return Some(Change::Action(run, decode(value?)));
        } else if *key == keys::run(run) {
            let after: Run = decode(record);
            return Some(Change::Run(run, self.runs.insert(run, after.clone()).map(Box::new), after));
        } else if *key == keys::given(run, last) {
            self.given.entry(run).or_default().extend(record);
        } else if *key == keys::lease(session) {
            put(&mut self.leases, session, value.map(decode));
        } else if *key == keys::attempt(attempt) {
            return Some(Change::Attempt(attempt, decode(record)));
        } else if *key == keys::quarantine(run) {
            return Some(Change::Quarantine(run, decode::<Quarantine>(record).cause));
        } else if let Some(held) = keys::parse_held(key).filter(|&held| *key == keys::held(session, held)) {
            put(&mut self.charges, held, value.map(|it| decode::<Held>(it).charge));
            match value {
                Some(_) => self.held.insert((session, held)),
                None => self.held.remove(&(session, held)),
            };
        } else if let Some(ready) = Ready::parse(key).filter(|ready| *key == ready.key()) {
            put(&mut self.ready, ready, value.map(|_| version));
        } else if keys::timers().contains(key) {
            let (due, run) = keys::parse_timer(key)?;
            put(&mut self.timers, key.clone(), value.map(|job| Timer { due, run, job: decode(job) }));
        }
        None
    }
}

fn decode<M: Message + Default>(bytes: &[u8]) -> M {
    M::decode(bytes).expect("the engine writes only whole records")
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl Change {
    /// Whether a task is halted or paused, as one is that a claim meets and cannot take.
    pub fn is_dequeue(&self) -> bool {
        matches!(self, Self::Task(_, _, task) if task.state() == TaskState::Cancelled || task.hold() == Hold::Pause)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(id, _, run) => {
                let Run { workflow, generation, verdict, .. } = run;
                let (state, stage, halt) = (run.state(), run.stage(), run.halt());
                write!(
                    f,
                    "run {id} of {workflow}, generation {generation}, is {state}: {stage:?}, halt {halt:?}, verdict {verdict:?}"
                )
            }
            Self::Task((run, task), before, after) => {
                write!(f, "{run}/t{task} {} -> {} {}", before.state(), after.state(), after.reason)?;
                after.attempt.iter().try_for_each(|it| write!(f, " (attempt {} on {})", it.number, it.worker))
            }
            Self::Attempt(id, attempt) => write!(f, "{} ended: {:?}", label(*id), attempt.end),
            Self::Worker(id, _, Some(it)) => write!(f, "session {id} of {} is at beat {}", it.name, it.beats),
            Self::Worker(id, _, None) => write!(f, "session {id} ends"),
            Self::Quarantine(run, cause) => write!(f, "run {run} is quarantined: {cause}"),
            Self::Action(run, it) => write!(f, "{} of run {run}: {:?} {:?}", it.action, it.task, it.detail),
            Self::Raised(it) => {
                write!(f, "an alert is raised: {} of {:?} {:?}", it.event(), it.workflow, it.task)
            }
            Self::Sent(it) => {
                write!(f, "an alert is done with: {} of {:?} {:?}", it.event(), it.workflow, it.task)
            }
        }
    }
}
