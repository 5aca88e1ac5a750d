//! Advancing a backfill. The commit that starts an instant's run also moves the backfill past that instant.

use futures::future::try_join_all;
use porpoise_schema::record::{Backfill, Instants, Run};
use porpoise_schema::{RunId, api::StartRun, keys};
use prost::Message;

use super::{run_state, transaction::SchedulerTx};
use crate::error::{Error, Result, damaged};
use crate::rules::{self, job::GlobalJob, reason::shorten, start::derived_id};
use crate::storage::{
    self, backfills::INSTANTS_A_PAGE, decode_optional, parse_object, versions::no_workflow,
};
use crate::time::timestamp;

/// Counts the end of a run, if a backfill started it.
pub(super) fn count_end(stx: &mut SchedulerTx, id: RunId, run: &Run) -> Result<()> {
    if let Some(backfill) = run.backfill.as_deref().filter(|_| run.parent.is_none()) {
        let backfill = RunId::try_from(backfill).map_err(damaged)?;
        stx.tx.add(keys::backfill_count(backfill, run.state()), 1);
        stx.tx.clear(keys::backfill_run(backfill, id));
        stx.push_global(GlobalJob::AdvanceBackfill(backfill));
    }
    Ok(())
}

pub(super) async fn start_runs(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let key = keys::backfill(id);
    let (stored, counts) = tokio::join!(stx.tx.get(&key), storage::backfills::read_counts(stx.tx, id));
    let Some(mut record) = decode_optional::<Backfill>(stored?)?.filter(|it| it.ended_at.is_none()) else {
        return Ok(());
    };
    let (counts, mut ahead) = (counts?, 0);
    while rules::backfill::may_start(&record, &counts) > 0 {
        if stx.budget.is_spent() && ahead > 0 {
            stx.push_global(GlobalJob::AdvanceBackfill(id));
            break;
        }
        // It looks further ahead each time that instants turn out to need no run.
        ahead = rules::backfill::may_start(&record, &counts).max(2 * ahead).min(INSTANTS_A_PAGE);
        visit_instants(stx, id, &mut record, ahead, counts.ended()).await?;
    }
    if let Some(state) = rules::backfill::final_state(&record, &counts) {
        (record.state, record.ended_at) = (state.into(), Some(stx.now.wall));
        stx.tx.clear_range(keys::backfill_instants(id, 0)..keys::backfill_instants(id, u32::MAX));
    }
    stx.tx.set(key, record.encode_to_vec());
    Ok(())
}

/// Starts the runs that the next `count` instants need, or sets the backfill's reason for starting no more.
async fn visit_instants(
    stx: &mut SchedulerTx<'_>,
    id: RunId,
    record: &mut Backfill,
    count: u32,
    ended: u32,
) -> Result<()> {
    let (page, latest) =
        (keys::backfill_instants(id, record.reached / INSTANTS_A_PAGE), keys::workflow(&record.workflow));
    // The read of the version conflicts with whatever could let retention delete that.
    let (page, version) = tokio::try_join!(stx.tx.snapshot_get(&page), stx.tx.get(&latest))?;
    let Some(version) = decode_optional::<porpoise_schema::record::Version>(version)? else {
        record.reason = Some(no_workflow(&record.workflow).to_string());
        return Ok(());
    };
    let page: Instants = decode_optional(page)?.unwrap_or_default();
    let times = page.times.iter().skip((record.reached % INSTANTS_A_PAGE) as usize).take(count as usize);
    let found =
        try_join_all(times.clone().map(|&time| storage::runs::states_at(stx.tx, &record.workflow, time)))
            .await?;
    if found.is_empty() {
        return Err(damaged("a page of a backfill's instants"));
    }
    for (&time, states) in times.zip(found) {
        if record.started - ended == record.limit || stx.budget.is_too_large() {
            break;
        }
        if rules::backfill::wants(record.which(), &states) {
            let previous = record.last_run.as_deref().and_then(|id| id.try_into().ok());
            let run = derived_id(previous, format!("{time} {id}").as_bytes(), stx.now);
            let (params, priority) =
                (parse_object(&record.params)?, record.priority.map(|_| record.priority()));
            let body = StartRun { params, priority, time: Some(timestamp(time)), ..StartRun::default() };
            let origin = rules::backfill::origin(id, &record.created_by);
            match stx.scheduler.prepare(Some(stx.tx), run, version.clone(), &body, origin, stx.now).await {
                Err(Error::Invalid(why)) => {
                    record.reason = Some(shorten(format!("no run can start for {}: {why}", timestamp(time))));
                    break;
                }
                start => run_state::start(stx, &start?),
            }
            stx.tx.set(keys::backfill_run(id, run), run.0.into());
            (record.started, record.last_run) = (record.started + 1, Some(run.0.into()));
            stx.budget.spend(8);
        }
        record.reached += 1;
    }
    stx.budget.spend(count as usize);
    Ok(())
}
