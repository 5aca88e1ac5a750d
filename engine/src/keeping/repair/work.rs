//! Ending the work that was in progress, when some of what keeps it going is lost.

use std::collections::BTreeSet;

use porpoise_schema::{
    RunId, RunState, TaskState, keys,
    record::{Backfill, End, Gate, Halt, Outcome, Run, Task, Version},
};
use porpoise_store::Write;

use super::Mending;
use crate::{
    Error, Now,
    error::{damaged, decode},
};

const REASON: &str = "the store was repaired while it was under way";

fn cancelled(task: Task, now: Now) -> Task {
    let Task { mut attempt, failures, losses, earlier, items, .. } = task;
    if let Some(attempt) = &mut attempt {
        let end =
            End { outcome: Outcome::Lost.into(), reason: REASON.into(), at: now.wall, ..End::default() };
        attempt.end.get_or_insert(end);
    }
    let (state, reason, ended_at) = (TaskState::Cancelled.into(), REASON.into(), Some(now.wall));
    Task { state, reason, ended_at, attempt, failures, losses, earlier, items, ..Task::default() }
}

impl Mending<'_> {
    pub(super) fn has_lost_work(&self) -> bool {
        let others = [
            keys::pools(),
            keys::all_wanted(),
            keys::backfills().start..keys::backfill_parts(RunId([0xff; 16])).end,
        ];
        keys::work_in_progress().iter().chain(&others).any(|range| self.is_lost(range))
    }

    /// As a cancel would leave it, with no handler run.
    pub(super) async fn stop(&mut self, id: RunId, run: &mut Run) -> Result<(), Error> {
        let (mut unread, mut unrecorded) = (keys::tasks_from(id, 0), BTreeSet::from_iter(0..run.task_count));
        while let Some(page) = self.engine.next_page(&mut unread).await? {
            for (key, stored) in page {
                unrecorded.remove(&keys::parse_task(&key).ok_or_else(|| damaged("a task's key"))?);
                let task: Task = decode(&stored)?;
                if !task.state().has_ended() {
                    self.set(key, &cancelled(task, self.now)).await?;
                }
            }
        }
        for task in unrecorded {
            self.set(keys::task(id, task), &cancelled(Task::default(), self.now)).await?;
        }
        if run.verdict.is_none() {
            (run.verdict, run.reason) = (Some(RunState::Cancelled.into()), Some(REASON.into()));
        }
        (run.state, run.halt, run.ended_at) =
            (run.verdict().into(), Halt::Cancel.into(), Some(self.now.wall));
        (run.stage, run.pause, run.timeout_due, run.deadline_due) = (0, 0, None, None);
        self.set(keys::run(id), run).await?;
        self.put(keys::set_aside(id), Write::Clear).await?;
        self.gone.cancelled_runs.insert(id);
        self.tell(id, "work", "it was cancelled").await
    }

    pub(super) async fn mend_work(&mut self, is_stopping: bool) -> Result<(), Error> {
        if self.is_lost(&(keys::all_endings().start..porpoise_store::key_after(&keys::endings_bytes()))) {
            self.clear([keys::all_endings()]).await?;
            self.put(keys::endings_bytes(), Write::Clear).await?;
        }
        if is_stopping {
            self.clear(keys::work_in_progress().into_iter().chain([keys::session_signals()])).await?;
            let mut unread = keys::pools();
            while let Some(page) = self.page(&mut unread).await? {
                for (key, stored) in page {
                    self.set(key, &Gate { held: 0, waiting: 0, ..decode(&stored)? }).await?;
                }
            }
            self.stop_backfills().await?;
        }
        if is_stopping || self.is_lost(&keys::all_marks()) {
            self.mark_upstreams().await?;
        }
        self.flush().await
    }

    async fn stop_backfills(&mut self) -> Result<(), Error> {
        let mut unread = keys::backfills();
        while let Some(page) = self.page(&mut unread).await? {
            for (key, stored) in page {
                let id = keys::parse_backfill(&key).ok_or_else(|| damaged("a backfill's key"))?;
                let backfill: Backfill = decode(&stored)?;
                // Its counts of runs would be wrong.
                if backfill.ended_at.is_none() || self.is_lost(&keys::backfill_parts(id)) {
                    self.put(key, Write::Clear).await?;
                    self.clear([keys::backfill_parts(id)]).await?;
                    self.gone.other.push(format!(
                        "backfill {id} of {:?} is gone, though not its runs",
                        backfill.workflow
                    ));
                }
            }
        }
        Ok(())
    }

    /// Marks again, for all stored runs, what any version's dependents name.
    async fn mark_upstreams(&mut self) -> Result<(), Error> {
        self.clear([keys::all_wanted()]).await?;
        let mut unread = keys::all_versions();
        while let Some(page) = self.page(&mut unread).await? {
            for (_, stored) in page {
                let plan = self.engine.plan(&decode::<Version>(&stored)?.definition).await?;
                self.engine.want_upstreams(&plan.workflow, self.now).await?;
            }
        }
        Ok(())
    }
}
