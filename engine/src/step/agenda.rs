//! Working through a step's jobs, and putting off those that cannot be done now.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use porpoise_schema::{
    RunId, RunState, TaskState, keys,
    record::{Halt, Hold, Job, JobKind, Run, SetAside, Stage},
    units::format_duration,
};
use prost::Message;

use super::{AT_ONCE, Step, reopen::is_premature, runs::limit};
use crate::{
    Error,
    error::{check, damaged},
    graph::RUN,
    rules::{self, Event},
};

const MAX_SET_ASIDE: Duration = Duration::from_secs(300);

impl Step<'_> {
    /// Does the jobs on the agenda, and all that follows from them, as far as the budget goes.
    pub(crate) async fn work(&mut self) -> Result<(), Error> {
        loop {
            self.work_in_waves().await?;
            Box::pin(self.tell_news()).await?;
            Box::pin(self.settle_gates()).await?;
            if self.agenda.is_empty() && self.chores.is_empty() {
                return Ok(());
            }
            self.work_in_waves().await?;
            for (id, chore) in std::mem::take(&mut self.chores) {
                if let Some(cause) = self.broken.get(&id) {
                    tracing::error!(cause, kind = ?chore.kind(), "putting off work that fails");
                    self.set_timer(self.now.after(MAX_SET_ASIDE).steady, id, &chore);
                } else if self.must_wait(&chore) {
                    self.set_timer(AT_ONCE, id, &chore);
                } else {
                    blaming(id, Box::pin(self.do_chore(chore))).await?;
                }
            }
        }
    }

    fn must_wait(&self, job: &Job) -> bool {
        use JobKind::{Admitted, Arrive, Dismissed, Finish, Halt};
        match job.kind() {
            // These record what has happened, whatever the budget. Their batch or their page bounds them.
            Finish | Arrive | Admitted | Dismissed => false,
            // These may halt a run, which must not happen in a commit that has claimed for that.
            kind if self.has_claimed && (kind == Halt || job.is_chore()) => true,
            _ => self.budget == 0,
        }
    }

    async fn do_chore(&mut self, chore: Job) -> Result<(), Error> {
        self.spend(1);
        match JobKind::try_from(chore.kind).map_err(damaged)? {
            JobKind::Alert => self.alert(chore.subject..chore.until).await,
            JobKind::Backfill => self.advance_backfill(chore.subject[..].try_into().map_err(damaged)?).await,
            _ => {
                self.visit_gate(chore.subject);
                Ok(())
            }
        }
    }

    /// The records for all the jobs of a wave are read together.
    async fn work_in_waves(&mut self) -> Result<(), Error> {
        while !self.agenda.is_empty() {
            let mut wave = Vec::with_capacity(self.agenda.len());
            for (run, job) in std::mem::take(&mut self.agenda) {
                if self.broken.contains_key(&run) {
                    self.put_off.entry(run).or_default().push(job);
                } else {
                    wave.push((run, job));
                }
            }
            self.fetch_for(&mut wave).await?;
            for (run, job) in wave {
                if self.must_wait(&job) {
                    self.set_timer(AT_ONCE, run, &job);
                } else {
                    blaming(run, self.apply(run, job)).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn fetch(&mut self, runs: Vec<RunId>, tasks: Vec<(RunId, u32)>) -> Result<(), Error> {
        self.records.fetch(self.engine, self.tx, runs, tasks).await
    }

    pub(super) async fn fetch_tasks(&mut self, run: RunId, tasks: &[u32]) -> Result<(), Error> {
        self.fetch(Vec::new(), tasks.iter().filter(|&&task| task != RUN).map(|&task| (run, task)).collect())
            .await
    }

    /// Also puts the wave in the order of claims, so that the budget goes to the most urgent runs.
    async fn fetch_for(&mut self, wave: &mut [(RunId, Job)]) -> Result<(), Error> {
        let on_a_task = wave.iter().filter(|(_, job)| job.kind() != JobKind::Release && job.task != RUN);
        let tasks = on_a_task.map(|(run, job)| (*run, job.task)).collect();
        self.fetch(wave.iter().map(|(run, _)| *run).collect(), tasks).await?;

        wave.sort_by_cached_key(|(run, _)| (self.records.of(*run).run().priority(), *run));

        let telling = wave.iter().filter(|(_, job)| matches!(job.kind(), JobKind::Release | JobKind::Arrive));
        let telling = Vec::from_iter(telling.map(|(run, _)| self.records.of(*run).run()));
        let mut ahead = Vec::new();
        for (run, job) in wave.iter().filter(|(_, job)| job.kind() == JobKind::Release) {
            let room = self.budget.saturating_sub(ahead.len());
            let plan = &self.records.of(*run).plan;
            if let Some((task, _)) = plan.item(job.task) {
                ahead.extend([(*run, task), (*run, job.task)]);
            } else if job.task == RUN || (job.task as usize) < plan.workflow.tasks.len() {
                ahead.extend(super::edges::touched_by_release(plan, job).take(room).map(|task| (*run, task)));
            }
        }
        let (records, news) = tokio::join!(
            self.records.fetch(self.engine, self.tx, Vec::new(), ahead),
            self.news.fetch(self.tx, telling.iter().map(|run| run.workflow.as_str()).collect()),
        );
        records.and(news)
    }

    async fn apply(&mut self, run: RunId, job: Job) -> Result<(), Error> {
        self.spend(1);
        if job.set_aside {
            self.tx.clear(keys::set_aside(run));
        }
        let loaded = self.records.of(run);
        let (record, kind) = (loaded.run(), check(&job).map(|()| job.kind()).map_err(damaged));
        if record.state().has_ended() && kind != Ok(JobKind::Publish) {
            return Ok(());
        }
        // A job can outlive its reason, so each looks at the run or the task before it acts.
        let is_in_line = record.stage() == Stage::InLine && record.verdict.is_none();
        match kind? {
            JobKind::Release if loaded.plan.is_handler(job.task) => {
                Box::pin(self.end_once_handled(run)).await?
            }
            kind if is_premature(kind, record.stage()) => {}
            kind @ (JobKind::Timeout | JobKind::Deadline) if job.offset != limit(kind, &record).offset => {}
            JobKind::Arrive => Box::pin(self.arrive(run)).await?,
            JobKind::Admitted if job.task == RUN && is_in_line => self.begin_run(run),
            JobKind::Admitted if job.task != RUN && loaded.task(job.task).hold() == Hold::Pool => {
                self.change(run, job.task, Event::Admitted)?
            }
            JobKind::Dismissed if is_in_line && record.halt() == Halt::None => {
                loaded.run_mut().reason = job.end.map(|end| end.reason);
                Box::pin(self.conclude(run, RunState::Skipped)).await?
            }
            JobKind::Dismissed if is_in_line => {
                Box::pin(self.conclude(run, rules::final_state(&record))).await?
            }
            JobKind::Admitted | JobKind::Dismissed => {}
            JobKind::Deadline => Box::pin(self.be_late(run)).await?,
            JobKind::Follow => Box::pin(self.follow_parent(run)).await?,
            JobKind::Reset => Box::pin(self.reset(run, job.task)).await?,
            JobKind::Rejoin => Box::pin(self.rejoin(run, job.task)).await?,
            JobKind::Look => Box::pin(self.look(run, job.task, job.offset)).await?,
            JobKind::Publish => Box::pin(self.publish_run(run)).await?,
            JobKind::Admit | JobKind::Alert | JobKind::Backfill => {
                unreachable!("a chore is not on the agenda")
            }
            JobKind::Release => self.release(run, job.task, job.offset).await?,
            JobKind::Join => self.join(run, job.task).await?,
            JobKind::Sweep => Box::pin(self.sweep(run, job.task)).await?,
            JobKind::Timeout => {
                let limit = format_duration(loaded.plan.workflow.timeout.unwrap_or_default());
                self.halt(run, Halt::Timeout, Some(format!("timed out after {limit}")));
            }
            JobKind::Wake => {
                let task = loaded.task(job.task);
                match (task.state(), task.wake_due) {
                    // Left over by a gateway whose clock is ahead of this one's.
                    (TaskState::Waiting, due) if due > self.now.steady => self.set_timer(due, run, &job),
                    (_, 0) => {}
                    _ if task.is_awaiting() => self.time_out_wait(run, job.task)?,
                    (TaskState::Waiting, _) => self.change(run, job.task, Event::Woken)?,
                    _ => {}
                }
            }
            JobKind::Finish => {
                let task = loaded.task(job.task);
                let is_current = task.attempt.as_ref().is_some_and(|attempt| attempt.number == job.offset);
                let is_under_way = task.state() == TaskState::Running || task.is_awaiting();
                if let Some(end) = job.end.filter(|_| is_under_way && is_current) {
                    self.change(run, job.task, Event::Finished(*end))?;
                }
            }
            JobKind::Begin => {
                if loaded.task(job.task).state() == TaskState::Queued {
                    Box::pin(self.begin(run, job.task)).await?;
                }
            }
            JobKind::Halt if job.task != 0 && job.task != record.generation => {}
            JobKind::Halt => {
                let halt = Halt::try_from(job.offset as i32).map_err(damaged)?;
                self.halt(run, halt, job.end.map(|end| end.reason));
            }
            JobKind::Requeue => {
                if loaded.task(job.task).state() == TaskState::Queued {
                    self.enqueue(run, job.task);
                }
            }
        }
        Ok(())
    }

    /// Stores the jobs of broken runs under timers, later each time, and marks those runs.
    pub(super) async fn set_aside(&mut self) -> Result<(), Error> {
        for (run, jobs) in std::mem::take(&mut self.put_off) {
            // A timer can outlive a run that retention has deleted, and a result one that was given up.
            let stored = self.tx.get(&keys::run(run)).await?;
            let is_abandoned = |stored: Vec<u8>| Run::decode(&*stored).is_ok_and(|run| run.abandoned);
            if stored.map_or(!self.records.has(run), is_abandoned) {
                continue;
            }
            let earlier = self.tx.snapshot_get(&keys::set_aside(run)).await?;
            let tries = earlier.and_then(|bytes| SetAside::decode(&*bytes).ok()).map_or(0, |mark| mark.tries);
            let then = self.now.after(Duration::from_secs(1 << tries.min(16)).min(MAX_SET_ASIDE));
            let mark =
                SetAside { cause: self.broken[&run].clone(), tries: tries + 1, next_try_at: then.wall };
            if mark.tries.is_power_of_two() {
                tracing::error!(%run, cause = mark.cause, tries = mark.tries, "setting a run aside");
            }
            self.tx.set(keys::set_aside(run), mark.encode_to_vec());
            for job in jobs {
                self.set_timer(then.steady, run, &Job { set_aside: true, ..job });
            }
        }
        Ok(())
    }
}

/// Turns a failure or a panic of `work` into an error that names `run`. The step may be left half
/// changed, which is safe because an error discards it.
pub(super) async fn blaming<T>(run: RunId, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result.map_err(|error| error.in_run(run)),
        Err(panic) => Err(Error::Run { run, cause: format!("a bug in Porpoise: {}", panic_text(&*panic)) }),
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("panic")
}
