//! The promises, and how a broken one is reported.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// A start, a cancel or an approval that was answered is in the store.
    Acknowledged,
    OneRunAKey,
    /// Each instant has one run, or is recorded as skipped where its policy allows that.
    Instants,
    /// A backfill runs each instant once, within its limit.
    Backfills,
    /// What has ended changes only through a retry, which runs exactly what did not succeed and what follows.
    FinalIsFinal,
    /// A retry or a mark in a run that goes on reaches each failure that it is aimed at, and stops no task that runs.
    Amendments,
    /// The commit of a failure or of lateness raises one alert for it, and no alert is dropped unsent.
    Alerts,
    /// Pools and concurrency limits are never exceeded, leak no slot and leave none free while anyone waits. No claim
    /// passes a project's limit.
    Limits,
    /// A dependent ends only for a cause, and misses none.
    Dependents,
    /// A handler runs if and only if its event has come, and its run ends after it.
    Handlers,
    /// A task is decided once, after its needs, and as its `when` says.
    Edges,
    /// Each attempt is claimed once, after the one before it has ended, and starts only where it was claimed.
    OneClaim,
    OneStart,
    /// A function is given its run's param, its item, and what its needs returned.
    Arguments,
    /// Items start in order and within their limit, and their task ends as they do.
    Items,
    /// An approval ends as it was answered, by different people who agree, and a `workflow` task as and after its one child does.
    Waits,
    /// The commit of a success counts one update, and each update is in one run of each workflow that it triggers.
    Assets,
    /// Only the commit that ends a successful run saves the state, never for a backfill or an older run.
    State,
    /// Two attempts of a task are alive together only if one is on a frozen machine.
    NoOverlap,
    AtMostOnce,
    /// What is recorded for an attempt is what that attempt did.
    OwnResult,
    /// Failures use up retries, and losses do not.
    Retries,
    /// Nothing is claimed for a halted or paused run, and nothing is cancelled in any other.
    Halts,
    /// A run's final state follows from its tasks'.
    RunState,
    /// The queue, the held attempts, the leases and the timers agree with the tasks' records.
    Agreement,
    ClaimOrder,
    /// The attempts of a session never ask for more than its worker has.
    Room,
    /// Later tasks do not go on taking the room that an earlier one waits for.
    Starvation,
    /// A worker gets only the projects that its claimed groups and its token allow.
    Separation,
    /// No project gets more than one slot past its share while another waits for it.
    Shares,
    /// A session ends only after a whole lease without a renewal, and a short outage costs no attempt.
    Leases,
    /// No commit of the older release lands once a migration has begun.
    Fence,
    /// Nothing panics, and no run is quarantined.
    NoCrash,
    /// Once the faults stop, all runs end and nothing is left.
    AllEnds,
    /// Once the faults stop, a new run succeeds.
    WorkSucceeds,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{check:?}: {detail}")]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

pub(crate) type CheckResult = Result<(), Violation>;
