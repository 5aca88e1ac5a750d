//! Applying many workflows in one commit, and pruning those that their set no longer has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{FutureExt, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use porpoise_schema::api::{self, AppliedWorkflow, Effect};
use porpoise_schema::record::{File, Member, Version};
use porpoise_schema::{Actor, Project, keys, workflow::Workflow};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::drafts::{self, Draft, describe};
use super::warnings;
use crate::error::{Error, Result};
use crate::rules::deploy::{self, is_same_origin};
use crate::storage::{self, Db, audit::Change, decode, decode_optional, format::require_format};
use crate::{blobs::Blobs, plan::Plan, scheduler::Scheduler, time::Now};

/// How many workflows are staged, or looked at for warnings, at a time.
const AT_ONCE: usize = 64;

/// One of the `workflows` of an [`api::Apply`], once it has been checked.
pub struct ParsedFile {
    pub file: String,
    pub source: String,
    pub workflow: Workflow,
    pub files: Vec<File>,
}

pub struct Sets {
    pub(crate) db: Db,
    pub(crate) blobs: Blobs,
    pub(crate) scheduler: Arc<Scheduler>,
}

struct Incoming {
    draft: Draft,
    file: String,
    source: String,
}

/// What is stored, as far as an apply depends on it.
struct Survey {
    /// For each incoming workflow.
    latest: Vec<Option<Version>>,
    members: BTreeMap<String, Member>,
    pruned: Vec<(Member, Version)>,
}

impl Sets {
    /// `parsed` take the place of the request's `workflows`, and have different names.
    pub async fn apply(
        &self,
        project: &Project,
        request: &api::Apply,
        parsed: Vec<ParsedFile>,
        by: &Actor,
        now: Now,
    ) -> Result<api::AppliedWorkflows> {
        let incoming =
            &Vec::from_iter(parsed.into_iter().map(|ParsedFile { file, source, mut workflow, files }| {
                workflow.resolve_upstreams(project);
                let plan = Arc::new(Plan::new(project.clone(), workflow, files));
                Incoming { draft: Draft::new(plan, source.as_bytes(), by, now), file, source }
            }));
        let mut before =
            self.db.transact(|tx| async move { survey(&tx, project, request, incoming).await }).await?;
        let effects = Vec::from_iter(incoming.iter().zip(&before.latest).map(|(new, latest)| match latest {
            None => Effect::Created,
            Some(latest) if new.draft.is(latest) => Effect::Unchanged,
            Some(_) => Effect::Updated,
        }));
        let (versions, warnings) = if request.dry_run {
            let foresee =
                |tx| async move { try_join_all(incoming.iter().map(|it| foreseen(&tx, &it.draft))).await };
            (self.db.transact(foresee).await?, self.warnings(incoming, &effects).await)
        } else {
            let changed = incoming.iter().zip(&effects).filter(|(_, effect)| **effect != Effect::Unchanged);
            let staged = changed.map(|(it, _)| {
                it.draft.stage(&self.blobs, &self.scheduler, it.source.as_bytes(), now).boxed()
            });
            stream::iter(Vec::from_iter(staged)).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            let commit =
                self.db.transact(|tx| async move { commit(&tx, project, request, incoming, by, now).await });
            (commit.await.map_err(explain_size)?, self.warnings(incoming, &[]).await)
        };

        let mut applied = Vec::new();
        for (((new, effect), version), mut warnings) in
            incoming.iter().zip(effects).zip(versions).zip(warnings)
        {
            warnings
                .extend(before.members.remove(&version.name).and_then(|it| deploy::takeover(&it, request)));
            let workflow = api::Workflow { warnings, ..describe(version, None)? };
            applied.push(AppliedWorkflow {
                workflow,
                effect,
                changed: effect != Effect::Unchanged,
                file: new.file.clone(),
            });
        }
        for (Member { file, .. }, version) in before.pruned {
            applied.push(AppliedWorkflow {
                workflow: describe(version, None)?,
                effect: Effect::Deleted,
                changed: true,
                file,
            });
        }
        let is_left = |it: &&Member| !request.prune && deploy::takeover(it, request).is_none();
        let left = before.members.values().filter(is_left).map(|it| Project::plain(&it.workflow).into());
        Ok(api::AppliedWorkflows { items: applied, left: left.collect() })
    }

    /// They may be stored by now, so an error must not say otherwise. `unstored` are the effects of a dry run.
    async fn warnings(&self, incoming: &[Incoming], unstored: &[Effect]) -> Vec<Vec<String>> {
        let coming = incoming.iter().zip(unstored).filter(|(_, effect)| **effect != Effect::Unchanged);
        let coming = &BTreeSet::from_iter(coming.map(|(it, _)| it.draft.version.name.as_str()));
        let each = incoming
            .iter()
            .map(|it| warnings::of(&self.db, &self.scheduler.plans, &it.draft.plan, coming).boxed());
        stream::iter(Vec::from_iter(each))
            .buffered(AT_ONCE)
            .map(Result::unwrap_or_default)
            .collect()
            .boxed()
            .await
    }
}

/// The latest version as it would be.
async fn foreseen(tx: &Transaction, draft: &Draft) -> Result<Version> {
    let name = &draft.version.name;
    match decode_optional::<Version>(tx.snapshot_get(&keys::workflow(name)).await?)? {
        Some(same) if draft.is(&same) => Ok(same),
        _ => Ok(Version { number: storage::versions::next_number(tx, name).await?, ..draft.version.clone() }),
    }
}

async fn read_latest(tx: &Transaction, names: impl Iterator<Item = &String>) -> Result<Vec<Option<Version>>> {
    let stored = tx.snapshot_get_many(&Vec::from_iter(names.map(|name| keys::workflow(name)))).await?;
    stored.into_iter().map(decode_optional).collect()
}

async fn survey(
    tx: &Transaction,
    project: &Project,
    request: &api::Apply,
    incoming: &[Incoming],
) -> Result<Survey> {
    storage::projects::require(tx, project).await?;
    let names = Vec::from_iter(incoming.iter().map(|it| &it.draft.version.name));
    let (latest, mut members) = (read_latest(tx, names.iter().copied()).await?, BTreeMap::new());
    let Some(set) = &request.set else { return Ok(Survey { latest, members, pruned: Vec::new() }) };
    require_format(tx, 5, "applying a set").await?;
    for (_, stored) in tx.range(keys::members_in(project), usize::MAX, Direction::Forward).await? {
        let member: Member = decode(&stored)?;
        members.insert(member.workflow.clone(), member);
    }
    let mut gone = BTreeMap::from_iter(members.iter().filter(|(_, it)| request.prune && it.set == *set));
    names.iter().for_each(|name| _ = gone.remove(name));
    let origin = request.origin.clone().unwrap_or_default();
    let mut origins =
        gone.values().map(|it| (Project::plain(&it.workflow), it.origin.clone().unwrap_or_default()));
    if let Some((name, other)) =
        origins.find(|(_, other)| !request.any_origin && !is_same_origin(other, &origin))
    {
        return Err(Error::Conflict(format!(
            "the set {set:?} has workflow {name:?} from another repository or folder, {}: to prune it all the same, \
             name the set with --set, and to keep the two apart, name another",
            deploy::describe(&other)
        )));
    }
    let versions = read_latest(tx, gone.keys().copied()).await?;
    let pruned =
        gone.into_values().zip(versions).filter_map(|(member, it)| Some((member.clone(), it?))).collect();
    Ok(Survey { latest, members, pruned })
}

async fn commit(
    tx: &Transaction,
    project: &Project,
    request: &api::Apply,
    incoming: &[Incoming],
    by: &Actor,
    now: Now,
) -> Result<Vec<Version>> {
    let Survey { members, pruned, .. } = survey(tx, project, request, incoming).await?;
    for (Incoming { draft, file, .. }, set) in incoming.iter().zip(request.set.iter().cycle()) {
        let (workflow, origin) = (draft.version.name.clone(), request.origin.clone());
        let member = Member { workflow, set: set.clone(), origin, file: file.clone() };
        if members.get(&member.workflow) != Some(&member) {
            tx.set(keys::member(&member.workflow), member.encode_to_vec());
        }
    }
    let deletions = pruned.iter().map(|(Member { workflow, set, .. }, _)| {
        let change = Change::to("workflow.delete", workflow).with(format!("pruned from the set {set}"));
        drafts::delete(tx, workflow, change, by, now)
    });
    try_join_all(Vec::from_iter(deletions)).await?;
    let versions = incoming
        .iter()
        .map(|Incoming { draft, .. }| draft.commit(tx, |number| draft.applied(number), by, now));
    try_join_all(Vec::from_iter(versions)).await
}

fn explain_size(error: Error) -> Error {
    match error {
        Error::Store(porpoise_store::Error::TooLarge { .. }) => Error::Invalid(format!(
            "nothing is stored, since the changes are too many for one commit ({error}): apply the folder in parts"
        )),
        error => error,
    }
}
