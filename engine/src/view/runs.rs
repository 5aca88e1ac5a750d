use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use porpoise_schema::{
    AttemptId, RunId, RunState, api, footprint,
    keys::{self, Key},
    record::{self, SetAside},
};
use porpoise_store::Direction;
use prost::Message;

use super::{page_of, reasons};
use crate::{
    Engine, Error, Plan, Start,
    control::indexed_state,
    error::{damaged, decode, decode_optional},
    facts::parse_object,
    now::timestamp,
};

/// A run's params can be large, so a long page is read in several transactions.
const RUNS_PER_READ: usize = 128;
/// A page ends early once its params take this much memory.
const PARAMS_BYTES_PER_PAGE: usize = 8 << 20;

fn keys_of(id: RunId) -> [Key; 3] {
    [keys::run(id), keys::params(id), keys::set_aside(id)]
}

impl Engine {
    pub async fn run(&self, id: RunId) -> Result<api::Run, Error> {
        let mut run = self.read_run(id).await?.0;
        if let Some(key) = run.concurrency_key.as_ref().filter(|_| run.state == RunState::Waiting) {
            run.reason = reasons::joined([run.reason, self.holders(&keys::turns(&run.workflow, key)).await?]);
        }
        Ok(run)
    }

    /// Who keeps a run waiting at this gate, in words.
    async fn holders(&self, key: &Key) -> Result<Option<String>, Error> {
        let read = self.store.transact(|tx| async move {
            tokio::try_join!(
                tx.snapshot_get(key),
                tx.snapshot_range(keys::holders(key), reasons::NAMED, Direction::Forward)
            )
        });
        let (gate, oldest) = read.await?;
        let oldest = Vec::from_iter(oldest.iter().filter_map(|(key, _)| Some(keys::parse_holder(key)?.0)));
        Ok(decode_optional(gate).ok().flatten().map(|gate| reasons::holders(&gate, &oldest)))
    }

    pub(crate) async fn run_and_plan(&self, id: RunId) -> Result<(record::Run, Arc<Plan>), Error> {
        let run: record::Run = decode(&self.peek(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?)?;
        let plan = self.plan(&run.definition).await?;
        Ok((run, plan))
    }

    /// Returns once the run has ended. It looks again every `poll` in case a watch is lost.
    pub async fn ended_run(&self, id: RunId, poll: Duration) -> Result<api::Run, Error> {
        loop {
            let (run, seen) = self.read_run(id).await?;
            if run.state.has_ended() {
                return Ok(run);
            }
            // Its params may be large, and the wait long.
            drop(run);
            self.store.watch(&keys::run(id), seen.as_deref(), poll).await;
        }
    }

    async fn read_run(&self, id: RunId) -> Result<(api::Run, Option<Vec<u8>>), Error> {
        let mut values =
            self.store.transact(|tx| async move { tx.snapshot_get_many(&keys_of(id)).await }).await?;
        let run = self.describe_stored(id, &values).await?.ok_or_else(|| Error::no_run(id))?;
        Ok((run, values.swap_remove(0)))
    }

    /// Newest first, from the one before `before`.
    pub async fn runs(
        &self,
        workflow: Option<&str>,
        state: Option<RunState>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Run>, Error> {
        let states = state.as_ref().map_or(RunState::ALL, std::slice::from_ref);
        let entries = self
            .store
            .transact(|tx| async move {
                let ranges = states.iter().map(|&state| keys::runs_before(workflow, state, before));
                try_join_all(ranges.map(|range| tx.snapshot_range(range, limit + 1, Direction::Backward)))
                    .await
            })
            .await?;
        let ids = entries.iter().flatten().map(|(key, _)| keys::parse_run_index(key));
        let mut ids: Vec<RunId> =
            ids.collect::<Option<_>>().ok_or_else(|| damaged("a key in the index of runs"))?;
        ids.sort_unstable_by(|a, b| b.cmp(a));
        let mut page = page_of(ids, limit, RunId::to_string);

        let (mut items, mut bytes) = (Vec::<api::Run>::new(), 0);
        'reading: for ids in page.items.chunks(RUNS_PER_READ) {
            let keys = &ids.iter().copied().flat_map(keys_of).collect::<Vec<_>>();
            let values = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?;
            for (&id, values) in ids.iter().zip(values.chunks(3)) {
                let Some(run) = self.describe_stored(id, values).await? else { continue };
                if bytes > PARAMS_BYTES_PER_PAGE {
                    page.next = items.last().map(|last| last.id.clone());
                    break 'reading;
                }
                bytes += footprint::of(&run.params);
                items.push(run);
            }
        }
        // A run may have ended since the index was read.
        items.retain(|run| states.contains(&run.state));
        Ok(api::Page { items, next: page.next })
    }

    /// A run as it is at its start, without reading it back.
    pub fn describe_start(&self, start: &Start) -> api::Run {
        let params = parse_object(start.params.as_deref().unwrap_or_default()).unwrap_or_default();
        api::Run { params, ..self.describe(start.id, start.run.clone()) }
    }

    /// From the values of [`keys_of`]. A damaged run is still shown, with the damage as its reason.
    async fn describe_stored(
        &self,
        id: RunId,
        values: &[Option<Vec<u8>>],
    ) -> Result<Option<api::Run>, Error> {
        let [Some(run), params, set_aside] = values else { return Ok(None) };
        let whole = || {
            let params = parse_object(params.as_deref().unwrap_or_default())?;
            Ok::<_, Error>(api::Run { params, ..self.describe(id, decode(run)?) })
        };
        let mut run = match whole() {
            Ok(run) => run,
            Err(error) => {
                let listed = self.store.transact(|tx| async move { indexed_state(&tx, id).await });
                let (listed, known) =
                    (Box::pin(listed).await?, record::Run::decode(&**run).unwrap_or_default());
                let state = listed.unwrap_or(known.state());
                api::Run { state, reason: Some(error.to_string()), ..self.describe(id, known) }
            }
        };
        if let Some(mark) = set_aside.as_deref().and_then(|bytes| SetAside::decode(bytes).ok()) {
            run.reason = Some(reasons::set_aside(&mark));
        }
        Ok(Some(run))
    }

    pub(crate) fn describe(&self, id: RunId, run: record::Run) -> api::Run {
        let (state, priority, reason) = (run.state(), run.priority(), reasons::run(&run));
        api::Run {
            id: id.to_string(),
            workflow: run.workflow,
            version: run.version,
            state,
            reason,
            priority,
            time: timestamp(run.time),
            params: serde_json::Map::new(),
            generation: run.generation,
            trigger: run.trigger,
            started_by: run.started_by,
            parent: run
                .parent
                .and_then(|token| AttemptId::from_token(&token).ok())
                .map(|it| it.run.to_string()),
            backfill: run.backfill.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string()),
            concurrency_key: run.concurrency_key,
            deadline: run.deadline.map(timestamp),
            late: run.late,
            trace_id: run.trace.filter(|trace| trace.is_recorded()).map(|trace| trace.hex()),
            url: self.run_url(id),
            task_count: run.task_count,
            created_at: timestamp(run.created_at),
            ended_at: run.ended_at.map(timestamp),
        }
    }
}
