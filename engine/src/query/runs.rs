//! Reading runs.

use std::time::Duration;

use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{self, Quarantine};
use porpoise_schema::{AttemptId, Project, RunId, RunState, api, expr::Given, footprint};
use porpoise_store::Direction;
use prost::Message;
use serde_json::Map;

use super::{actions, reasons, search::Search, short_ids};
use crate::error::{Error, Result};
use crate::inputs::{PublicUrl, outputs};
use crate::rules::{self, search::RunFilter};
use crate::storage::{self, Db, decode, decode_optional, parse_object, runs::locate};
use crate::{plan::RUN, plans::Plans, scheduler::Start, time::timestamp};

/// A run's params can be large, so a long page is read in several transactions.
const RUNS_PER_READ: usize = 128;
/// A page ends early once its params take this much memory.
const PARAMS_BYTES_PER_PAGE: usize = 8 << 20;
/// It also does once this many runs have been looked at.
const RUNS_SEEN_PER_PAGE: usize = 8192;

fn keys_of(id: RunId) -> [Key; 3] {
    [keys::run(id), keys::params(id), keys::quarantine(id)]
}

#[derive(Clone)]
pub struct Runs {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) url: PublicUrl,
}

impl Runs {
    /// The run with this id, which need not exist, or the one of these projects whose id ends in it.
    pub async fn find(&self, projects: &[Project], given: &str) -> Result<RunId> {
        match given.parse() {
            Ok(id) => Ok(id),
            Err(_) => short_ids::find(&self.db, projects, given).await,
        }
    }

    /// Whose a run is, even if its record is damaged.
    pub async fn project(&self, id: RunId) -> Result<Project> {
        let stored = self.db.get(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
        match decode::<record::Run>(&stored) {
            Ok(run) => Ok(run.project()),
            Err(_) => Ok(Box::pin(locate(&self.db, id)).await?.ok_or_else(|| Error::no_run(id))?.0),
        }
    }

    pub async fn get(&self, id: RunId) -> Result<api::Run> {
        let mut run = self.read_run(id).await?.0;
        if let Some(key) = run.concurrency_key.as_ref().filter(|_| run.state == RunState::Waiting) {
            run.reason = reasons::joined([
                run.reason,
                self.holders(&keys::concurrency_limit(&run.project.qualify(&run.workflow), key)).await?,
            ]);
        }
        Ok(run)
    }

    /// Who keeps a run waiting at this semaphore, in words.
    async fn holders(&self, key: &Key) -> Result<Option<String>> {
        let read = self.db.transact(|tx| async move {
            tokio::try_join!(
                tx.snapshot_get(key),
                tx.snapshot_range(keys::holders(key), reasons::NAMED, Direction::Forward)
            )
        });
        let (semaphore, oldest) = read.await?;
        let oldest = Vec::from_iter(oldest.iter().filter_map(|(key, _)| Some(keys::parse_holder(key)?.0)));
        Ok(decode_optional(semaphore).ok().flatten().map(|semaphore| reasons::holders(&semaphore, &oldest)))
    }

    /// The run that an idempotency key made, or its tombstone after retention.
    pub async fn repeated(&self, id: RunId) -> Result<api::Run> {
        match self.get(id).await {
            Err(Error::NotFound(_)) => {
                let run = self.db.read(&keys::tombstone(id)).await?;
                let run = self.describe(id, run.ok_or_else(|| Error::no_run(id))?);
                Ok(api::Run { reason: Some("it has been deleted by retention".into()), ..run })
            }
            found => found,
        }
    }

    /// Returns once the run has ended. It looks again every `poll` in case a watch is lost.
    pub async fn ended(&self, id: RunId, poll: Duration) -> Result<api::Run> {
        self.ended_since(id, self.read_run(id).await?, poll).await
    }

    /// The same, from what [`Self::read_run`] has given.
    pub(crate) async fn ended_since(
        &self,
        id: RunId,
        mut read: (api::Run, Option<Vec<u8>>),
        poll: Duration,
    ) -> Result<api::Run> {
        loop {
            let (run, seen) = read;
            if run.state.has_ended() {
                return Ok(run);
            }
            // Its params may be large, and the wait long.
            drop(run);
            self.db.watch(&keys::run(id), seen.as_deref(), poll).await;
            read = self.read_run(id).await?;
        }
    }

    pub(crate) async fn read_run(&self, id: RunId) -> Result<(api::Run, Option<Vec<u8>>)> {
        let mut values = self.db.get_many(&keys_of(id)).await?;
        let mut run = self.describe_stored(id, &values).await?.ok_or_else(|| Error::no_run(id))?;
        let record =
            &values[0].as_deref().and_then(|stored| record::Run::decode(stored).ok()).unwrap_or_default();
        if record.outputs_bytes > 0 || record.trigger == "asset" {
            let read = self.db.transact(|tx| async move {
                tokio::try_join!(
                    outputs::read_shown(&tx, id, RUN, record.outputs_bytes),
                    storage::given::read(&tx, id, record)
                )
            });
            match Box::pin(read).await {
                Err(error @ Error::Store(_)) => return Err(error),
                // They may have been deleted meanwhile, and a damaged run is still shown.
                read => (run.outputs, Given { assets: run.assets, .. }) = read.unwrap_or_default(),
            }
        }
        Ok((run, values.swap_remove(0)))
    }

    /// Those of a project, or of its workflow with this plain name. Newest first, from the one before `before`.
    pub async fn list(
        &self,
        project: &Project,
        workflow: Option<&str>,
        state: Option<RunState>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Run>> {
        let filter = RunFilter { workflow: workflow.map(Into::into), state, ..RunFilter::default() };
        self.search(project, &filter, before, limit).await
    }

    /// The same for those that fit a filter. A page may be short, or empty, and still have a `next`.
    pub async fn search(
        &self,
        project: &Project,
        filter: &RunFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Run>> {
        let mut search = Search::new(&self.db, project, filter, before).await?;
        let (mut items, mut bytes, mut seen, mut size) = (Vec::new(), 0, 0, limit + 1);
        loop {
            let ids = search.next(size).await?;
            for ids in ids.chunks(RUNS_PER_READ) {
                let values = self.db.get_many(&Vec::from_iter(ids.iter().copied().flat_map(keys_of))).await?;
                for (&id, values) in ids.iter().zip(values.chunks(3)) {
                    let Some(run) = self.if_it_fits(id, values, filter).await? else { continue };
                    if items.len() == limit || bytes > PARAMS_BYTES_PER_PAGE {
                        let next = items.last().map(|last: &api::Run| last.id.clone());
                        return Ok(api::Page { items, next });
                    }
                    bytes += footprint::of(&run.params) + footprint::of(&run.vars);
                    items.push(run);
                }
            }
            seen += ids.len();
            if ids.len() < size || seen >= RUNS_SEEN_PER_PAGE {
                return Ok(api::Page { items, next: ids.get(size - 1).map(RunId::to_string) });
            }
            size = (size * 4).min(RUNS_SEEN_PER_PAGE / 8);
        }
    }

    /// From the values of [`keys_of`].
    async fn if_it_fits(
        &self,
        id: RunId,
        values: &[Option<Vec<u8>>],
        filter: &RunFilter,
    ) -> Result<Option<api::Run>> {
        let Some(run) = self.describe_stored(id, values).await? else { return Ok(None) };
        let mut plan = None;
        if filter.needs_workflow() {
            let record = values[0].as_deref().and_then(|stored| record::Run::decode(stored).ok());
            plan = match self.plans.get(&record.unwrap_or_default().definition).await {
                Err(error @ Error::Store(_)) => return Err(error),
                plan => plan.ok(),
            };
        }
        Ok(filter.fits(&run, plan.as_ref().map(|plan| &plan.workflow)).then_some(run))
    }

    /// Oldest first, from the time `first`.
    pub async fn actions(&self, id: RunId, first: i64, limit: usize) -> Result<api::Page<api::Action>> {
        actions::page(&self.db, &self.plans, id, first, limit).await
    }

    pub async fn graph(&self, id: RunId) -> Result<api::Graph> {
        let (_, plan) = self.plans.of_run(id).await?;
        Ok(plan.workflow.describe_graph())
    }

    /// Its page.
    pub fn url(&self, id: RunId) -> String {
        self.url.run(id)
    }

    /// A run as it is at its start, without reading it back.
    pub fn describe_start(&self, start: &Start) -> api::Run {
        let params = parse_object(start.params.as_deref().unwrap_or_default()).unwrap_or_default();
        api::Run { params, ..self.describe(start.id, start.run.clone()) }
    }

    /// From the values of [`keys_of`]. A damaged run is still shown, with the damage as its reason.
    async fn describe_stored(&self, id: RunId, values: &[Option<Vec<u8>>]) -> Result<Option<api::Run>> {
        let [Some(run), params, quarantine] = values else { return Ok(None) };
        let whole = || {
            let params = parse_object(params.as_deref().unwrap_or_default())?;
            Ok::<_, Error>(api::Run { params, ..self.describe(id, decode(run)?) })
        };
        let mut run = match whole() {
            Ok(run) => run,
            Err(error) => {
                let known = record::Run::decode(&**run).unwrap_or_default();
                let (project, state) =
                    Box::pin(locate(&self.db, id)).await?.unwrap_or((known.project(), known.state()));
                api::Run { project, state, reason: Some(error.to_string()), ..self.describe(id, known) }
            }
        };
        if let Some(record) = quarantine.as_deref().and_then(|bytes| Quarantine::decode(bytes).ok()) {
            run.reason = Some(reasons::quarantine(&record));
        }
        Ok(Some(run))
    }

    pub(crate) fn describe(&self, id: RunId, run: record::Run) -> api::Run {
        let (state, priority, reason) = (run.state(), run.priority(), reasons::run(&run));
        api::Run {
            id: id.to_string(),
            failing: rules::run::is_failing(&run),
            vars: parse_object(&run.vars).unwrap_or_default(),
            project: Project::of(&run.workflow),
            workflow: Project::plain(&run.workflow).into(),
            version: run.version,
            state,
            reason,
            priority,
            time: timestamp(run.time),
            params: Map::new(),
            outputs: Map::new(),
            assets: Map::new(),
            generation: run.generation,
            trigger: run.trigger,
            started_by: run.started_by,
            parent: run.parent.and_then(|token| Some(AttemptId::from_token(&token).ok()?.run.to_string())),
            backfill: run.backfill.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string()),
            concurrency_key: run.concurrency_key,
            deadline: run.deadline.map(timestamp),
            late: run.late,
            trace_id: run.trace.filter(|trace| trace.is_recorded()).map(|trace| trace.hex()),
            url: self.url.run(id),
            task_count: run.task_count,
            created_at: timestamp(run.created_at),
            ended_at: run.ended_at.map(timestamp),
        }
    }
}
