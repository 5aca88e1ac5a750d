//! Waits that could never end, because what they wait for is waiting for them.

use std::sync::Arc;

use porpoise_schema::record::{Period, Run};
use porpoise_schema::workflow::{Upstream, WhenFull};
use porpoise_schema::{AttemptId, RunId, keys};
use porpoise_store::Direction;

use super::{start::Start, transaction::SchedulerTx};
use crate::{error::Result, rules, storage::decode_optional};

/// A run that cannot end before its `task` has.
pub(super) struct Blocked {
    id: RunId,
    run: Arc<Run>,
    task: u32,
}

/// The task's own run, and all those above that wait for it.
pub(super) async fn blocked_by(stx: &mut SchedulerTx<'_>, id: RunId, task: u32) -> Result<Vec<Blocked>> {
    let mut chain = vec![Blocked { id, run: stx.records.of(id).run(), task }];
    while let Some(AttemptId { run: id, task, .. }) = rules::run::waiting_parent(&chain[chain.len() - 1].run)?
    {
        let run = if stx.records.has(id) {
            Some(stx.records.of(id).run())
        } else {
            // A damaged run above is no reason to quarantine this one.
            decode_optional(stx.tx.snapshot_get(&keys::run(id)).await?).ok().flatten().map(Arc::new)
        };
        let Some(run) = run.filter(|run| !run.state().has_ended()) else { break };
        chain.push(Blocked { id, run, task });
    }
    Ok(chain)
}

/// Whether runs of the period are under way, and none can have the success before the dependent has ended.
pub(super) async fn is_circular(
    stx: &SchedulerTx<'_>,
    chain: &[Blocked],
    upstream: &Upstream,
    period: &Period,
) -> Result<bool> {
    let (times, mut stuck) = (period.start..period.end, Vec::new());
    for Blocked { id, run, task } in chain {
        if run.workflow == upstream.workflow
            && times.contains(&run.time)
            && rules::dependent::blocks(&*stx.scheduler.plans.get(&run.definition).await?, *task, upstream)
        {
            stuck.push(keys::live(&run.workflow, run.time, *id));
        }
    }
    if stuck.is_empty() {
        return Ok(false);
    }
    let live = stx.tx.range(keys::live_in(&upstream.workflow, times), stuck.len() + 1, Direction::Forward);
    Ok(live.await?.iter().all(|(key, _)| stuck.contains(key)))
}

/// Why a child run could never get a slot: the runs that wait for it hold them all.
pub(super) async fn never_admitted(
    stx: &mut SchedulerTx<'_>,
    parent: AttemptId,
    child: &Start,
) -> Result<Option<String>> {
    let Some(rule) = child.plan.workflow.concurrency.as_ref() else { return Ok(None) };
    let shares_limit = |it: &&Blocked| {
        it.run.workflow == child.run.workflow && it.run.concurrency_key == child.run.concurrency_key
    };
    let above = blocked_by(stx, parent.run, parent.task).await?.iter().filter(shares_limit).count();
    let waits = matches!(rule.when_full, WhenFull::Wait | WhenFull::Latest) || child.run.backfill.is_some();
    Ok((waits && above >= rule.limit as usize).then(|| {
        let limit = rule.limit;
        format!(
            "runs that would wait for it take up its concurrency limit of {limit}; raise that, or use a `key`"
        )
    }))
}
