//! What an apply warns of: all that a workflow names outside itself, and that would hold up or fail its tasks.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{
    api::MAX_PAGE,
    keys::{self, Key},
    record::Gate,
    workflow::{Body, DEFAULT_GROUP, Task, Workflow},
};

use crate::{Engine, Error, error::decode, pools::no_pool};

const MAX_WARNINGS: usize = 20;

impl Engine {
    pub(super) async fn warnings(&self, workflow: &Workflow) -> Result<Vec<String>, Error> {
        let tasks = &Vec::from_iter(workflow.all_tasks().filter(|task| task.enabled));
        let absent =
            self.store.transact(|tx| async move { self.absent_upstreams(&tx, tasks.iter().copied()).await });
        let absent = BTreeSet::from_iter(absent.await?.into_values());
        let mut all = Vec::from_iter(absent.iter().map(|why| format!("{why}: what depends on it will wait")));
        all.extend(self.missing_pools(tasks).await?);
        all.extend(self.missing_secrets(workflow, tasks).await?);
        all.extend(self.unfit_children(tasks).await?);
        all.extend(self.unserved_groups(tasks).await?);
        if all.len() > MAX_WARNINGS {
            let more = all.split_off(MAX_WARNINGS - 1).len();
            all.push(format!("and {more} more"));
        }
        Ok(all)
    }

    /// What is stored for each of the first [`MAX_PAGE`] different names.
    async fn look_up<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        key: fn(&str) -> Key,
    ) -> Result<BTreeMap<&'a str, Option<Vec<u8>>>, Error> {
        let names = Vec::from_iter(BTreeSet::from_iter(names).into_iter().take(MAX_PAGE));
        let keys = &Vec::from_iter(names.iter().copied().map(key));
        let stored = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?;
        Ok(names.into_iter().zip(stored).collect())
    }

    async fn missing_pools(&self, tasks: &[&Task]) -> Result<Vec<String>, Error> {
        let pools = self.look_up(tasks.iter().filter_map(|task| task.pool.as_deref()), keys::pool).await?;
        let is_made = |stored: &[u8]| decode::<Gate>(stored).is_ok_and(|gate| gate.limit.is_some());
        let unmade = pools.into_iter().filter(|(_, stored)| !stored.as_deref().is_some_and(is_made));
        Ok(unmade
            .map(|(pool, _)| format!("{}: its tasks will wait for `porpoise pool set`", no_pool(pool)))
            .collect())
    }

    async fn missing_secrets(&self, workflow: &Workflow, tasks: &[&Task]) -> Result<Vec<String>, Error> {
        let of_tasks = tasks.iter().filter_map(|task| task.body.script()).flat_map(|script| &script.secrets);
        let names = of_tasks.chain(workflow.webhook.as_ref().map(|webhook| &webhook.secret));
        let secrets = self.look_up(names.map(String::as_str), keys::secret).await?;
        let missing = secrets.into_iter().filter(|(_, stored)| stored.is_none());
        let warn = |(name, _)| {
            format!("there is no secret {name:?}: what uses it will fail until `porpoise secret set`")
        };
        Ok(missing.map(warn).collect())
    }

    async fn unfit_children(&self, tasks: &[&Task]) -> Result<Vec<String>, Error> {
        let mut callers = BTreeMap::<_, Vec<_>>::new();
        for task in tasks {
            if let Body::Workflow(child) = &task.body
                && let Some(name) = child.literal_name()
            {
                callers.entry(name).or_default().push((&task.name, child));
            }
        }
        let mut warnings = Vec::new();
        for (name, stored) in self.look_up(callers.keys().copied(), keys::workflow).await? {
            match self.latest(name, stored).await {
                Ok((_, plan)) => warnings.extend(callers[name].iter().flat_map(|(task, child)| {
                    let faults = child.param_faults(&plan.workflow).into_iter();
                    faults.map(move |fault| format!("task {task:?} cannot start workflow {name:?}: {fault}"))
                })),
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => {
                    warnings.push(format!("{error}: task {:?} will fail to start it", callers[name][0].0))
                }
            }
        }
        Ok(warnings)
    }

    /// The default group is left out: it is no typing mistake, and a gateway often has workflows before workers.
    async fn unserved_groups(&self, tasks: &[&Task]) -> Result<Vec<String>, Error> {
        let on_workers = tasks.iter().filter(|task| !task.body.waits() && task.group != DEFAULT_GROUP);
        let mut groups = BTreeSet::from_iter(on_workers.map(|task| &task.group));
        if !groups.is_empty() {
            for (_, worker) in self.sessions().await?.iter().filter(|(_, worker)| !worker.ended) {
                worker.groups.iter().for_each(|group| _ = groups.remove(group));
            }
        }
        let warn = |group| format!("no worker serves group {group:?}: its tasks will wait for one");
        Ok(groups.into_iter().map(warn).collect())
    }
}
