//! Repairing runs: deleting those that may lack a part, and indexing the rest.

use std::collections::BTreeSet;

use porpoise_schema::record::{File, Run, Task};
use porpoise_schema::{Digest, Project, RunId, RunState, expr::MASK, keys};
use porpoise_store::{KeyRange, Write};

use super::catalog::{self, Versions};
use super::{state::Repair, work};
use crate::error::{Result, damaged};
use crate::storage::{decode, decode_optional};

#[derive(Default)]
pub(super) struct Survey {
    /// Of the runs in the lost ranges, those that an index shows to have ended.
    ended: BTreeSet<RunId>,
    /// A run that may not have ended is gone, or lacks a file.
    pub(super) has_lost_work: bool,
}

/// Learns from the indexes which runs were in the lost ranges.
pub(super) async fn survey(repair: &mut Repair<'_>) -> Result<Survey> {
    let mut survey = Survey::default();
    let indexes = [keys::all_run_indexes(), keys::all_workflow_run_indexes()];
    survey.has_lost_work = indexes.iter().chain([&keys::all_runs()]).all(|range| repair.is_lost(range));
    for mut unread in indexes {
        while let Some(page) = repair.page(&mut unread).await? {
            for (key, _) in page {
                let id = keys::parse_run_index(&key).ok_or_else(|| damaged("a key in the index of runs"))?;
                if repair.is_lost(&keys::whole_run(id)) {
                    let (workflow, state) = keys::parse_workflow_run_index(&key).unzip();
                    let state = state.or_else(|| keys::parse_run_index_state(&key));
                    let has_ended =
                        state.and_then(|it| RunState::try_from(it).ok()).is_some_and(|it| it.has_ended());
                    survey.ended.extend(has_ended.then_some(id));
                    repair.losses.runs.insert(id, workflow);
                }
            }
        }
    }
    Ok(survey)
}

/// The next run that has any key in `unread`, which moves past it.
async fn next_run(repair: &Repair<'_>, unread: &mut KeyRange) -> Result<Option<(RunId, Option<Run>)>> {
    let Some((key, stored)) = repair.db.first(unread).await? else { return Ok(None) };
    let id = keys::parse_run_of(&key).ok_or_else(|| damaged("a run's key"))?;
    unread.start = keys::whole_run(id).end;
    // One that cannot be read is of no use either.
    Ok(Some((id, decode_optional((key == keys::run(id)).then_some(stored)).ok().flatten())))
}

/// Whether it keeps any true value beside a masked one, which would otherwise pass for true.
async fn has_sealed(repair: &Repair<'_>, id: RunId) -> Result<bool> {
    let mut unread = keys::tasks_from(id, 0);
    while let Some(page) = repair.db.next_page(&mut unread).await? {
        if page.iter().any(|(_, stored)| decode::<Task>(stored).is_ok_and(|task| task.sealed_bytes > 0)) {
            return Ok(true);
        }
    }
    let params = repair.db.get(&keys::params(id)).await?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&params).contains(MASK))
}

/// Whether an artifact is gone. It also makes the run a user of the artifacts, and its project an owner.
async fn hold_artifacts(repair: &mut Repair<'_>, id: RunId, project: &Project) -> Result<bool> {
    let mut lacks_any = false;
    for mut unread in [keys::artifacts_of(id, 0..u32::MAX), keys::kept_blobs(id)] {
        while let Some(page) = repair.db.next_page(&mut unread).await? {
            for (_, stored) in page {
                let digest = Digest::try_from(decode::<File>(&stored)?.digest.as_slice()).map_err(damaged)?;
                lacks_any |= !repair.has(&keys::blob(digest)).await?;
                repair.set(keys::artifact_use(digest, id), &()).await?;
                repair.set(keys::blob_owner(digest, project), &()).await?;
            }
        }
    }
    Ok(lacks_any)
}

pub(super) async fn drop_broken(
    repair: &mut Repair<'_>,
    survey: &mut Survey,
    versions: &mut Versions,
) -> Result<()> {
    let mut unread = keys::all_runs();
    while let Some((id, run)) = next_run(repair, &mut unread).await? {
        let Some(run) = run else {
            // Without a record it is in the list already, or else retention was deleting it.
            if repair.has(&keys::run(id)).await? {
                repair.losses.runs.entry(id).or_default();
            }
            repair.set(keys::discarded(id), &()).await?;
            continue;
        };
        // One that was given up as unreadable may name none, and then counts as having lost it.
        let definition = Digest::try_from(run.definition_blob()).unwrap_or(Digest([0; 32]));
        let has_version = repair.has(&keys::version(run.versioned(), run.version)).await?;
        catalog::note_version(versions, run.versioned(), run.version, !has_version && run.version != 0);
        let lacks_sealed =
            repair.is_lost(&keys::sealed_of(id)) && (run.sealed_bytes > 0 || has_sealed(repair, id).await?);
        if repair.is_lost(&keys::whole_run(id))
            || lacks_sealed
            || !repair.has(&keys::blob(definition)).await?
        {
            survey.ended.extend(run.state().has_ended().then_some(id));
            repair.losses.runs.insert(id, Some(run.workflow));
            continue;
        }
        if !has_version {
            let kept = File { digest: definition.0.into(), ..File::default() };
            repair.set(keys::kept_blob(id, &definition.0), &kept).await?;
            repair.set(keys::artifact_use(definition, id), &()).await?;
        }
        let lacks_artifacts = hold_artifacts(repair, id, &run.project()).await?;
        survey.has_lost_work |= !run.state().has_ended() && (lacks_artifacts || !has_version);
        if lacks_artifacts {
            repair.losses.artifacts_of_runs.insert(id);
            repair.record_action(id, "artifacts", "some of its artifacts were lost").await?;
        }
        let [_, logs, _] = keys::run_ranges(id);
        if repair.is_lost(&logs) {
            // A log with a hole in it would pass for whole.
            repair.clear([logs]).await?;
            repair.losses.logs_of_runs.insert(id);
            repair.record_action(id, "logs", "its logs were lost").await?;
        }
    }
    survey.has_lost_work |= repair.losses.runs.keys().any(|id| !survey.ended.contains(id));
    for ids in Vec::from_iter(repair.losses.runs.keys().copied()).chunks(1000) {
        repair
            .clear(ids.iter().flat_map(|&id| keys::run_ranges(id).into_iter().chain([keys::whole_run(id)])))
            .await?;
    }
    repair.flush().await
}

pub(super) async fn index(repair: &mut Repair<'_>, is_stopping: bool) -> Result<()> {
    let mut unread = keys::all_runs();
    while let Some((id, run)) = next_run(repair, &mut unread).await? {
        let Some(mut run) = run else { continue };
        if is_stopping && !run.state().has_ended() {
            work::stop(repair, id, &mut run).await?;
        }
        for key in keys::run_indexes(&run.workflow, run.state(), id) {
            repair.set(key, &()).await?;
        }
        for term in repair.db.get(&keys::terms(id)).await?.unwrap_or_default().as_chunks().0 {
            repair.set(keys::run_by_term(keys::Term(*term), id), &()).await?;
        }
        if run.is_dated() {
            repair.put(keys::dated(&run.workflow, run.time, id), Write::Set(vec![run.state as u8])).await?;
        }
        repair.put(keys::version_runs(run.versioned(), run.version), Write::Add(1)).await?;
        if run.state().has_ended() {
            repair.put(keys::ended_runs(&run.workflow), Write::Add(1)).await?;
        }
    }
    repair.flush().await
}
