//! Mending runs: deleting those that may lack a part, and indexing the rest.

use std::collections::BTreeSet;

use porpoise_schema::{
    Digest, RunId, RunState,
    expr::MASK,
    keys,
    record::{Action, File, Run, Task},
};
use porpoise_store::{KeyRange, Write};

use super::{
    BY, Mending,
    catalog::{Versions, note},
};
use crate::{
    Error,
    control::action,
    error::{damaged, decode, decode_optional},
};

#[derive(Default)]
pub(super) struct Survey {
    /// Of the runs in the lost ranges, those that an index shows to have ended.
    ended: BTreeSet<RunId>,
    /// A run that may not have ended is gone, or lacks a file.
    pub(super) has_lost_work: bool,
}

impl Mending<'_> {
    /// Learns from the indexes which runs were in the lost ranges.
    pub(super) async fn survey_runs(&mut self) -> Result<Survey, Error> {
        let mut survey = Survey::default();
        let indexes = [keys::all_run_indexes(), keys::all_workflow_run_indexes()];
        survey.has_lost_work = indexes.iter().chain([&keys::all_runs()]).all(|range| self.is_lost(range));
        for mut unread in indexes {
            while let Some(page) = self.page(&mut unread).await? {
                for (key, _) in page {
                    let id =
                        keys::parse_run_index(&key).ok_or_else(|| damaged("a key in the index of runs"))?;
                    if self.is_lost(&keys::whole_run(id)) {
                        let (workflow, state) = keys::parse_workflow_run_index(&key).unzip();
                        let state = state.or_else(|| keys::parse_run_index_state(&key));
                        let has_ended =
                            state.and_then(|it| RunState::try_from(it).ok()).is_some_and(|it| it.has_ended());
                        survey.ended.extend(has_ended.then_some(id));
                        self.gone.runs.insert(id, workflow);
                    }
                }
            }
        }
        Ok(survey)
    }

    /// The next run that has any key in `unread`, which moves past it.
    async fn next_run(&self, unread: &mut KeyRange) -> Result<Option<(RunId, Option<Run>)>, Error> {
        let Some((key, stored)) = self.engine.first_in(unread).await? else { return Ok(None) };
        let id = keys::parse_run_of(&key).ok_or_else(|| damaged("a run's key"))?;
        unread.start = keys::whole_run(id).end;
        // One that cannot be read is of no use either.
        Ok(Some((id, decode_optional((key == keys::run(id)).then_some(stored)).ok().flatten())))
    }

    /// Whether it keeps any true value beside a masked one, which would otherwise pass for true.
    async fn has_sealed(&self, id: RunId) -> Result<bool, Error> {
        let mut unread = keys::tasks_from(id, 0);
        while let Some(page) = self.engine.next_page(&mut unread).await? {
            if page.iter().any(|(_, stored)| decode::<Task>(stored).is_ok_and(|task| task.sealed_bytes > 0)) {
                return Ok(true);
            }
        }
        let params = self.engine.peek(&keys::params(id)).await?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&params).contains(MASK))
    }

    /// Whether an artifact is gone. It also makes the run a user of the artifacts.
    async fn hold_artifacts(&mut self, id: RunId) -> Result<bool, Error> {
        let mut lacks_any = false;
        for mut unread in [keys::artifacts_of(id, 0..u32::MAX), keys::kept_blobs(id)] {
            while let Some(page) = self.engine.next_page(&mut unread).await? {
                for (_, stored) in page {
                    let digest =
                        Digest::try_from(decode::<File>(&stored)?.digest.as_slice()).map_err(damaged)?;
                    lacks_any |= !self.has(&keys::blob(digest)).await?;
                    self.set(keys::artifact_use(digest, id), &()).await?;
                }
            }
        }
        Ok(lacks_any)
    }

    pub(super) async fn drop_broken_runs(
        &mut self,
        survey: &mut Survey,
        versions: &mut Versions,
    ) -> Result<(), Error> {
        let mut unread = keys::all_runs();
        while let Some((id, run)) = self.next_run(&mut unread).await? {
            let Some(run) = run else {
                // Without a record it is in the list already, or else retention was deleting it.
                if self.has(&keys::run(id)).await? {
                    self.gone.runs.entry(id).or_default();
                }
                self.set(keys::discarded(id), &()).await?;
                continue;
            };
            // One that was given up as unreadable may name none, and then counts as having lost it.
            let definition = Digest::try_from(run.definition.as_slice()).unwrap_or(Digest([0; 32]));
            let has_version = self.has(&keys::version(&run.workflow, run.version)).await?;
            note(versions, &run.workflow, run.version, !has_version && run.version != 0);
            let lacks_sealed = self.is_lost(&keys::sealed_of(id)) && self.has_sealed(id).await?;
            if self.is_lost(&keys::whole_run(id))
                || lacks_sealed
                || !self.has(&keys::blob(definition)).await?
            {
                survey.ended.extend(run.state().has_ended().then_some(id));
                self.gone.runs.insert(id, Some(run.workflow));
                continue;
            }
            if !has_version {
                let kept = File { digest: run.definition.clone(), ..File::default() };
                self.set(keys::kept_blob(id, &run.definition), &kept).await?;
                self.set(keys::artifact_use(definition, id), &()).await?;
            }
            let lacks_artifacts = self.hold_artifacts(id).await?;
            survey.has_lost_work |= !run.state().has_ended() && (lacks_artifacts || !has_version);
            if lacks_artifacts {
                self.gone.artifacts_of_runs.insert(id);
                self.tell(id, "artifacts", "some of its artifacts were lost").await?;
            }
            let [_, logs, _] = keys::run_contents(id);
            if self.is_lost(&logs) {
                // A log with a hole in it would pass for whole.
                self.clear([logs]).await?;
                self.gone.logs_of_runs.insert(id);
                self.tell(id, "logs", "its logs were lost").await?;
            }
        }
        survey.has_lost_work |= self.gone.runs.keys().any(|id| !survey.ended.contains(id));
        for ids in Vec::from_iter(self.gone.runs.keys().copied()).chunks(1000) {
            self.clear(
                ids.iter().flat_map(|&id| keys::run_contents(id).into_iter().chain([keys::whole_run(id)])),
            )
            .await?;
        }
        self.flush().await
    }

    /// Adds to a run's actions. `topic` keeps those of one repair apart.
    pub(super) async fn tell(&mut self, id: RunId, topic: &str, detail: &str) -> Result<(), Error> {
        let action = Action { detail: Some(detail.into()), ..action("repair", BY, self.now) };
        self.set(keys::action(id, action.at, &action.action, topic), &action).await
    }

    pub(super) async fn index_runs(&mut self, is_stopping: bool) -> Result<(), Error> {
        let mut unread = keys::all_runs();
        while let Some((id, run)) = self.next_run(&mut unread).await? {
            let Some(mut run) = run else { continue };
            if is_stopping && !run.state().has_ended() {
                self.stop(id, &mut run).await?;
            }
            for workflow in [None, Some(run.workflow.as_str())] {
                self.set(keys::run_index(workflow, run.state(), id), &()).await?;
            }
            if run.is_dated() {
                self.put(keys::dated(&run.workflow, run.time, id), Write::Set(vec![run.state as u8])).await?;
            }
            self.put(keys::version_runs(&run.workflow, run.version), Write::Add(1)).await?;
            if run.state().has_ended() {
                self.put(keys::ended_runs(&run.workflow), Write::Add(1)).await?;
            }
        }
        self.flush().await
    }
}
