//! The kinds of key as a repair sees them: what it can make again, what it can only empty, and what it must report.

use std::ops::Range;

use foundationdb_tuple::{Element, pack, unpack};

use super::{Key, Kind, all, id, parse_name, parse_run_index_in, under};
use crate::RunId;

/// Indexes and counters that follow from other records.
pub fn derived() -> Vec<Range<Key>> {
    use Kind::*;
    let of_runs = [RunByState, RunByWorkflow, Dated, EndedRuns, VersionRuns, BackfillByProject, RunByTerm];
    let others = [BlobUse, IdempotencyByAge, ScheduleTimer, ProjectCount, ClaimedGroup, AssetUse];
    of_runs.into_iter().chain(others).map(all).collect()
}

/// What only runs that have not ended, and workers, have any of.
pub fn work_in_progress() -> Vec<Range<Key>> {
    use Kind::*;
    let of_tasks =
        [Ready, Timer, Worker, Lease, ConcurrencyLimit, WaitQueue, Holder, Live, Waiter, QueueDepth];
    of_tasks.into_iter().chain([Approval, Sharing, Share, Backlog, ShareClock]).map(all).collect()
}

pub fn session_signals() -> Range<Key> {
    under(super::key(Kind::Signal, 2))
}

pub fn all_subscriptions() -> Range<Key> {
    all(Kind::Subscriptions)
}

pub fn all_completions() -> Range<Key> {
    all(Kind::Completion)
}

pub fn all_tokens() -> Range<Key> {
    all(Kind::Token)
}

pub fn all_deliveries() -> Range<Key> {
    all(Kind::Delivery)
}

pub fn all_objects() -> Range<Key> {
    all(Kind::Object).start..all(Kind::DeadObject).end
}

pub fn all_workflow_run_indexes() -> Range<Key> {
    all(Kind::RunByWorkflow)
}

/// The workflow and the state in a key of the index of a workflow's runs.
pub fn parse_workflow_run_index(key: &[u8]) -> Option<(String, i32)> {
    unpack::<(u32, String, i32, foundationdb_tuple::Bytes)>(key).ok().map(|parts| (parts.1, parts.2))
}

/// The state in a key of the index of all runs.
pub fn parse_run_index_state(key: &[u8]) -> Option<i32> {
    parse_run_index_in(key).map(|(_, state, _)| state.into())
}

/// A run's record, and all that is stored beneath it.
pub fn whole_run(run: RunId) -> Range<Key> {
    super::run(run)..under(super::run(run)).end
}

/// The run that a key of [`whole_run`] or of a log belongs to.
pub fn parse_run_of(key: &[u8]) -> Option<RunId> {
    [Kind::Run, Kind::Log].iter().find(|kind| key.starts_with(&pack(&(**kind as u32))))?;
    id(unpack::<Vec<Element>>(key).ok()?.get(1)?.as_bytes()?)
}

/// What a key that people make by name is, and its name.
pub fn parse_named(key: &[u8]) -> Option<(&'static str, String)> {
    let kinds = [
        (Kind::Workflow, "workflow"),
        (Kind::Secret, "secret"),
        (Kind::TokenName, "token"),
        (Kind::Pool, "pool"),
        (Kind::Project, "project"),
        (Kind::Schedule, "schedule"),
        (Kind::Var, "var"),
        (Kind::Calendar, "calendar"),
        (Kind::Asset, "asset"),
        (Kind::State, "the state of"),
        (Kind::Channel, "channel"),
        (Kind::AlertRule, "alert rule"),
    ];
    let (_, what) = kinds.into_iter().find(|(kind, _)| key.starts_with(&pack(&(*kind as u32))))?;
    Some((what, parse_name(key)?))
}
