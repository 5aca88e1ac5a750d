//! What a workflow's dependents need of others: that they publish their results, and that they exist.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use porpoise_schema::workflow::{Task, Use, Workflow};
use porpoise_schema::{Project, RunState, keys, record::Subscriptions};
use porpoise_store::{MAX_VALUE_BYTES, Transaction};
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::{self, Db, runs::ids_in};
use crate::{plans::Plans, rules::job::Job, scheduler::Scheduler, time::Now};

/// The names of the tasks that dependents name, by workflow.
type Named<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn named<'a>(tasks: impl Iterator<Item = &'a Task>) -> Named<'a> {
    let mut named = Named::new();
    for upstream in tasks.flat_map(|task| task.body.upstreams()) {
        named.entry(&upstream.workflow).or_default().insert(&upstream.task);
    }
    named
}

/// Subscribes to all that the workflow's dependents name, and records the completions of the runs that are stored.
/// One that is cut short is finished by the next.
///
/// A subscription costs the upstream work and room, so of another project's it takes only what is shared and exists.
pub(crate) async fn subscribe(
    scheduler: &Scheduler,
    project: &Project,
    workflow: &Workflow,
    now: Now,
) -> Result<()> {
    let mut named = named(workflow.every_task());
    if named.keys().any(|upstream| Project::of(upstream) != *project) {
        let read =
            |tx| async move { absent_upstreams(&scheduler.plans, &tx, project, workflow.every_task()).await };
        for (upstream, task) in scheduler.db.transact(read).await?.keys() {
            if let Some(tasks) =
                named.get_mut(upstream.as_str()).filter(|_| Project::of(upstream) != *project)
            {
                tasks.remove(task.as_str());
            }
        }
    }
    for (upstream, tasks) in named.iter().filter(|(_, tasks)| !tasks.is_empty()) {
        let behind = change_subscriptions(&scheduler.db, upstream, |subscribed| {
            let names = tasks.iter().map(|&task| task.to_owned());
            let new = Vec::from_iter(names.filter(|task| subscribed.tasks.binary_search(task).is_err()));
            subscribed.tasks.extend(new.clone());
            subscribed.tasks.sort_unstable();
            subscribed.behind.extend(new);
        });
        let behind = behind.await?.behind;
        if !behind.is_empty() {
            publish_stored(scheduler, upstream, now).await?;
            change_subscriptions(&scheduler.db, upstream, |subscribed| {
                subscribed.behind.retain(|task| !behind.contains(task))
            })
            .await?;
        }
    }
    Ok(())
}

async fn change_subscriptions(
    db: &Db,
    workflow: &str,
    change: impl Fn(&mut Subscriptions),
) -> Result<Subscriptions> {
    let (key, change) = (&keys::subscriptions(workflow), &change);
    let write = db.transact(|tx| async move {
        let before =
            tx.get(key).await?.as_deref().map(storage::dependents::decode_subscriptions).unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        if after.encoded_len() > MAX_VALUE_BYTES {
            return Err(Error::Invalid(format!(
                "dependents name too many tasks of {workflow:?}: depend on fewer"
            )));
        } else if after != before {
            tx.set(key.clone(), after.encode_to_vec());
        }
        Ok(after)
    });
    write.await
}

async fn publish_stored(scheduler: &Scheduler, workflow: &str, now: Now) -> Result<()> {
    for &state in RunState::ALL {
        let mut index = keys::runs_before(Some(workflow), state, None);
        while let Some(page) = scheduler.db.next_page(&mut index).await? {
            let ids = ids_in(&page)?;
            let publish = scheduler.transact(now, &ids, |stx, ids| {
                ids.iter().for_each(|&id| stx.push(id, Job::Publish));
                std::future::ready(Ok(())).boxed()
            });
            publish.await?;
        }
    }
    Ok(())
}

/// In words, what the dependents among `tasks` name and does not exist, by workflow and task.
pub(crate) async fn absent_upstreams<'a>(
    plans: &Plans,
    tx: &Transaction,
    project: &Project,
    tasks: impl Iterator<Item = &'a Task>,
) -> Result<BTreeMap<(String, String), String>> {
    let named = named(tasks);
    let stored = tx.snapshot_get_many(&Vec::from_iter(named.keys().copied().map(keys::workflow))).await?;
    let mut absent = BTreeMap::new();
    for ((workflow, tasks), stored) in named.into_iter().zip(stored) {
        if stored.is_some() && Project::of(workflow) == *project && tasks.iter().all(|task| task.is_empty()) {
            continue;
        }
        let latest = plans.of_version_for((project, Use::Dependent), workflow, stored).await;
        for task in tasks {
            let found =
                latest.clone().and_then(|(_, plan)| if task.is_empty() { Ok(0) } else { plan.find(task) });
            if let Err(Error::NotFound(why)) = found {
                absent.insert((workflow.to_owned(), task.to_owned()), why);
            }
        }
    }
    Ok(absent)
}
