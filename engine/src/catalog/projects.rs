//! Making, changing, reading and deleting projects.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::api::{self, MAX_PROJECT_LIMIT, MAX_PROJECT_WEIGHT, MAX_PROJECTS, NewProject};
use porpoise_schema::{Actor, Project, RunState, keys, record};
use porpoise_store::{Direction, Pair, Transaction, counter};
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::format::require_format;
use crate::storage::{self, Db, after_key, decode, is_empty, page_of};
use crate::time::{Now, timestamp};

/// The first format whose gateways obey projects.
const FIRST_FORMAT: u32 = 5;
/// How many projects' tasks a list counts at a time.
const COUNTED_AT_ONCE: usize = 32;

pub struct Projects {
    pub(crate) db: Db,
}

impl Projects {
    /// Makes a project, or replaces all its settings. The names of its groups have been checked.
    pub async fn set(&self, project: &Project, new: &NewProject, by: &Actor, now: Now) -> Result<()> {
        let record = &record::Project {
            updated_at: Some(now.wall),
            updated_by: Some(by.name.clone()),
            ..settings(project, new)?
        };
        while !self.db.transact(|tx| async move { write(&tx, project, record, by, now).await }).await? {}
        Ok(())
    }

    pub async fn get(&self, project: &Project) -> Result<api::Project> {
        self.describe(storage::projects::decode(project, self.db.get(&keys::project(project)).await?)?).await
    }

    /// Fails unless it exists.
    pub async fn require(&self, project: &Project) -> Result<()> {
        self.db.transact(|tx| async move { storage::projects::require(&tx, project).await }).await
    }

    /// Those that are `shown`, in the order of their names.
    pub async fn list(
        &self,
        shown: impl Fn(&Project) -> bool,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Project>> {
        let (default, range) = (Project::default(), after_key(keys::projects(), after.map(key_of)));
        let pick = |(_, stored): &Pair| {
            Ok(Some(decode::<record::Project>(stored)?).filter(|it| shown(&Project::from_stored(&it.name))))
        };
        let mut all = self.db.find((range.clone(), Direction::Forward), limit + 1, pick).await?;
        if let Err(at) = all.binary_search_by(|it| it.name.as_str().cmp(default.as_str()))
            && shown(&default)
            && range.contains(&keys::project(&default))
        {
            all.insert(at, record::Project::new(&default));
        }
        let api::Page { items, next } = page_of(all, limit, |last| last.name.clone());
        let described = stream::iter(items).map(|record| self.describe(record)).buffered(COUNTED_AT_ONCE);
        Ok(api::Page { items: described.try_collect().await?, next })
    }

    /// Deletes a project that has nothing left but its history.
    pub async fn delete(&self, project: &Project, by: &Actor, now: Now) -> Result<()> {
        if project.is_default() {
            return Err(Error::Conflict("project \"default\" cannot be deleted".into()));
        }
        let key = &keys::project(project);
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.db.get(key).await?.ok_or_else(|| storage::projects::no_project(project))?;
        // Tokens may be too many for one transaction.
        let names_it = |(_, stored): &Pair| {
            Ok(record::Token::decode(&**stored)
                .ok()
                .filter(|it| it.projects.iter().any(|it| it == project.as_str())))
        };
        let has_tokens =
            !self.db.find((keys::token_names(), Direction::Forward), 1, names_it).await?.is_empty();
        let delete = self.db.transact(|tx| async move {
            let Some(stored) = tx.get(key).await? else { return Ok(()) };
            let mut held = contents(&tx, project).await?;
            held.extend(has_tokens.then_some("tokens"));
            if !held.is_empty() {
                return Err(Error::Conflict(format!("project {project:?} still has {}", held.join(", "))));
            }
            storage::shares::claim_groups(&tx, project, &groups_of(&stored), &[]).await?;
            storage::grants::clear_project(&tx, project).await?;
            tx.clear(key.clone());
            tx.add(keys::project_count(), -1);
            audit::write(&tx, by, now, Change::new("project.delete", Some(project), project));
            Ok(())
        });
        delete.await
    }

    async fn describe(&self, record: record::Project) -> Result<api::Project> {
        let record::Project { name, groups, limit, weight, updated_at, updated_by } = record;
        let project = &Project::from_stored(&name);
        let count = |tx| async move { storage::shares::count_tasks(&tx, project).await };
        let ((running, queued), updated_at) = (self.db.transact(count).await?, updated_at.map(timestamp));
        Ok(api::Project { name, groups, limit, weight, running, queued, updated_at, updated_by })
    }
}

/// Returns false if it has only made commits begin to count attempts, which the first project needs to be so already.
async fn write(
    tx: &Transaction,
    project: &Project,
    record: &record::Project,
    by: &Actor,
    now: Now,
) -> Result<bool> {
    match storage::shares::read_sharing(tx).await? {
        None => {
            require_format(tx, FIRST_FORMAT, "a project").await?;
            tx.set(keys::sharing(), record::Sharing::default().encode_to_vec());
            return Ok(false);
        }
        Some(sharing) if !sharing.is_complete => storage::shares::count_earlier_attempts(tx).await?,
        Some(_) => storage::shares::recount(tx, project).await?,
    }
    let stored = tx.get(&keys::project(project)).await?;
    if stored.is_none() {
        if counter(tx.get(&keys::project_count()).await?.as_deref()) >= MAX_PROJECTS as i64 {
            return Err(Error::Conflict(format!("an install has at most {MAX_PROJECTS} projects")));
        }
        tx.add(keys::project_count(), 1);
    }
    storage::shares::claim_groups(tx, project, &groups_of(&stored.unwrap_or_default()), &record.groups)
        .await?;
    storage::shares::list_again(tx, project, record).await?;
    tx.set(keys::project(project), record.encode_to_vec());
    audit::write(tx, by, now, Change::new("project.set", Some(project), project).with(words(record)));
    Ok(true)
}

fn groups_of(stored: &[u8]) -> Vec<String> {
    record::Project::decode(stored).unwrap_or_default().groups
}

fn key_of(name: &str) -> keys::Key {
    keys::project(&Project::from_stored(name))
}

fn settings(project: &Project, NewProject { groups, limit, weight }: &NewProject) -> Result<record::Project> {
    let weight = weight.unwrap_or(1);
    if !(1..=MAX_PROJECT_WEIGHT).contains(&weight) {
        return Err(Error::Invalid(format!("a project's weight is from 1 to {MAX_PROJECT_WEIGHT}")));
    }
    if limit.is_some_and(|limit| limit > MAX_PROJECT_LIMIT) {
        return Err(Error::Invalid(format!("a project's limit is at most {MAX_PROJECT_LIMIT}")));
    }
    let groups = BTreeSet::from_iter(groups.iter().cloned()).into_iter().collect();
    Ok(record::Project { groups, limit: *limit, weight, ..record::Project::new(project) })
}

fn words(record::Project { groups, limit, weight, .. }: &record::Project) -> String {
    let limit = limit.map_or("no limit".into(), |limit| format!("limit {limit}"));
    format!("weight {weight}, {limit}, groups {groups:?}")
}

/// What keeps a project from being deleted, in words.
async fn contents(tx: &Transaction, project: &Project) -> Result<Vec<&'static str>> {
    let live = RunState::ALL.iter().filter(|state| !state.has_ended());
    let live = live.map(|&state| ("runs that have not ended", keys::runs_in(project, state, None)));
    let named = [
        ("workflows", keys::workflows_in(project)),
        ("secrets", keys::secrets_in(project)),
        ("pools", keys::pools_in(project)),
        ("vars", keys::vars_in(project)),
        ("calendars", keys::calendars_in(project)),
        ("assets", keys::assets_in(project)),
        ("channels", keys::channels_in(project)),
        ("alert rules", keys::alert_rules_in(project)),
    ];
    let mut held = Vec::new();
    for (what, range) in named.into_iter().chain(live) {
        held.extend((!is_empty(tx, range).await?).then_some(what));
    }
    held.dedup();
    Ok(held)
}
