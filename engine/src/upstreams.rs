//! What a workflow needs of others: that they tell of their runs, and that they exist.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use porpoise_schema::{
    RunState, keys,
    record::{JobKind, Wanted},
    workflow::{Task, Workflow},
};
use porpoise_store::{MAX_VALUE_BYTES, Transaction};
use prost::Message;

use crate::{
    Engine, Error, Now,
    graph::RUN,
    keeping::runs::ids_in,
    step::{job, read_wanted},
};

/// The names of the wanted tasks, by workflow.
type Named<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn named<'a>(tasks: impl Iterator<Item = &'a Task>) -> Named<'a> {
    let mut named = Named::new();
    for upstream in tasks.flat_map(|task| task.body.upstreams()) {
        named.entry(&upstream.workflow).or_default().insert(&upstream.task);
    }
    named
}

impl Engine {
    /// Has all that the workflow's dependents name marked from now on, and marks it for the runs that are stored.
    /// One that is cut short is finished by the next.
    pub(crate) async fn want_upstreams(&self, workflow: &Workflow, now: Now) -> Result<(), Error> {
        for (upstream, tasks) in &named(workflow.all_tasks()) {
            let behind = self.change_wanted(upstream, |wanted| {
                let new = tasks
                    .iter()
                    .map(|&task| task.to_owned())
                    .filter(|task| wanted.tasks.binary_search(task).is_err());
                let new = Vec::from_iter(new);
                wanted.tasks.extend(new.clone());
                wanted.tasks.sort_unstable();
                wanted.behind.extend(new);
            });
            let behind = behind.await?.behind;
            if !behind.is_empty() {
                self.publish_stored(upstream, now).await?;
                self.change_wanted(upstream, |wanted| wanted.behind.retain(|task| !behind.contains(task)))
                    .await?;
            }
        }
        Ok(())
    }

    async fn change_wanted(&self, workflow: &str, change: impl Fn(&mut Wanted)) -> Result<Wanted, Error> {
        let (key, change) = (&keys::wanted(workflow), &change);
        let write = self.store.transact(|tx| async move {
            let before = tx.get(key).await?.as_deref().map(read_wanted).unwrap_or_default();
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

    async fn publish_stored(&self, workflow: &str, now: Now) -> Result<(), Error> {
        for &state in RunState::ALL {
            let mut index = keys::runs_before(Some(workflow), state, None);
            while let Some(page) = self.next_page(&mut index).await? {
                let ids = ids_in(&page)?;
                let publish = self.step(now, &ids, |step, ids| {
                    ids.iter().for_each(|&id| step.push(id, job(JobKind::Publish, RUN, 0)));
                    std::future::ready(Ok(())).boxed()
                });
                publish.await?;
            }
        }
        Ok(())
    }

    /// In words, what the dependents among `tasks` name and does not exist, by workflow and task.
    pub(crate) async fn absent_upstreams<'a>(
        &self,
        tx: &Transaction,
        tasks: impl Iterator<Item = &'a Task>,
    ) -> Result<BTreeMap<(String, String), String>, Error> {
        let named = named(tasks);
        let stored = tx.snapshot_get_many(&Vec::from_iter(named.keys().copied().map(keys::workflow))).await?;
        let mut absent = BTreeMap::new();
        for ((workflow, tasks), stored) in named.into_iter().zip(stored) {
            if stored.is_some() && tasks.iter().all(|task| task.is_empty()) {
                continue;
            }
            let latest = self.latest(workflow, stored).await;
            for task in tasks {
                let found = latest
                    .clone()
                    .and_then(|(_, plan)| if task.is_empty() { Ok(0) } else { plan.find(task) });
                if let Err(Error::NotFound(why)) = found {
                    absent.insert((workflow.to_owned(), task.to_owned()), why);
                }
            }
        }
        Ok(absent)
    }
}
