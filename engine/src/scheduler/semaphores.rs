//! Applying requests to pools and concurrency limits.
//!
//! Whoever joins or leaves only lists a request. A transaction settles each semaphore once its work list is empty,
//! so a slot that a result frees goes to the best of the waiters and of that result's successors, in the same commit.

use futures::future::try_join_all;
use porpoise_schema::keys::{self, Key, Rank};
use porpoise_schema::record::{Run, Semaphore};
use porpoise_schema::{Priority, RunId, workflow::Concurrency};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::transaction::{Requests, SchedulerTx};
use crate::error::{Error, Result};
use crate::rules::job::GlobalJob;
use crate::rules::semaphore::{QUEUE_PAGE, Request, Requester, Round, Settlement};
use crate::{plan::RUN, plans::Plans};

/// Does nothing for a run that has no concurrency limit.
pub(super) fn request_for_run(stx: &mut SchedulerTx, id: RunId, request: fn(&Run, &Concurrency) -> Request) {
    let loaded = stx.records.of(id);
    let run = loaded.run();
    if let Some((key, rule)) = run.concurrency_key.as_ref().zip(loaded.plan.workflow.concurrency.as_ref()) {
        let requests = stx.semaphores.entry(keys::concurrency_limit(&run.workflow, key)).or_default();
        requests.workflow = Some((run.workflow.clone(), rule.limit));
        let rank = Rank { run_priority: run.priority(), run: id, task_priority: Priority::Medium, task: RUN };
        requests.by_rank.insert(rank, request(&run, rule));
    }
}

pub(super) async fn settle_all(stx: &mut SchedulerTx<'_>) -> Result<()> {
    let all = std::mem::take(&mut stx.semaphores);
    let Some(share) = stx.budget.left().checked_div(all.len()) else { return Ok(()) };
    let (tx, plans, share) = (stx.tx, &stx.scheduler.plans, share.clamp(1, QUEUE_PAGE));
    let each = all.iter().map(|(key, requests)| settle(tx, plans, key, requests, share));
    for (settlement, key) in try_join_all(each).await?.into_iter().zip(all.into_keys()) {
        settlement.jobs.into_iter().for_each(|(run, job)| stx.push(run, job));
        if settlement.has_more {
            stx.push_global(GlobalJob::Admit(key));
        }
    }
    Ok(())
}

async fn settle(
    tx: &Transaction,
    plans: &Plans,
    key: &Key,
    requests: &Requests,
    share: usize,
) -> Result<Settlement> {
    let entries =
        requests.by_rank.keys().flat_map(|&rank| [keys::holder(key, rank), keys::wait_entry(key, rank)]);
    let entries = Vec::from_iter(entries);
    // The conflict on the semaphore's record stands for its wait queue and its holders.
    let (stored, had, limit) =
        tokio::join!(tx.get(key), tx.snapshot_get_many(&entries), latest_limit(tx, plans, requests));
    let (stored, had) = (stored?, had?);
    // A damaged record must not fail every batch. It admits nobody to a pool until that is set again.
    let mut record = stored.as_deref().and_then(|bytes| Semaphore::decode(bytes).ok()).unwrap_or_default();
    record.limit = limit?.or(record.limit);
    let requesters =
        Vec::from_iter(requests.by_rank.iter().zip(had.chunks(2)).map(|((&rank, &request), had)| {
            Requester { rank, request, held: had[0].is_some(), waited: had[1].is_some() }
        }));

    let round = Round::new(record, &requesters, share);
    let (waiters, holders) = round.lookahead();
    let (waiters, holders) = tokio::try_join!(
        tx.snapshot_range(keys::wait_queue(key), waiters, Direction::Forward),
        tx.snapshot_range(keys::holders(key), holders, Direction::Forward),
    )?;
    let done = round.settle(
        &Vec::from_iter(waiters.iter().filter_map(|(key, _)| keys::parse_wait_entry(key))),
        &Vec::from_iter(holders.iter().filter_map(|(key, _)| keys::parse_holder(key))),
    );

    entries.into_iter().zip(had).filter(|(_, had)| had.is_some()).for_each(|(entry, _)| tx.clear(entry));
    done.dequeued.iter().for_each(|&rank| tx.clear(keys::wait_entry(key, rank)));
    done.queued.iter().for_each(|&rank| tx.set(keys::wait_entry(key, rank), Vec::new()));
    done.admitted.iter().for_each(|&rank| tx.set(keys::holder(key, rank), Vec::new()));
    if done.record.held > 0 || done.record.waiting > 0 || done.record.updated_at.is_some() {
        tx.set(key.clone(), done.record.encode_to_vec());
    } else if stored.is_some() {
        tx.clear(key.clone());
    }
    Ok(done)
}

/// A concurrency limit is that of the workflow's latest version, whatever the versions of the runs.
async fn latest_limit(tx: &Transaction, plans: &Plans, requests: &Requests) -> Result<Option<u32>> {
    let Some((workflow, own)) = &requests.workflow else { return Ok(None) };
    match plans.of_version(workflow, tx.snapshot_get(&keys::workflow(workflow)).await?).await {
        Ok((_, plan)) => Ok(Some(plan.workflow.concurrency.as_ref().map_or(u32::MAX, |rule| rule.limit))),
        Err(error @ Error::Store(_)) => Err(error),
        Err(_) => Ok(Some(*own)),
    }
}
