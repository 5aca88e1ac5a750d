//! Following edges: fan-outs and joins, a page at a time, as [`rules::join`] decides. A join conflicts on just
//! the need where it stops.

use porpoise_schema::{RunId, record::Join};

use super::{evaluate, items, mocks, runs, tasks, transaction::SchedulerTx, upstreams};
use crate::error::Result;
use crate::plan::{Plan, RUN, slice};
use crate::rules::{self, job::Job, join::Decision, task::TaskEvent};

/// A join reads this many needs at first, and twice as many each time that they have all ended.
const FIRST_PAGE: usize = 4;

/// The tasks that a release will most likely look at.
pub(super) fn touched_by_release(plan: &Plan, ended: u32, offset: u32) -> impl Iterator<Item = u32> {
    let successors = slice(plan.graph.successors(ended), offset, usize::MAX);
    let with_needs =
        |&node| std::iter::once(node).chain(plan.graph.needs_after(node, 0, FIRST_PAGE).iter().copied());
    successors.iter().flat_map(with_needs).filter(|&node| node != RUN)
}

pub(super) async fn release(stx: &mut SchedulerTx<'_>, run: RunId, ended: u32, offset: u32) -> Result<()> {
    let plan = stx.records.of(run).plan.clone();
    if let Some((task, index)) = plan.item(ended) {
        return items::item_ended(stx, run, task, index).await;
    }
    if ended != RUN && offset == 0 {
        upstreams::publish_task(stx, run, ended).await?;
    }
    let successors = plan.graph.successors(ended);
    let mut done = offset;
    // Each successor costs a visit, and most cost another for their need.
    let this_page = slice(successors, offset, stx.budget.left() / 2 + 1);
    stx.records.fetch_tasks(run, this_page).await?;
    for &successor in this_page {
        if join_so_far(stx, run, successor)
            .is_some_and(|it| rules::join::watches(&plan, successor, it, ended))
        {
            join(stx, run, successor).await?;
        }
        done += 1;
        stx.budget.spend(1);
        if stx.budget.is_spent() {
            break;
        }
    }
    if (done as usize) < successors.len() {
        stx.push(run, Job::Release { node: ended, offset: done });
    }
    Ok(())
}

fn join_so_far(stx: &mut SchedulerTx, run: RunId, node: u32) -> Option<Join> {
    let loaded = stx.records.of(run);
    if node == RUN { rules::join::of_run(&loaded.run()) } else { rules::join::of_task(loaded.task(node)) }
}

pub(super) async fn join(stx: &mut SchedulerTx<'_>, run: RunId, node: u32) -> Result<()> {
    let Some(before) = join_so_far(stx, run, node) else { return Ok(()) };
    let plan = stx.records.of(run).plan.clone();
    let (mut join, mut size) = (before, FIRST_PAGE);
    'scan: while (join.ended as usize) < plan.graph.needs(node).len() {
        if stx.budget.is_spent() && join != before {
            stx.push(run, Job::Join { node, passed: join.ended });
            break;
        }
        let needs = plan.graph.needs_after(node, join.ended, size.min(stx.budget.left().max(FIRST_PAGE)));
        stx.records.fetch_tasks(run, needs).await?;
        stx.budget.spend(needs.len());
        for &need in needs {
            if !rules::join::pass(&mut join, need, stx.records.of(run).task(need)) {
                break 'scan;
            }
        }
        size *= 2;
    }

    match (rules::join::is_complete(&plan, node, join), node) {
        (true, RUN) => {
            let verdict = rules::run::final_state(&stx.records.of(run).run());
            Box::pin(runs::conclude(stx, run, verdict)).await?
        }
        (true, task) => {
            match (evaluate::decide(stx, run, &plan, task, join).await?, &plan.task(task).for_each) {
                (Decision::Run, Some(for_each)) => Box::pin(items::expand(stx, run, task, for_each)).await?,
                (Decision::Run, None) if rules::join::is_mocked(&stx.records.of(run).run(), task) => {
                    Box::pin(mocks::succeed(stx, run, task)).await?
                }
                (decision, _) => tasks::change(stx, run, task, TaskEvent::Decided(decision))?,
            }
        }
        (false, _) if join == before => {}
        (false, RUN) => stx.records.of(run).run_mut().joined = join.ended,
        (false, task) => stx.records.of(run).task_mut(task).join = Some(join),
    }
    Ok(())
}
