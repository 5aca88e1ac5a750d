//! Why a task that asks for `resources` finds no room, in words.

use porpoise_schema::{api::Worker, resources::Resources};

fn total(worker: &Worker) -> Resources {
    worker.resources.unwrap_or_default()
}

pub(super) fn is_large_enough(worker: &Worker, demand: Resources) -> bool {
    demand.fits(total(worker))
}

/// For a task that none of these workers could hold even if it were idle.
pub(super) fn too_large<'a>(
    demand: Resources,
    group: &str,
    workers: impl Iterator<Item = &'a Worker>,
) -> Option<String> {
    let nearest = workers.min_by_key(|it| demand.shortfall(total(it)))?;
    let has = match nearest.resources {
        Some(total) => format!("has {}", total.describe(demand.minus(total))),
        None => "is of a release without `resources`".into(),
    };
    let name = &nearest.name;
    Some(format!(
        "it asks for {demand}, which is more than any worker in group {group} has: the nearest, {name}, {has}"
    ))
}

/// What keeps it from a worker that is large enough.
pub(super) fn lack(demand: Resources, worker: &Worker) -> Option<String> {
    let (name, unused, reserved) = (&worker.name, total(worker).minus(worker.in_use), worker.reserved);
    if !demand.fits(unused) {
        let kept =
            if reserved == demand { ", and keeps what becomes free for a task of this size" } else { "" };
        return Some(format!("{name} has only {} free{kept}", unused.describe(demand.minus(unused))));
    }
    (reserved != demand && !demand.fits(unused.minus(reserved)))
        .then(|| format!("{name} keeps its free room for a task that has waited for {reserved}"))
}
