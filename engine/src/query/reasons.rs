//! Why a task is not running, in words.
//!
//! A reason that a commit settles is stored with the task. These are the ones that depend on other
//! records, which would be stale if they were stored.

use std::time::Duration;

use porpoise_schema::record::{Halt, Items, JobIds, Pause, Quarantine, Run, Semaphore, Stage};
use porpoise_schema::{RunId, api::Worker, units::format_duration, workflow::Task};

use super::room;
use super::standing::{Barrier, Seen, Standing};
use crate::{catalog::no_pool, time::timestamp};

/// How many needs or workers a reason names.
pub(super) const NAMED: usize = 5;

/// A run's own reason, with what it is doing if that is anything but running its tasks.
pub(super) fn run(run: &Run) -> Option<String> {
    let doing = match (run.stage(), run.pause()) {
        _ if run.state().has_ended() => None,
        _ if run.verdict.is_some() => Some(format!("it ends as {} once its handlers have", run.verdict())),
        _ if run.halt() != Halt::None => Some("stopping its tasks".into()),
        (Stage::Resetting, _) => Some("its retry is being prepared".into()),
        (Stage::InLine, _) => Some(match run.concurrency_key() {
            "" => "its workflow's concurrency limit is reached".into(),
            key => format!("its workflow's concurrency limit is reached for the key {key:?}"),
        }),
        (Stage::Going, Pause::Parent) => Some("its parent is paused".into()),
        (Stage::Going, _) => None,
    };
    joined([run.reason.clone(), doing])
}

pub(super) fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    parts.into_iter().flatten().reduce(|all, part| format!("{all}; {part}"))
}

pub(super) fn holders(semaphore: &Semaphore, oldest: &[RunId]) -> String {
    let mut names = Vec::from_iter(oldest.iter().map(RunId::to_string));
    let (Semaphore { held, waiting, .. }, limit) = (semaphore, semaphore.limit());
    names.extend(
        (*held as usize > oldest.len()).then(|| format!("and {} more", *held as usize - oldest.len())),
    );
    format!("{held} of {limit} under way ({}), {waiting} waiting", names.join(", "))
}

pub(super) fn pool(name: &str, semaphore: &Semaphore) -> String {
    match semaphore.limit {
        None => format!("{}: make it with `porpoise pool set`", no_pool(name)),
        Some(limit) => format!(
            "waiting for a place in pool {name}: {} of {limit} in use, {} waiting",
            semaphore.held, semaphore.waiting
        ),
    }
}

pub(super) fn quarantine(record: &Quarantine) -> String {
    let (until, cause) = (timestamp(record.next_try_at), &record.cause);
    format!("the run is set aside until {until:.0}: {cause}; `porpoise cancel` gives it up")
}

/// `open` are needs known not to have ended, and `unseen` counts those that were not looked at.
pub(super) fn pending(open: &[&str], unseen: usize) -> String {
    let more = open.len().saturating_sub(NAMED) + unseen;
    let named = open[..open.len().min(NAMED)].join(", ");
    match (open.is_empty(), more, unseen) {
        (true, 0, _) => "all that it needs has ended; it is about to be decided".into(),
        (true, ..) => format!("waiting for up to {more} of its needs"),
        (false, 0, _) => format!("waiting for {named}"),
        (false, _, 0) => format!("waiting for {named} and {more} more"),
        (false, ..) => format!("waiting for {named} and up to {more} more"),
    }
}

/// For a task that has ended without a success of its own.
pub(super) fn abandoned_jobs(jobs: &JobIds) -> Option<String> {
    let open = jobs.may_be_running();
    let (noun, pronoun) = if open.len() == 1 { ("job", "it") } else { ("jobs", "them") };
    (!open.is_empty()).then(|| {
        format!(
            "its {noun} {} may still be running: kill {pronoun} in the cluster, or retry the task",
            open.join(", ")
        )
    })
}

pub(super) fn progress(&Items { count, started, ended, failed, .. }: &Items) -> String {
    let failures = if failed > 0 { format!(", {failed} of them failed") } else { String::new() };
    format!("{ended} of {count} items have ended{failures}; {} are under way", started - ended)
}

pub(super) fn unstarted_item(task: &Task, ahead: u32) -> String {
    let limit = task.for_each.as_ref().map_or(0, |for_each| for_each.limit);
    format!("its `for_each` has a limit of {limit} at once, and it is number {} in line", ahead + 1)
}

pub(super) fn queued(task: &Task, standing: &Standing) -> String {
    if task.body.waits() {
        return "it is about to begin".into();
    }
    if standing.share.room() == 0 {
        return at_limit(standing);
    }
    let (group, task_type) = (&task.group, task.body.worker_type());
    let in_group = standing.workers.iter().filter(|it| it.worker.groups.contains(group));
    let runs_it = |it: &&Seen| it.worker.task_types.iter().any(|it| it == task_type);
    let (in_group, barred): (Vec<_>, Vec<_>) = in_group.partition(|it| it.barrier.is_none());
    let able = Vec::from_iter(standing.able(task));
    let demand = task.demand();
    if able.is_empty() {
        if let Some(why) = room::too_large(demand, group, standing.of_any_size(task).map(|it| &it.worker)) {
            return why;
        }
        let barriers = barred.into_iter().filter(|it| in_group.is_empty() || runs_it(it));
        let lack = task.body.requirement().map(|it| format!(": none has {it}")).unwrap_or_default();
        return match barriers.filter_map(|it| it.barrier.as_ref()).min() {
            Some(barrier) => barred_from(group, barrier, standing),
            None if in_group.is_empty() => format!("no worker serves group {group}"),
            None => format!("no worker in group {group} runs {}{lack}", task.body.worker_ability()),
        };
    }
    let workers = able.iter().map(|it| &it.worker);
    let has_slot = |worker: &Worker| worker.responding && worker.running < worker.capacity;
    if let Some(free) = workers.clone().find(|it| has_slot(it) && room::lack(demand, it).is_none()) {
        return format!("worker {} has a free slot and is taking tasks in order of priority", free.name);
    }
    let why_not = |it| room::lack(demand, it).filter(|_| has_slot(it)).unwrap_or_else(|| unavailable(it));
    let mut each: Vec<_> = workers.take(NAMED).map(why_not).collect();
    if able.len() > NAMED {
        each.push(format!("and {} more", able.len() - NAMED));
    }
    each.extend(share(standing, &able));
    let asks = demand.if_any().map(|demand| format!("it asks for {demand}, and ")).unwrap_or_default();
    format!("{asks}no worker in group {group} can take it now: {}", each.join("; "))
}

fn at_limit(Standing { project, share, .. }: &Standing) -> String {
    let remedy = format!("an admin raises it with `porpoise project set {project} --limit N`");
    match share.settings.limit.unwrap_or_default() {
        0 => format!("project {project} has a limit of 0, which holds all its tasks: {remedy}"),
        limit => format!(
            "project {project} is at its limit, with {} of {limit} tasks running: {remedy}",
            share.running()
        ),
    }
}

/// A claimed group other than the task's own is not named, since its name may be another project's.
fn barred_from(group: &str, barrier: &Barrier, Standing { project, share, .. }: &Standing) -> String {
    let listed = String::from_iter(share.settings.groups.iter().map(|group| format!(" --group {group}")));
    let why = match barrier {
        Barrier::Token => format!(
            "their tokens are for other projects, or their release is older than projects; start one with a token from \
             `porpoise token create NAME --role worker --group {group} --projects {project}`"
        ),
        Barrier::Claimed(claimed) if claimed == group => format!(
            "the group is claimed, and this project does not list it; an admin can add it with \
             `porpoise project set {project}{listed} --group {group}`"
        ),
        Barrier::Claimed(_) => {
            "they also have a claimed group that this project does not list; start one that has none".into()
        }
    };
    format!("no worker in group {group} may run tasks of project {project}: {why}")
}

/// If other projects hold slots of these workers.
fn share(Standing { project, share, .. }: &Standing, able: &[&Seen]) -> Option<String> {
    let all: u32 = able.iter().map(|it| it.worker.running).sum();
    let others: u32 = able.iter().map(|it| it.held_by_others).sum();
    let (own, weight) = (all - others, share.settings.weight);
    (others > 0).then(|| {
        format!(
            "project {project} shares them with other projects, and has {own} of the {all} slots in use; its share \
             follows its weight of {weight}, which an admin raises with `porpoise project set {project} --weight N`"
        )
    })
}

fn unavailable(worker: &Worker) -> String {
    let Worker { name, running, slots, .. } = worker;
    match &worker.limited_by {
        _ if !worker.responding => silent(worker),
        Some(why) if running < slots || worker.drained => {
            format!("{name} is held back, {why} ({running} of {slots} slots in use)")
        }
        _ => format!("{name} is full ({running} of {slots} slots in use)"),
    }
}

pub(super) fn silent(worker: &Worker) -> String {
    let lease = format_duration(Duration::from_millis(worker.lease_ms));
    format!(
        "{} has not been heard from since {:.0}, and counts as lost after {lease}",
        worker.name, worker.last_heartbeat
    )
}
