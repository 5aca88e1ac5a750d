//! Whether the queue, the held attempts, the leases and the timers say what the tasks' records say.

use porpoise_schema::record::{Halt, Hold, JobKind, Pause, Run, Stage, Worker};
use porpoise_schema::{AttemptId, RunId, SessionId, TaskState, keys::Rank};

use super::{Checker, mirror::label};
use crate::violation::CheckResult;

impl Checker {
    pub(super) fn check_agreement(&self) -> CheckResult {
        let store = &self.store;
        let (mut queued, mut running) = (0, 0);
        for (&id, run) in store.runs.iter().filter(|(_, run)| !run.state().has_ended()) {
            self.check_run_can_move(id, run)?;
            for (&(_, task), record) in store.tasks.range((id, 0)..(id, u32::MAX)) {
                let spec = self.workflow(id).spec(task);
                if record.state() != TaskState::Pending && run.stage() == Stage::Going {
                    // A decision stays true of its needs, whatever has been retried or marked since.
                    // One that has skipped itself was decided to run.
                    let has_run = record.attempt.as_ref().is_some_and(|it| it.number > record.earlier);
                    let is_by_itself = has_run && record.state() == TaskState::Skipped;
                    self.check_decision(
                        (id, task),
                        if is_by_itself { TaskState::Running } else { record.state() },
                    )?;
                }
                let has_timer = |kind| self.timers(id).any(|timer| timer == (kind, task));
                let is_backed = match (record.state(), &record.attempt) {
                    (TaskState::Queued, _) if spec.wait.is_some() => has_timer(JobKind::Begin),
                    (TaskState::Queued, _) => {
                        queued += 1;
                        let rank = Rank {
                            run_priority: run.priority(),
                            run: id,
                            task_priority: spec.priority,
                            task,
                        };
                        let group = run.project().qualify(spec.group);
                        store.ready.keys().any(|ready| ready.rank == rank && ready.queue.group == group)
                    }
                    (TaskState::Running, Some(attempt)) => {
                        running += 1;
                        let session = SessionId::try_from(attempt.session.as_slice());
                        let attempt = AttemptId { run: id, task, number: attempt.number };
                        session.is_ok_and(|session| store.held.contains(&(session, attempt)))
                    }
                    (TaskState::Running, None) => self.workflow(id).items(task).is_some(),
                    (TaskState::Waiting, Some(attempt)) if attempt.end.is_none() => {
                        self.check_no_event_is_missed((id, task))?;
                        has_timer(JobKind::Finish)
                            || self.can_end(attempt)
                                && (spec.timeout_ms.is_none()
                                    || attempt.child.is_some()
                                    || has_timer(JobKind::Wake))
                    }
                    (TaskState::Waiting, _) if record.hold() == Hold::Pool => spec.pooled,
                    (TaskState::Waiting, _) if record.hold() == Hold::Pause => {
                        run.pause() != Pause::None || self.timers(id).any(|timer| timer.0 == JobKind::Sweep)
                    }
                    (TaskState::Waiting, _) => !record.reason.is_empty() && has_timer(JobKind::Wake),
                    _ => true,
                };
                ensure!(is_backed, Agreement, "{id}/t{task} is {}, with no key to match", record.state());
            }
        }
        let (ready, held) = (store.ready.len(), store.held.len());
        ensure!(ready == queued, Agreement, "the queue has {ready} keys for {queued} queued tasks");
        ensure!(held == running, Agreement, "{held} attempts are held for {running} running tasks");
        self.check_semaphores()?;
        self.check_share_keys()?;
        self.check_leases()?;
        self.check_timers()
    }

    fn timers(&self, run: RunId) -> impl Iterator<Item = (JobKind, u32)> {
        let timers = self.store.timers.values().filter(move |timer| timer.run == run);
        timers.map(|timer| (timer.job.kind(), timer.job.task))
    }

    /// Whatever is due in a run has been done, or is under a timer.
    fn check_run_can_move(&self, id: RunId, run: &Run) -> CheckResult {
        let (workflow, state) = (self.workflow(id), |task| self.store.state((id, task)));
        let has_timer = |kind| self.timers(id).any(|timer| timer.0 == kind);
        match run.stage() {
            _ if run.verdict.is_some() => return Ok(()),
            Stage::Resetting => {
                ensure!(has_timer(JobKind::Reset), Agreement, "the retry of run {id} is lost");
                return Ok(());
            }
            _ => {}
        }
        let is_watched =
            run.deadline.is_none() || run.late || run.generation > 1 || run.halt() == Halt::Cancel;
        ensure!(is_watched || has_timer(JobKind::Deadline), Agreement, "run {id} has lost its deadline");
        if run.stage() == Stage::InLine {
            return Ok(());
        }
        let is_timed =
            workflow.timeout_ms.is_none() || run.halt() >= Halt::Timeout || has_timer(JobKind::Timeout);
        ensure!(is_timed, Agreement, "run {id} has lost its timeout");
        if [JobKind::Release, JobKind::Join, JobKind::Rejoin].into_iter().any(has_timer) {
            return Ok(());
        }
        for (spec, task) in workflow.tasks.iter().zip(0..) {
            let is_due =
                state(task) == TaskState::Pending && spec.needs.iter().all(|&it| state(it).has_ended());
            ensure!(!is_due, Edges, "{id}/t{task} has missed the end of its needs");
        }
        let is_over = (0..workflow.tasks.len() as u32).all(|task| state(task).has_ended());
        ensure!(!is_over, RunState, "run {id} has missed the end of its tasks");
        Ok(())
    }

    fn check_leases(&self) -> CheckResult {
        let store = &self.store;
        let are_paired = store.leases.keys().eq(store.workers.keys());
        ensure!(are_paired, Agreement, "sessions and leases do not pair up");
        for (session, attempt) in &store.held {
            let has_lease = store.leases.contains_key(session);
            ensure!(has_lease, Agreement, "{} outlives its session", label(*attempt));
        }
        for (session, lease) in &store.leases {
            let held = store.held.iter().filter(|(holder, _)| holder == session).count() as u32;
            let (counted, &Worker { slots, epoch, ended, .. }) = (lease.held, &store.workers[session]);
            let is_current = lease.epoch == (!ended).then_some(epoch);
            ensure!(is_current, Agreement, "the lease of session {session} is not its latest stream's");
            let is_right = held == counted && held <= slots;
            ensure!(
                is_right,
                Agreement,
                "session {session} holds {held}, counts {counted}, has {slots} slots"
            );
        }
        Ok(())
    }

    /// Deferred work is due at 0 and may outlive its reason. No other timer may.
    fn check_timers(&self) -> CheckResult {
        for timer in self.store.timers.values().filter(|timer| timer.due != 0) {
            let is_needed = match timer.job.kind() {
                JobKind::Wake => self.store.state((timer.run, timer.job.task)) == TaskState::Waiting,
                _ => self.store.runs.get(&timer.run).is_some_and(|run| !run.state().has_ended()),
            };
            ensure!(is_needed, Agreement, "run {} has a stray timer: {:?}", timer.run, timer.job);
        }
        Ok(())
    }
}
