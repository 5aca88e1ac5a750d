//! Following edges: fan-outs and joins, a page at a time.
//!
//! A pending task watches one of its needs, the first that it has not seen end. Any other need that
//! ends reads that and does nothing. The watched one moves the task on past all that have ended, and
//! conflicts on just the one where it stops. So no arrival is missed, and each edge is read a bounded
//! number of times.

use porpoise_schema::{
    RunId, TaskState,
    record::{Job, JobKind, Join},
};

use super::{Step, job};
use crate::{
    Error, Plan,
    graph::{RUN, page},
    rules::{self, Decision, Event, shorten},
};

/// A join reads this many needs at first, and twice as many each time that they have all ended.
const FIRST_PAGE: usize = 4;

/// The tasks that a release will most likely look at.
pub(super) fn touched_by_release<'a>(plan: &'a Plan, job: &Job) -> impl Iterator<Item = u32> + use<'a> {
    let successors = page(plan.graph.successors(job.task), job.offset, usize::MAX);
    let with_needs =
        |&node| std::iter::once(node).chain(plan.graph.needs_after(node, 0, FIRST_PAGE).iter().copied());
    successors.iter().flat_map(with_needs).filter(|&node| node != RUN)
}

impl Step<'_> {
    pub(super) async fn release(&mut self, run: RunId, ended: u32, offset: u32) -> Result<(), Error> {
        let plan = self.records.of(run).plan.clone();
        if let Some((task, index)) = plan.item(ended) {
            return self.item_ended(run, task, index).await;
        }
        if ended != RUN && offset == 0 {
            self.publish_task(run, ended).await?;
        }
        let successors = plan.graph.successors(ended);
        let mut done = offset;
        // Each successor costs a visit, and most cost another for their need.
        let this_page = page(successors, offset, self.budget / 2 + 1);
        self.fetch_tasks(run, this_page).await?;
        for &successor in this_page {
            if let Some(join) = self.join_so_far(run, successor)
                && (ended == RUN || plan.graph.needs_after(successor, join.ended, 1) == [ended])
            {
                self.join(run, successor).await?;
            }
            done += 1;
            self.spend(1);
            if self.budget == 0 {
                break;
            }
        }
        if (done as usize) < successors.len() {
            self.push(run, job(JobKind::Release, ended, done));
        }
        Ok(())
    }

    /// `None` if the node is past joining.
    fn join_so_far(&mut self, run: RunId, node: u32) -> Option<Join> {
        let loaded = self.records.of(run);
        if node == RUN {
            let run = loaded.run();
            return run.verdict.is_none().then(|| Join { ended: run.joined, ..Join::default() });
        }
        let task = loaded.task(node);
        (task.state() == TaskState::Pending).then(|| task.join.unwrap_or_default())
    }

    pub(super) async fn join(&mut self, run: RunId, node: u32) -> Result<(), Error> {
        let Some(before) = self.join_so_far(run, node) else { return Ok(()) };
        let plan = self.records.of(run).plan.clone();
        let (mut join, mut size) = (before, FIRST_PAGE);
        'scan: while (join.ended as usize) < plan.graph.needs(node).len() {
            if self.budget == 0 && join != before {
                self.push(run, job(JobKind::Join, node, 0));
                break;
            }
            let needs = plan.graph.needs_after(node, join.ended, size.min(self.budget.max(FIRST_PAGE)));
            self.fetch_tasks(run, needs).await?;
            self.spend(needs.len());
            for &need in needs {
                let record = self.records.of(run).task(need);
                if !record.state().has_ended() {
                    break 'scan;
                }
                rules::count_need(&mut join, need, record);
            }
            size *= 2;
        }

        match (join.ended as usize == plan.graph.needs(node).len(), node) {
            (true, RUN) => {
                let verdict = rules::final_state(&self.records.of(run).run());
                Box::pin(self.conclude(run, verdict)).await?
            }
            (true, task) => match (self.decide(run, &plan, task, join).await?, &plan.task(task).for_each) {
                (Decision::Run, Some(for_each)) => Box::pin(self.open(run, task, for_each)).await?,
                (decision, _) => self.change(run, task, Event::Decided(decision))?,
            },
            (false, _) if join == before => {}
            (false, RUN) => self.records.of(run).run_mut().joined = join.ended,
            (false, task) => self.records.of(run).task_mut(task).join = Some(join),
        }
        Ok(())
    }

    pub(super) async fn decide(
        &mut self,
        id: RunId,
        plan: &Plan,
        task: u32,
        join: Join,
    ) -> Result<Decision, Error> {
        let run = self.records.of(id).run();
        let decision = rules::decide(plan, &run, task, join);
        let (Decision::Run, Some(condition)) = (&decision, &plan.task(task).condition) else {
            return Ok(decision);
        };

        Ok(match self.evaluate(id, task, condition.reads(), |scope| condition.evaluate(scope)).await? {
            Ok((true, _)) => Decision::Run,
            Ok((false, _)) => Decision::End(
                TaskState::Skipped,
                shorten(format!("its `if` is false: {}", condition.source())),
            ),
            Err(error) => {
                Decision::End(TaskState::Failed, shorten(format!("its `if` cannot be evaluated: {error}")))
            }
        })
    }
}
