//! Projects' shares, the backlog, and the groups that projects claim.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use porpoise_schema::Project;
use porpoise_schema::keys::{self, Backlog, Ready, SharePart};
use porpoise_schema::record::{self, Charge, Due, Held, Lease, Listing, Sharing};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;

use super::{decode::decode_optional, sessions};
use crate::error::{Result, damaged};
use crate::rules::scope::{self, SHARED, Scope};
use crate::rules::share::{Account, Share};
use crate::rules::{backlog::Listed, shards::Claimants};

/// By group and task type.
pub(crate) type Listings = BTreeMap<(String, String), Listed>;

pub(crate) async fn read_sharing(tx: &Transaction) -> Result<Option<Sharing>> {
    let stored = tx.get(&keys::sharing()).await?;
    Ok(stored.map(|bytes| Sharing::decode(&*bytes).unwrap_or_default()))
}

/// A project whose settings are damaged runs nothing until they are set again, and holds up no other.
fn settings_of((project, stored): (&Project, Option<Vec<u8>>)) -> record::Project {
    match decode_optional(stored) {
        Ok(settings) => settings.unwrap_or_else(|| record::Project::new(project)),
        Err(_) => record::Project { limit: Some(0), ..record::Project::new(project) },
    }
}

/// By snapshot reads.
pub(crate) async fn read(tx: &Transaction, project: &Project) -> Result<(Share, Listings)> {
    let key = keys::project(project);
    let (settings, parts) = tokio::try_join!(
        tx.snapshot_get(&key),
        tx.snapshot_range(keys::share(project), usize::MAX, Direction::Forward)
    )?;
    let settings = settings_of((project, settings));
    let (mut share, mut listings) = (Share { settings, accounts: Vec::new() }, Listings::new());
    for (key, value) in parts {
        match SharePart::parse(&key).ok_or_else(|| damaged("a key of a project's share"))?.1 {
            SharePart::Running { class, group } => {
                share.account(&class, &group).stored.running = counter(Some(&value))
            }
            SharePart::Due { class, group } => {
                share.account(&class, &group).stored.due = Due::decode(&*value).unwrap_or_default()
            }
            SharePart::Listing { group, task_type } => {
                let stored = Some(Listing::decode(&*value).unwrap_or_default().entries);
                listings.insert((group, task_type), Listed { stored, ..Listed::default() });
            }
        }
    }
    share.accounts.iter_mut().for_each(|account| account.turn = account.stored);
    Ok((share, listings))
}

/// How many projects list each of these groups. It conflicts with any change to that.
pub(crate) async fn count_claimants<'a>(
    tx: &Transaction,
    workers: &[&'a record::Worker],
) -> Result<BTreeMap<&'a str, usize>> {
    let groups = BTreeSet::from_iter(workers.iter().flat_map(|it| &it.groups).map(String::as_str));
    let keys = Vec::from_iter(groups.iter().copied().map(keys::claimed_group));
    let stored = tx.snapshot_get_many(&keys).await?;
    keys.into_iter().for_each(|key| tx.conflict_on(key));
    Ok(groups.into_iter().zip(stored).map(|(group, it)| (group, counter(it.as_deref()) as usize)).collect())
}

/// The projects that list each of these groups, if any do.
pub(crate) async fn read_claimants(tx: &Transaction, groups: &BTreeSet<String>) -> Result<Claimants> {
    let counts =
        tx.snapshot_get_many(&Vec::from_iter(groups.iter().map(|it| keys::claimed_group(it)))).await?;
    let claimed = groups.iter().zip(counts).filter(|(_, count)| count.is_some());
    let reads = claimed.map(|(group, _)| async move {
        let entries = tx.snapshot_range(keys::claimants(group), usize::MAX, Direction::Forward).await?;
        Ok((group.clone(), entries.iter().filter_map(|(key, _)| keys::parse_claimant(key)).collect()))
    });
    try_join_all(reads).await.map(Claimants::from_iter)
}

/// Makes `groups` those that a project claims. `earlier` are those that it did.
pub(crate) async fn claim_groups(
    tx: &Transaction,
    project: &Project,
    earlier: &[String],
    groups: &[String],
) -> Result<()> {
    for group in groups.iter().filter(|group| !earlier.contains(group)) {
        tx.set(keys::claimant(group, project), Vec::new());
        tx.add(keys::claimed_group(group), 1);
    }
    for group in earlier.iter().filter(|group| !groups.contains(group)) {
        tx.clear(keys::claimant(group, project));
        match counter(tx.get(&keys::claimed_group(group)).await?.as_deref()) {
            ..=1 => tx.clear(keys::claimed_group(group)),
            _ => tx.add(keys::claimed_group(group), -1),
        }
    }
    if earlier != groups {
        [keys::ready_signal(), keys::worker_signal()].into_iter().for_each(|key| tx.add(key, 1));
    }
    Ok(())
}

/// Puts a project's queues at the front of the backlogs that its new settings call for. The next claim puts them in
/// their places. It conflicts only with a queue that begins meanwhile, so that a busy project cannot keep it from committing.
pub(crate) async fn list_again(
    tx: &Transaction,
    project: &Project,
    settings: &record::Project,
) -> Result<()> {
    tx.add(keys::ready_signal(), 1);
    if project.is_default() {
        return Ok(());
    }
    let mut unread = keys::ready_in(project);
    while let Some((key, _)) = tx.snapshot_range(unread.clone(), 1, Direction::Forward).await?.pop() {
        let queue = Ready::parse(&key).ok_or_else(|| damaged("a key in the queue"))?.queue;
        let found = keys::ready_of_type(&queue.group, &queue.task_type);
        tx.conflict_on_range(unread.start..found.start);
        unread.start = found.end;
        for class in scope::classes(settings) {
            let (class, group, task_type) =
                (class.into(), Project::plain(&queue.group).into(), queue.task_type.clone());
            let entry =
                Backlog { class, group, task_type, due: 0, project: project.clone(), shard: 0, serial: 0 };
            tx.set(entry.key(), Vec::new());
        }
    }
    tx.conflict_on_range(unread);
    Ok(())
}

/// The attempts that all workers hold, by a snapshot read.
async fn count_held(tx: &Transaction) -> Result<u64> {
    let workers = sessions::read_workers(tx, None, usize::MAX).await?;
    let leases = tx.snapshot_get_many(&Vec::from_iter(workers.iter().map(|it| keys::lease(it.0)))).await?;
    let leases = leases.into_iter().filter_map(|stored| decode_optional::<Lease>(stored).ok()?);
    Ok(leases.map(|lease| u64::from(lease.held)).sum())
}

/// Counts the attempts that were running before there was a [`Sharing`], which an earlier commit must have written.
/// Every commit since then changes the leases and the counters alike, so what they differ by needs no conflict.
pub(crate) async fn count_earlier_attempts(tx: &Transaction) -> Result<()> {
    let default = &Project::default();
    let (held, (share, _)) = tokio::try_join!(count_held(tx), read(tx, default))?;
    let counted: i64 = share.accounts.iter().map(|account| account.turn.running).sum();
    let earlier = SharePart::Running { class: SHARED.into(), group: String::new() };
    if held as i64 != counted {
        tx.add(earlier.key(default), held as i64 - counted);
    }
    tx.set(keys::sharing(), Sharing { is_complete: true }.encode_to_vec());
    Ok(())
}

/// Corrects a project's counters by the attempts that workers hold, since one whose record was damaged has been taken off
/// those of `default` instead. Other commits change both alike, so it need conflict only with another recount.
pub(crate) async fn recount(tx: &Transaction, project: &Project) -> Result<()> {
    let (mut share, _) = read(tx, project).await?;
    if share.accounts.iter().all(|account| account.stored.running == 0) {
        return Ok(());
    }
    share.accounts.iter_mut().for_each(|account| account.turn.running = 0);
    let stored = tx.snapshot_range(keys::all_leases(), usize::MAX, Direction::Forward).await?;
    for (_, held) in stored.iter().filter(|(key, _)| keys::parse_held(key).is_some()) {
        // It may be this project's, which must not pass its limit.
        let Ok(Held { charge, .. }) = Held::decode(&**held) else { return Ok(()) };
        let Charge { project: owner, class, group, .. } = charge.unwrap_or_default();
        if Project::from_stored(&owner) == *project {
            share.account(&class, &group).turn.running += 1;
        }
    }
    tx.conflict_on(keys::project(project));
    for Account { class, group, turn, stored } in share.accounts {
        if turn.running != stored.running {
            tx.add(SharePart::Running { class, group }.key(project), turn.running - stored.running);
        }
    }
    Ok(())
}

/// Those of these workers that may serve any of `projects`.
pub(crate) async fn serving<T>(
    tx: &Transaction,
    mut workers: Vec<(T, record::Worker)>,
    projects: &BTreeSet<Project>,
) -> Result<Vec<(T, record::Worker)>> {
    let records = Vec::from_iter(workers.iter().map(|(_, worker)| worker));
    let keys = Vec::from_iter(projects.iter().map(keys::project));
    let (claimants, stored) = tokio::join!(count_claimants(tx, &records), tx.snapshot_get_many(&keys));
    let (claimants, settings) = (claimants?, Vec::from_iter(projects.iter().zip(stored?).map(settings_of)));
    let serves = Vec::from_iter(records.iter().map(|worker| {
        let scope = Scope::of(worker, |group| claimants[group]);
        projects.iter().zip(&settings).any(|(project, settings)| scope.admits(project, settings))
    }));
    let mut serves = serves.into_iter();
    workers.retain(|_| serves.next() == Some(true));
    Ok(workers)
}

/// How many of a project's tasks are running, and how many are queued.
pub(crate) async fn count_tasks(tx: &Transaction, project: &Project) -> Result<(u64, u64)> {
    let depths = tx.snapshot_range(keys::queue_depths_in(project), usize::MAX, Direction::Forward).await?;
    let queued = depths.iter().map(|(_, depth)| counter(Some(depth)).max(0) as u64).sum();
    if project.is_default() && !read_sharing(tx).await?.is_some_and(|it| it.is_complete) {
        return Ok((count_held(tx).await?, queued));
    }
    Ok((read(tx, project).await?.0.running(), queued))
}
