//! One seed from start to end: setup, faults, recovery.

use std::{iter::repeat_n, sync::Arc, time::Duration};

use futures::future::join_all;
use porpoise_engine::{Destination, Now};
use porpoise_schema::{Actor, AlertEvent, ChannelKind, Digest, Project, workflow};
use porpoise_store::{Memory, Pipelining};
use porpoise_worker::Settings;
use serde_json::json;
use tokio::{sync::oneshot, time::sleep};

use crate::cluster::{Gateway, Worker, open_engine};
use crate::faults::{FaultInjector, healthy_store};
use crate::scenario::{EPOCH, POOL, Request, Scenario, workflow_file};
use crate::violation::{Check, Violation};
use crate::world::{Report, World};
use crate::{client::Client, random::Rng};

/// The virtual time by which all must have ended.
const LIMIT: Duration = Duration::from_secs(900);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Plays `seed` until all its runs have ended or a promise is broken.
pub fn simulate(seed: u64, trace: bool) -> Report {
    let rng = Rng::new(seed);
    play(Scenario::random(&rng), rng, trace)
}

/// As [`simulate`], with a scenario that is [aimed](Scenario::with_races) at batches that overlap.
pub fn simulate_races(seed: u64, trace: bool) -> Report {
    let rng = Rng::new(seed);
    play(Scenario::random(&rng).with_races(&rng), rng, trace)
}

fn play(scenario: Scenario, rng: Rng, trace: bool) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing of the system").block_on(async {
        let world = World::new(scenario, rng, trace);
        world.trace(format_args!("{:?}", world.scenario));
        let (done, mut finished) = oneshot::channel();
        world.spawn(drive(world.clone(), done));
        while !world.has_failed() && finished.try_recv().is_err() {
            if world.now() > LIMIT {
                let detail = world.checker().unfinished().unwrap_or_else(|| "a client has no answer".into());
                world.fail(Violation { check: Check::AllEnds, detail });
            }
            sleep(POLL_INTERVAL).await;
        }
        world.take_report()
    })
}

async fn drive(world: Arc<World>, done: oneshot::Sender<()>) {
    let (world, scenario) = (&world, &world.scenario);
    let memory = &open_store(world).await;
    let gateways: &Vec<_> = &(0..scenario.gateways).map(|_| Gateway::start(world, memory)).collect();
    let workers: &Vec<_> =
        &scenario.workers.iter().map(|(settings, _)| Worker::start(world, settings, gateways)).collect();

    let requests = scenario.requests.iter().flat_map(|request| repeat_n(request, request.senders));
    let client = Client { world, gateways };
    let clients = join_all(requests.map(|request| client.run(request)));
    let injector = FaultInjector { world, memory, gateways, workers };
    let to_the_end = async {
        tokio::join!(clients, client.backfill(), client.change_projects(), client.drain(), injector.run());
        let canary = client.run(&Request::canary()).await;
        while world.checker().unfinished().is_some() {
            sleep(POLL_INTERVAL).await;
        }
        canary
    };
    let canary = tokio::select! {
        biased;
        canary = to_the_end => canary,
        never = client.approve() => match never {},
        never = client.resume_all() => match never {},
        never = client.open_projects() => match never {},
    };
    world.check(|checker| checker.check_final_state(canary));
    let _ = done.send(());
}

/// A store that holds the workflows, and shows the checker every commit at the moment that it lands.
async fn open_store(world: &Arc<World>) -> Memory {
    let seed = world.rng.seed();
    // As the embedded store is, which has one gateway, and as FoundationDB is.
    let is_ordered = world.scenario.gateways == 1 && seed.is_multiple_of(2);
    let memory = Memory::new(seed).with_pipelining(if is_ordered {
        Pipelining::Ordered
    } else {
        Pipelining::Independent
    });
    let watcher = world.clone();
    memory.on_commit(move |landed| {
        watcher.count("commits");
        watcher.check(|checker| checker.handle_commit(landed, watcher.now(), &|event| watcher.trace(event)));
    });
    let engine = open_engine(world, &memory, false).await.expect("an empty store opens");
    let (scenario, by, now) =
        (&world.scenario, &Actor::named("simulation"), Now { wall: EPOCH, steady: EPOCH });
    for (project, settings) in &scenario.projects.initial {
        engine.projects.set(project, settings, by, now).await.expect("it is stored");
    }
    for project in scenario.projects.all() {
        engine.pools.set(&project.qualify(POOL), scenario.pool_limit, by, now).await.expect("it is stored");
    }
    for project in scenario.projects.all().into_iter().filter(|_| scenario.has_alerts) {
        let (name, to) = (
            project.qualify("ops"),
            Destination { kind: ChannelKind::Webhook, url: String::new(), secret: None },
        );
        engine.channels.set(&name, &to, "", by, now).await.expect("it is stored");
        let rule = json!({"on": AlertEvent::ALL, "to": "ops", "stuck_after": "3s"});
        engine
            .alert_rules
            .set(&name, &serde_json::from_value(rule).expect("it is a rule"), by, now)
            .await
            .expect("it is stored");
    }
    for (Settings { name, groups, .. }, projects) in &scenario.workers {
        let token = json!({"name": name, "role": "worker", "groups": groups, "projects": projects});
        let token = serde_json::from_value(token).expect("it is a token");
        engine.tokens.create(token, Digest::of(name.as_bytes()), by, now).await.expect("it is stored");
    }
    for workflow in &scenario.workflows {
        let (project, source) = (Project::of(&workflow.name), workflow_file(workflow, &scenario.groups));
        let parsed = workflow::parse(source.as_bytes()).expect("a generated workflow is valid");
        let applied = engine.workflows.apply(&project, parsed, source.as_bytes(), Vec::new(), by, now).await;
        applied.expect("it is stored");
    }
    memory.set_faults(healthy_store());
    memory
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broken_check(alter: impl FnOnce(&mut Scenario)) -> Option<Check> {
        let rng = Rng::new(1);
        let mut scenario = Scenario::random(&rng);
        alter(&mut scenario);
        play(scenario, rng, false).violation.map(|(_, violation)| violation.check)
    }

    #[test]
    fn a_seed_in_which_nothing_succeeds_does_not_pass() {
        let check = broken_check(|scenario| {
            let tasks = scenario.workflows.iter_mut().flat_map(|workflow| &mut workflow.tasks);
            tasks.for_each(|spec| spec.failure_percent = 100);
        });
        assert_eq!(check, Some(Check::WorkSucceeds));
    }

    #[test]
    fn a_seed_whose_runs_cannot_end_does_not_pass() {
        let check = broken_check(|scenario| {
            scenario.workers.truncate(1);
            scenario.workers[0].0.groups = vec!["elsewhere".into()];
        });
        assert_eq!(check, Some(Check::AllEnds));
    }
}
