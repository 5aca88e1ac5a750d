//! What an apply warns of: all that a workflow names outside itself, and that would hold up or fail its tasks.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::keys::{self, Key};
use porpoise_schema::workflow::{Body, DEFAULT_GROUP, Task, Use};
use porpoise_schema::{Project, api::MAX_PAGE, record::Semaphore};

use super::pools::no_pool;
use crate::error::{Error, Result};
use crate::storage::{self, Db, decode};
use crate::{plan::Plan, plans::Plans, triggers::dependents::absent_upstreams};

const MAX_WARNINGS: usize = 20;

/// It says nothing of the workflows that are `coming`, which are given by their stored names.
pub(super) async fn of(db: &Db, plans: &Plans, plan: &Plan, coming: &BTreeSet<&str>) -> Result<Vec<String>> {
    let Plan { project, workflow, .. } = plan;
    let tasks = &Vec::from_iter(workflow.every_task().filter(|task| task.enabled));
    let absent =
        db.transact(|tx| async move { absent_upstreams(plans, &tx, project, tasks.iter().copied()).await });
    let effect = |upstream: &str| if Project::of(upstream) == *project { "wait" } else { "fail" };
    let absent = absent
        .await?
        .into_iter()
        .filter(|((name, _), _)| !coming.contains(&**name))
        .map(|((name, _), why)| format!("{why}: what depends on it will {}", effect(&name)));
    let mut all = Vec::from_iter(BTreeSet::from_iter(absent));
    all.extend(missing_pools(db, plan, tasks).await?);
    all.extend(missing_secrets(db, plan, tasks).await?);
    all.extend(missing_vars(db, plan).await?);
    all.extend(missing_calendars(db, plan).await?);
    all.extend(invalid_children(db, plans, project, tasks, coming).await?);
    all.extend(unserved_groups(db, project, tasks).await?);
    if all.len() > MAX_WARNINGS {
        let more = all.split_off(MAX_WARNINGS - 1).len();
        all.push(format!("and {more} more"));
    }
    Ok(all)
}

/// What is stored for each of the first [`MAX_PAGE`] different names.
async fn look_up<'a>(
    db: &Db,
    names: impl Iterator<Item = &'a str>,
    key: impl Fn(&str) -> Key,
) -> Result<BTreeMap<&'a str, Option<Vec<u8>>>> {
    let names = Vec::from_iter(BTreeSet::from_iter(names).into_iter().take(MAX_PAGE));
    let keys = &Vec::from_iter(names.iter().copied().map(key));
    let stored = db.get_many(keys).await?;
    Ok(names.into_iter().zip(stored).collect())
}

async fn missing_pools(db: &Db, plan: &Plan, tasks: &[&Task]) -> Result<Vec<String>> {
    let pools =
        look_up(db, tasks.iter().filter_map(|task| task.pool.as_deref()), |pool| plan.pool_key(pool)).await?;
    let is_made =
        |stored: &[u8]| decode::<Semaphore>(stored).is_ok_and(|semaphore| semaphore.limit.is_some());
    let unmade = pools.into_iter().filter(|(_, stored)| !stored.as_deref().is_some_and(is_made));
    Ok(unmade
        .map(|(pool, _)| format!("{}: its tasks will wait for `porpoise pool set`", no_pool(pool)))
        .collect())
}

async fn missing_secrets(db: &Db, plan: &Plan, tasks: &[&Task]) -> Result<Vec<String>> {
    let of_tasks = tasks.iter().filter_map(|task| task.body.script()).flat_map(|script| &script.secrets);
    let names = of_tasks.chain(plan.workflow.webhook.as_ref().map(|webhook| &webhook.secret));
    let secrets =
        look_up(db, names.map(String::as_str), |name| keys::secret(&plan.project.qualify(name))).await?;
    let missing = secrets.into_iter().filter(|(_, stored)| stored.is_none());
    let warn = |(name, _)| {
        format!("there is no secret {name:?}: what uses it will fail until `porpoise secret set`")
    };
    Ok(missing.map(warn).collect())
}

async fn missing_vars(db: &Db, plan: &Plan) -> Result<Vec<String>> {
    let needed =
        plan.workflow.vars.iter().filter(|(_, is_needed)| **is_needed).map(|(name, _)| name.as_str());
    let vars = look_up(db, needed, |name| keys::var(&plan.project.qualify(name))).await?;
    let missing = vars.into_iter().filter(|(_, stored)| stored.is_none());
    Ok(missing
        .map(|(name, _)| format!("there is no var {name:?}: no run can start until `porpoise var set`"))
        .collect())
}

async fn missing_calendars(db: &Db, plan: &Plan) -> Result<Vec<String>> {
    let of_schedule = plan.workflow.schedule.iter().flat_map(|schedule| &schedule.calendar);
    let names = of_schedule.chain(&plan.workflow.calendars).map(String::as_str);
    let calendars = look_up(db, names, |name| keys::calendar(&plan.project.qualify(name))).await?;
    let missing = calendars.into_iter().filter(|(_, stored)| stored.is_none());
    Ok(missing
        .map(|(name, _)| {
            format!("there is no calendar {name:?}: runs will be missed until `porpoise calendar set`")
        })
        .collect())
}

async fn invalid_children(
    db: &Db,
    plans: &Plans,
    project: &Project,
    tasks: &[&Task],
    coming: &BTreeSet<&str>,
) -> Result<Vec<String>> {
    let mut callers = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        if let Body::Workflow(child) = &task.body
            && let Some(name) = child.literal_name()
            && !coming.contains(&*project.resolve(name))
        {
            callers.entry(name).or_default().push((&task.name, child));
        }
    }
    let mut warnings = Vec::new();
    for (name, stored) in
        look_up(db, callers.keys().copied(), |name| keys::workflow(&project.resolve(name))).await?
    {
        match plans.of_version_for((project, Use::ChildRun), &project.resolve(name), stored).await {
            Ok((_, plan)) => warnings.extend(callers[name].iter().flat_map(|(task, child)| {
                let errors = plan.workflow.param_errors(child).into_iter();
                errors.map(move |error| format!("task {task:?} cannot start workflow {name:?}: {error}"))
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
async fn unserved_groups(db: &Db, project: &Project, tasks: &[&Task]) -> Result<Vec<String>> {
    let on_workers = tasks.iter().filter(|task| !task.body.waits() && task.group != DEFAULT_GROUP);
    let mut groups = BTreeSet::from_iter(on_workers.map(|task| &task.group));
    if !groups.is_empty() {
        let read = |tx| async move {
            let workers = storage::sessions::read_workers(&tx, None, usize::MAX).await?;
            storage::shares::serving(&tx, workers, &[project.clone()].into()).await
        };
        for (_, worker) in db.transact(read).await?.iter().filter(|(_, worker)| !worker.ended) {
            worker.groups.iter().for_each(|group| _ = groups.remove(group));
        }
    }
    let whose = if project.is_default() { String::new() } else { format!(" for project {project:?}") };
    let warn = |group| format!("no worker serves group {group:?}{whose}: its tasks will wait for one");
    Ok(groups.into_iter().map(warn).collect())
}
