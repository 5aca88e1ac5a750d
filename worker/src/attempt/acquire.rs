//! Gets an attempt its files, and a supervisor with or without a host.

use std::{future::pending, sync::Arc};

use porpoise_proto::{Outcome, Report};
use tokio::sync::watch;

use super::{checks, instruction::Parts, shared::Shared, stops::Stops, users::TaskUser};
use crate::report::{ended, not_started};
use crate::warm::{self, Key, Request, Turn, Waited};
use crate::{
    environments::Environment, fitness::AttemptError, session::Stop, supervisor::Supervisor, transfer::Pin,
};

/// What an attempt has been given to run with.
pub(super) struct Acquired<'a> {
    pub supervisor: Supervisor,
    /// For a call to a host that may be shared.
    pub turn: Option<Turn<'a>>,
    pub state: HostState,
    pub files: Vec<Pin>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HostState {
    /// The supervisor is to start the attempt's process.
    Absent,
    Idle,
    /// A batch has begun the call.
    Running,
}

pub(super) struct Acquirer<'a> {
    pub parts: Parts<'a>,
    pub environment: &'a Option<Arc<Environment>>,
    /// Takes a stop that comes while a batch has the call.
    pub stop: &'a watch::Sender<Option<Stop>>,
}

impl<'a> Acquirer<'a> {
    /// An error is how the attempt ends, which a batch may have carried out.
    pub async fn acquire(self, may_batch: bool, stops: &mut Stops) -> Result<Acquired<'a>, Report> {
        let files = stops.guard(self.or_end(self.fetch_files())).await?;
        let turn = match self.parts.pool_key() {
            None => None,
            Some(key) => match self.wait_for_host(key, may_batch, stops).await {
                Waited::Start(turn) => Some(turn),
                Waited::Warm(turn, supervisor) => {
                    return Ok(Acquired { supervisor, turn: Some(turn), state: HostState::Idle, files });
                }
                Waited::Running(turn, supervisor) => {
                    return Ok(Acquired { supervisor, turn: Some(turn), state: HostState::Running, files });
                }
                Waited::Ended(report) => return Err(self.parts.without_secret_origins(report)),
                Waited::Withdrawn => {
                    let cause = self.stop.borrow().expect("only a stop withdraws a call");
                    return Err(not_started(cause.outcome(), cause.reason()));
                }
            },
        };
        let take = async {
            let Parts { shared, user, .. } = self.parts;
            self.parts.need().map_or(Ok(()), |need| checks::check_program(shared, need))?;
            Ok(shared.supervisors.take(&shared.workspace, &user.folders).await?)
        };
        let supervisor = stops.guard(Box::pin(self.or_end(take))).await?;
        Ok(Acquired { supervisor, turn, state: HostState::Absent, files })
    }

    async fn wait_for_host(&self, key: Key, may_batch: bool, stops: &mut Stops) -> Waited<'a> {
        let Shared { warm: pool, deadlines, .. } = &**self.parts.shared;
        let call = (may_batch && !pool.has_idle()).then(|| self.parts.batched_call()).flatten();
        let request = Request { key, environment: self.environment.clone(), call };
        stops.pause();
        let stopped = async {
            match stops.next().await {
                Some(cause) => _ = self.stop.send_replace(Some(cause)),
                None => pending().await,
            }
        };
        let waited = warm::wait(pool, request, deadlines, stopped).await;
        stops.resume();
        waited
    }

    async fn fetch_files(&self) -> Result<Vec<Pin>, AttemptError> {
        if self.parts.assignment.attempt > 1 {
            // The one before may have been on this machine, under a worker that died with its sweeper.
            let shared = self.parts.shared.clone();
            let _ = tokio::task::spawn_blocking(move || shared.workspace.clear_abandoned()).await;
        }
        let mut files = Vec::new();
        for file in &self.parts.launch.script.files {
            files.push(self.parts.user.blobs.fetch(file, self.parts.shared.side.subscribe()).await?);
        }
        Ok(files)
    }

    async fn or_end<T>(&self, step: impl Future<Output = Result<T, AttemptError>>) -> Result<T, Report> {
        match step.await {
            Ok(done) => Ok(done),
            Err(error) => Err(cannot_start(self.parts.shared, self.parts.user, error).await),
        }
    }
}

/// The report of an attempt that `error` keeps from starting.
pub(super) async fn cannot_start(shared: &Shared, user: &Arc<TaskUser>, error: AttemptError) -> Report {
    match error {
        AttemptError::Task(reason) => ended(Outcome::Failed, reason),
        AttemptError::Worker(fault) => {
            let fault = checks::declare_unfit(shared, fault);
            Box::pin(checks::hand_back(shared, user, fault, Report::default(), false)).await
        }
    }
}
