//! Clients, which start and control runs through any gateway and try again when they hear nothing.

mod operator;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::future::join_all;
use porpoise_engine::{Error, Receipt};
use porpoise_gateway::StartError;
use porpoise_schema::api::{NewBackfill, NewProject, Retry, StartRun, Verdict};
use porpoise_schema::{Actor, Project, RunId, RunState, expr::Event};
use tokio::time::{sleep, timeout};

use crate::cluster::{Gateway, Serving};
use crate::scenario::{APPROVERS, Backfill, FAULT_PERIOD, Request};
use crate::world::World;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Client<'a> {
    pub world: &'a Arc<World>,
    pub gateways: &'a [Gateway],
}

impl Client<'_> {
    /// Returns the run, unless a request without a key went unanswered: that cannot safely be repeated.
    pub async fn run(self, request: &Request) -> Option<RunId> {
        self.world.sleep_until(Some(request.at)).await;
        let run = loop {
            let (world, own) = (self.world.clone(), request.clone());
            match self.ask(move |gateway| start(world, gateway, own)).await {
                None if request.keyed => self.world.count("starts repeated"),
                answer => break answer?,
            }
        };
        let pausing = async {
            if let Some((after, length)) = request.pause {
                self.world.count("runs paused");
                for (wait, paused) in [(after, true), (length, false)] {
                    sleep(wait).await;
                    self.set_paused(run, paused).await;
                }
            }
        };
        tokio::join!(biased; pausing, self.cancel(run, request.cancel_after), self.amend(run, request.amendments));
        if request.is_retried {
            self.retry(run).await;
        }
        Some(run)
    }

    /// Sends a request to a random gateway. Pauses if no answer comes.
    async fn ask<T: Send + 'static, F: Future<Output = Option<T>> + Send + 'static>(
        self,
        call: impl FnOnce(Arc<Serving>) -> F + Send + 'static,
    ) -> Option<T> {
        let reply = self.world.rng.pick(self.gateways).call(call);
        let answer = timeout(REQUEST_TIMEOUT, reply).await.ok().and_then(Result::ok).flatten();
        let loss = self.world.network.lock().loss;
        let answer = answer.filter(|_| self.world.rng.within(0..=999) >= loss);
        if answer.is_none() {
            sleep(self.world.rng.up_to(LONGEST_PAUSE)).await;
        }
        answer
    }

    /// Asks until the request has been carried out, or is refused because it comes too late.
    async fn until_done<F: Future<Output = Result<(), Error>> + Send + 'static>(
        self,
        call: impl FnOnce(Arc<Serving>) -> F + Clone + Send + 'static,
    ) {
        let answered = |gateway| async move {
            match call(gateway).await {
                Ok(()) | Err(Error::Conflict(_)) => Some(()),
                Err(Error::Store(_)) => None,
                Err(error) => panic!("a valid request is refused: {error}"),
            }
        };
        while self.ask(answered.clone()).await.is_none() {}
    }

    async fn cancel(self, run: RunId, after: Option<Duration>) {
        let (Some(delay), world) = (after, self.world.clone()) else { return };
        sleep(delay).await;
        self.until_done(move |gateway| async move {
            world.trace(format_args!("its client cancels {run}"));
            gateway.engine.control.cancel(run, &Actor::named("its client"), gateway.clock.now()).await?;
            world.check(|checker| checker.handle_cancelled(run));
            Ok(())
        })
        .await;
    }

    async fn set_paused(self, run: RunId, paused: bool) {
        self.until_done(move |it| async move {
            it.engine.control.set_paused(run, paused, &Actor::named("its client"), it.clock.now()).await
        })
        .await;
    }

    async fn retry(self, run: RunId) {
        while !self.world.checker().state(run).has_ended() {
            sleep(LONGEST_PAUSE).await;
        }
        if self.world.checker().state(run) != RunState::Succeeded {
            self.until_done(move |it| async move {
                it.engine
                    .retries
                    .retry(run, &Retry::default(), &Actor::named("its client"), it.clock.now())
                    .await
                    .map(drop)
            })
            .await;
        }
    }

    pub async fn backfill(self) {
        let Some(Backfill { workflow, at, limit, cancel_after }) = self.world.scenario.backfill.clone()
        else {
            return;
        };
        self.world.sleep_until(Some(at)).await;
        let id = RunId([1; 16]);
        let request = NewBackfill {
            times: Backfill::TIMES.map(Into::into).into(),
            limit: Some(limit),
            ..Default::default()
        };
        self.until_done(move |it| async move {
            it.engine
                .backfills
                .start(id, &workflow, &request, &Actor::named("backfill"), it.clock.now())
                .await
        })
        .await;
        if let Some(delay) = cancel_after {
            sleep(delay).await;
            self.until_done(move |it| async move {
                it.engine.backfills.cancel(id, &Actor::named("its client"), it.clock.now()).await
            })
            .await;
        }
    }

    async fn set_project(self, project: Project, settings: NewProject) {
        self.world.trace(format_args!("an admin sets {project} to {settings:?}"));
        self.world.count("projects changed");
        self.until_done(move |it| async move {
            it.engine.projects.set(&project, &settings, &Actor::named("admin"), it.clock.now()).await
        })
        .await;
    }

    pub async fn change_projects(self) {
        let changes = self.world.scenario.projects.changes.iter().map(|(at, project, settings)| async move {
            self.world.sleep_until(Some(*at)).await;
            self.set_project(project.clone(), settings.clone()).await;
        });
        join_all(changes).await;
    }

    /// Once the faults are over, lets every project have every worker again, so that all runs can end.
    pub async fn open_projects(self) -> Infallible {
        loop {
            sleep(FAULT_PERIOD).await;
            let closed = self.world.checker().closed_projects();
            for project in closed {
                self.set_project(project, NewProject::default()).await;
            }
        }
    }

    /// Answers every approval that waits, again and again, without waiting to hear back.
    pub async fn approve(self) -> Infallible {
        loop {
            sleep(self.world.rng.up_to(REQUEST_TIMEOUT)).await;
            let waiting = self.world.checker().approvals();
            for ((run, task), approved) in waiting {
                let has_quorum = self.world.checker().has_quorum((run, task));
                let first = self.world.rng.within(0..=APPROVERS.len() as u64) as usize;
                let asked =
                    APPROVERS.iter().cycle().skip(first).take(if has_quorum { APPROVERS.len() } else { 1 });
                for &(name, rate) in asked {
                    let (own, is_last) = (self.world.clone(), !has_quorum || !approved);
                    let inputs = (!is_last).then(|| ("rate".into(), rate.into())).into_iter().collect();
                    let verdict = Verdict { inputs, ..Verdict::default() };
                    drop(self.world.rng.pick(self.gateways).call(move |gateway| async move {
                        let (control, now) = (&gateway.engine.control, gateway.clock.now());
                        match control
                            .answer_approval(run, task, approved, &Actor::named(name), &verdict, now)
                            .await
                        {
                            Ok(()) if is_last => own.check(|checker| checker.handle_answered((run, task))),
                            Ok(()) | Err(Error::Store(_) | Error::Conflict(_)) => {}
                            Err(error) => panic!("the answer to {run}/t{task} is refused: {error}"),
                        }
                    }));
                }
            }
        }
    }

    /// A pause or a drain that a frozen gateway has held may land after its resume.
    pub async fn resume_all(self) -> Infallible {
        loop {
            sleep(FAULT_PERIOD).await;
            let paused = self.world.checker().paused();
            for run in paused {
                self.set_paused(run, false).await;
            }
            let drained = self.world.checker().drained();
            for worker in drained {
                self.set_drained(worker, false).await;
            }
        }
    }
}

async fn start(world: Arc<World>, gateway: Arc<Serving>, request: Request) -> Option<RunId> {
    let Request { name, workflow, priority, keyed, by_webhook, .. } = request;
    let started = if by_webhook {
        deliver(&gateway, &workflow, &name).await
    } else {
        let body = StartRun { priority: Some(priority), ..StartRun::default() };
        let started = gateway.node.start_run(&workflow, &body, keyed.then_some(&name), &name, None).await;
        started.map(|(run, _)| run.id.parse().expect("a run's id is a run id"))
    };
    let run = match started {
        Err(StartError::Busy | StartError::Engine(Error::Store(_))) => return None,
        started => started.expect("a valid start is not refused"),
    };
    world.trace(format_args!("{name} is answered with {run}"));
    world.check(|checker| checker.handle_started(&name, run));
    Some(run)
}

/// What the gateway does with a delivery once it is verified.
async fn deliver(
    Serving { node, engine, clock }: &Serving,
    workflow: &str,
    id: &str,
) -> Result<RunId, StartError> {
    let (hook, now) = (engine.webhooks.get(workflow).await?, clock.now());
    let receipt = Receipt { id: node.new_run_id(now.wall), now, sender_id: Some(id.into()), event: None };
    if let Some(first) = engine.webhooks.first_delivery(&hook, &receipt).await? {
        return Ok(first);
    }
    let start =
        engine.webhooks.prepare(&hook, &receipt, &Event::default()).await?.expect("no workflow has a filter");
    Ok(node.commit_start(start, None).await?.map_or_else(|first| first, |_| receipt.id))
}
