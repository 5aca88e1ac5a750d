//! Updating assets, and starting the runs that they trigger.
//!
//! Whoever looks at an asset conflicts on its count. The commit that starts a run for some updates moves its workflow past
//! them, and the one that ends that run looks again, so no update is missed and none is counted twice.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use porpoise_schema::record::{Alert, AssetUpdate, Run, Trigger, Version};
use porpoise_schema::workflow::TriggeredBy;
use porpoise_schema::{AlertEvent, Project, RunId, api::StartRun, keys};
use porpoise_store::{Direction, KeyRange};
use prost::Message;

use super::{run_state, start::Start, transaction::SchedulerTx};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::rules::{self, job::GlobalJob, reason::shorten, start::derived_id};
use crate::storage::{self, advance, alerts::Raised, decode_optional};

const CONSUMERS_A_PAGE: usize = 64;
/// How long it is until a run that could not be started is tried again.
const RETRY: Duration = Duration::from_secs(60);

/// Records an update of each asset of the tasks that have succeeded in this transaction.
pub(super) async fn record_produced(stx: &mut SchedulerTx<'_>) -> Result<()> {
    let mut updates = BTreeMap::<_, Vec<_>>::new();
    for (id, task) in std::mem::take(&mut stx.produced) {
        let (plan, run) = stx.records.plan_and_run(id);
        let update = AssetUpdate {
            at: stx.now.wall,
            by: Project::plain(run.versioned()).into(),
            run: Some(id.0.into()),
            task: Some(plan.name(task).into()),
            time: run.time,
            hops: run.hops,
            ..AssetUpdate::default()
        };
        for asset in &plan.task(task).produces {
            updates.entry(plan.project.qualify(asset)).or_default().push(update.clone());
        }
    }
    let counts = storage::assets::counts(stx.tx, updates.keys().cloned()).await?;
    for ((asset, updates), count) in updates.into_iter().zip(counts) {
        for (update, number) in updates.into_iter().zip(count + 1..) {
            stx.push_global(storage::assets::record(stx.tx, &asset, &AssetUpdate { number, ..update }, None));
        }
    }
    Ok(())
}

pub(super) async fn wake_consumers(stx: &mut SchedulerTx<'_>, mut entries: KeyRange) -> Result<()> {
    let page = stx.tx.range(entries.clone(), CONSUMERS_A_PAGE, Direction::Forward).await?;
    page.iter()
        .for_each(|(_, name)| stx.push_global(GlobalJob::Trigger(String::from_utf8_lossy(name).into())));
    stx.budget.spend(page.len());
    advance(&mut entries, &page, CONSUMERS_A_PAGE, Direction::Forward);
    if !entries.is_empty() {
        stx.push_global(GlobalJob::WakeConsumers(entries));
    }
    Ok(())
}

async fn is_under_way(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<bool> {
    if stx.records.has(id) {
        return Ok(!stx.records.of(id).run().state().has_ended());
    }
    Ok(rules::assets::is_under_way(stx.tx.get(&keys::run(id)).await?.as_deref()))
}

/// Starts one run for all the updates that a workflow has had none for, if those are enough and its last has ended.
pub(super) async fn trigger(stx: &mut SchedulerTx<'_>, workflow: &str) -> Result<()> {
    let (tx, key, latest) = (stx.tx, keys::trigger(workflow), keys::workflow(workflow));
    let (stored, version) = tokio::try_join!(tx.get(&key), tx.get(&latest))?;
    let (Some(mut record), Some(_)) = (decode_optional::<Trigger>(stored)?, &version) else { return Ok(()) };
    let (version, plan) = stx.scheduler.plans.of_version(workflow, version).await?;
    let Some(rule) = &plan.workflow.triggered_by else { return Ok(()) };
    let counts =
        storage::assets::counts(tx, rule.assets.iter().map(|asset| plan.project.qualify(asset))).await?;
    let last = record.last_run.as_deref().and_then(|id| RunId::try_from(id).ok());
    let pending = rules::assets::pending(rule, &record, &counts);
    stx.budget.spend(8);
    if !rules::assets::is_due(rule, &pending) {
        return Ok(());
    } else if let Some(last) = last
        && is_under_way(stx, last).await?
    {
        return Ok(());
    }
    let id = derived_id(last, format!("{counts:?} {workflow}").as_bytes(), stx.now);
    match prepare(stx, id, (version, &plan, rule), &record, &pending).await {
        Ok(Ok(start)) => {
            run_state::start(stx, &start);
            let seen = rule.assets.iter().cloned().zip(counts).collect();
            record = Trigger { seen, last_run: Some(id.0.into()), error: None, ..record };
        }
        Ok(Err(circle)) => refuse(stx, &plan, &mut record, circle),
        Err(Error::Invalid(why)) => {
            refuse(stx, &plan, &mut record, shorten(why));
            // A timer that has yet to fire is enough.
            if record.retry_due <= stx.now.steady {
                record.retry_due = stx.now.after(RETRY).steady;
                storage::jobs::store_global(tx, record.retry_due, &GlobalJob::Trigger(workflow.into()));
            }
        }
        Err(error) => return Err(error),
    }
    tx.set(key, record.encode_to_vec());
    Ok(())
}

/// The inner error is a circle, which only another update can end.
async fn prepare(
    stx: &SchedulerTx<'_>,
    id: RunId,
    (version, plan, rule): (Version, &std::sync::Arc<Plan>, &TriggeredBy),
    record: &Trigger,
    pending: &BTreeMap<String, u64>,
) -> Result<Result<Start, String>> {
    let each = pending.keys().map(|asset| async move {
        let seen = record.seen.get(asset).copied().unwrap_or(u64::MAX);
        storage::assets::latest(stx.tx, &plan.project.qualify(asset), seen, rules::assets::shown(rule)).await
    });
    let latest = try_join_all(Vec::from_iter(each)).await?;
    let hops = match rules::assets::hops(latest.iter().flatten()) {
        Ok(hops) => hops,
        Err(circle) => return Ok(Err(circle)),
    };
    let shown = pending.iter().zip(latest);
    let assets = shown.map(|((asset, &count), latest)| {
        (asset.clone(), rules::assets::for_run(count, latest, pending.len()))
    });
    let origin = Run { trigger: "asset".into(), started_by: "asset".into(), hops, ..Run::default() };
    let (subject, origin) = ((version, plan.clone()), (origin, assets.collect()));
    stx.scheduler.prepare_plan(Some(stx.tx), id, subject, &StartRun::default(), origin, stx.now).await.map(Ok)
}

/// Its updates stay, for a run that can start.
fn refuse(stx: &mut SchedulerTx, plan: &Plan, record: &mut Trigger, why: String) {
    if record.error.is_none() {
        let alert = Alert {
            event: AlertEvent::Stuck.into(),
            at: stx.now.wall,
            reason: format!("its assets have been updated, and no run can start: {why}"),
            workflow: Some(plan.workflow.name.clone()),
            ..Alert::default()
        };
        stx.raised.push(Raised { project: plan.project.clone(), alert, tags: plan.workflow.tags.clone() });
    }
    record.error = Some(why);
}
