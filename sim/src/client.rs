//! Clients, which start, cancel and approve through any gateway and try again when they hear nothing.

use std::{convert::Infallible, sync::Arc, time::Duration};

use porpoise_engine::Error;
use porpoise_gateway::StartError;
use porpoise_schema::{RunId, api::StartRun};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{
    gateway::Gateway,
    scenario::Request,
    world::{World, lock},
};

const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Answers every approval that waits, again and again, without waiting to hear back.
pub(crate) async fn approver(world: &Arc<World>, gateways: &[Gateway]) -> Infallible {
    loop {
        sleep(world.chance.up_to(PATIENCE)).await;
        let asked = world.judge().approvals();
        for ((run, task), approved) in asked {
            let own = world.clone();
            drop(world.chance.pick(gateways).call(move |gateway| async move {
                match gateway.engine.judge(run, task, approved, "approver", "", gateway.clock.now()).await {
                    Ok(()) => own.check(|judge| judge.handle_answered((run, task))),
                    Err(Error::Store(_) | Error::Conflict(_)) => {}
                    Err(error) => panic!("the answer to {run}/t{task} is refused: {error}"),
                }
            }));
        }
    }
}

pub(crate) struct Client<'a> {
    pub world: &'a Arc<World>,
    pub gateways: &'a [Gateway],
    pub request: &'a Request,
}

impl Client<'_> {
    /// Returns the run, unless a request without a key went unanswered: that cannot safely be repeated.
    pub async fn run(self) -> Option<RunId> {
        self.world.sleep_until(Some(self.request.at)).await;
        let run = loop {
            match self.hear(self.start()).await {
                None if self.request.keyed => self.world.count("starts repeated"),
                answer => break answer?,
            }
        };
        if let Some(delay) = self.request.cancel_after {
            sleep(delay).await;
            while self.hear(self.cancel(run)).await.is_none() {}
        }
        Some(run)
    }

    /// Without an answer, also pauses.
    async fn hear<T>(&self, reply: oneshot::Receiver<Option<T>>) -> Option<T> {
        let answer = timeout(PATIENCE, reply).await.ok().and_then(Result::ok).flatten();
        let loss = lock(&self.world.weather).loss;
        let answer = answer.filter(|_| self.world.chance.within(0..=999) >= loss);
        if answer.is_none() {
            sleep(self.world.chance.up_to(LONGEST_PAUSE)).await;
        }
        answer
    }

    fn start(&self) -> oneshot::Receiver<Option<RunId>> {
        let (world, Request { name, flow, priority, keyed, .. }) = (self.world.clone(), self.request.clone());
        self.world.chance.pick(self.gateways).call(move |gateway| async move {
            let body = StartRun { priority: Some(priority), ..StartRun::default() };
            let run = match gateway.node.start_run(&flow, &body, keyed.then_some(&name), &name).await {
                Err(StartError::Busy | StartError::Engine(Error::Store(_))) => return None,
                started => started.expect("a valid start is not refused").0,
            };
            let run = run.id.parse().expect("a run's id is a run id");
            world.trace(format_args!("{name} is answered with {run}"));
            world.check(|judge| judge.handle_started(&name, run));
            Some(run)
        })
    }

    fn cancel(&self, run: RunId) -> oneshot::Receiver<Option<()>> {
        let world = self.world.clone();
        world.trace(format_args!("{} cancels {run}", self.request.name));
        self.world.chance.pick(self.gateways).call(move |gateway| async move {
            match gateway.engine.cancel(run, "its client", gateway.clock.now()).await {
                Ok(()) => world.check(|judge| judge.handle_cancelled(run)),
                Err(Error::Store(_)) => return None,
                // It has already ended.
                Err(Error::Conflict(_)) => {}
                Err(error) => panic!("the cancel of {run} is refused: {error}"),
            }
            Some(())
        })
    }
}
