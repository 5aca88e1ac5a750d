//! What a seed decides before anything runs: the cluster, the work and the kind of trouble.

use std::{num::NonZeroUsize, time::Duration};

use porpoise_schema::Priority;
use porpoise_worker::Settings;

use crate::{
    flow::{Flow, GROUPS, TASK_TYPES},
    world::Chance,
};

/// How long clients start runs and faults strike.
pub(crate) const TROUBLE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Climate {
    /// Only what no task may notice: bad commits, wrong clocks, and outages shorter than half a lease.
    Mild,
    /// Anything.
    Stormy,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    pub climate: Climate,
    pub gateways: usize,
    pub lease: Duration,
    /// How far a gateway's wall clock may be from the true time, either way.
    pub skew: Duration,
    pub workers: Vec<Settings>,
    /// The last is the canary, which is started once the faults have stopped.
    pub flows: Vec<Flow>,
    pub requests: Vec<Request>,
    pub pool_limit: u32,
    pub backfill: Option<Backfill>,
}

/// One for [`Backfill::TIMES`].
#[derive(Clone, Debug)]
pub(crate) struct Backfill {
    pub flow: String,
    pub at: Duration,
    pub limit: u32,
    pub cancel_after: Option<Duration>,
}

impl Backfill {
    pub const TIMES: [&str; 4] =
        ["2030-03-17T01:00Z", "2030-03-17T02:00Z", "2030-03-17T03:00Z", "2030-03-17T04:00Z"];
}

/// A run that is wanted once.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// Who starts the run, and its idempotency key if it is `keyed`.
    pub name: String,
    pub flow: String,
    pub at: Duration,
    pub priority: Priority,
    pub keyed: bool,
    /// How many clients send it at once.
    pub senders: usize,
    /// It comes as a delivery to the flow's webhook, with its name as the sender's id.
    pub by_webhook: bool,
    /// When it is paused, and for how long.
    pub pause: Option<(Duration, Duration)>,
    /// It is retried, unless it succeeds.
    pub is_retried: bool,
    pub cancel_after: Option<Duration>,
}

impl Scenario {
    pub fn random(chance: &Chance) -> Self {
        let gateways = chance.within(1..=3) as usize;
        let lease = Duration::from_secs(*chance.pick(&[5, 8, 12]));
        let workers = (0..chance.within(2..=4)).map(|index| worker(index, gateways, lease, chance)).collect();
        let mut flows = Vec::new();
        for index in 0..chance.within(1..=3) {
            flows.push(Flow::random(format!("flow{index}"), &flows, chance));
        }
        // Runs come in bursts, so that queues form and gateways race.
        let bursts = [(); 3].map(|()| chance.up_to(TROUBLE * 3 / 4));
        let requests = (0..chance.within(4..=12)).map(|index| {
            let keyed = chance.percent(80);
            Request {
                name: format!("request{index}"),
                flow: chance.pick(&flows).name.clone(),
                at: *chance.pick(&bursts) + chance.up_to(Duration::from_millis(*chance.pick(&[5, 3000]))),
                priority: *chance.pick(Priority::ALL),
                keyed,
                senders: 1 + usize::from(keyed && chance.percent(30)),
                by_webhook: keyed && chance.percent(25),
                pause: chance
                    .percent(15)
                    .then(|| [(); 2].map(|()| chance.up_to(Duration::from_secs(3))).into()),
                is_retried: chance.percent(30),
                cancel_after: chance
                    .percent(20)
                    .then(|| chance.up_to(Duration::from_millis(*chance.pick(&[20, 5000])))),
            }
        });
        let requests = requests.collect();
        let backfill = chance.percent(25).then(|| Backfill {
            flow: chance.pick(&flows).name.clone(),
            at: *chance.pick(&bursts),
            limit: chance.within(1..=3) as u32,
            cancel_after: chance.percent(25).then(|| chance.up_to(Duration::from_secs(5))),
        });
        flows.push(Flow::canary());
        let climate = if chance.percent(20) { Climate::Mild } else { Climate::Stormy };
        let skew = *chance.pick(&[Duration::ZERO, Duration::from_millis(300), lease]);
        Self {
            climate,
            gateways,
            lease,
            skew,
            workers,
            flows,
            requests,
            pool_limit: chance.within(1..=3) as u32,
            backfill,
        }
    }

    pub fn flow(&self, name: &str) -> &Flow {
        self.flows.iter().find(|flow| flow.name == name).expect("only the scenario's workflows are run")
    }
}

impl Request {
    pub fn canary() -> Self {
        Self {
            name: "canary".into(),
            flow: "canary".into(),
            at: Duration::ZERO,
            priority: Priority::Lowest,
            keyed: true,
            senders: 1,
            by_webhook: false,
            pause: None,
            is_retried: false,
            cancel_after: None,
        }
    }
}

/// The first worker can run everything, so that every run can end.
fn worker(index: u64, gateways: usize, lease: Duration, chance: &Chance) -> Settings {
    let some_of = |all: &[&str], percent| {
        let sure = chance.pick(all);
        let chosen = all.iter().filter(|name| index == 0 || *name == sure || chance.percent(percent));
        chosen.map(|name| name.to_string()).collect()
    };
    Settings {
        name: format!("worker{index}"),
        host: format!("host{index}"),
        groups: some_of(&GROUPS, 60),
        task_types: some_of(&TASK_TYPES, 80),
        slots: chance.within(if index == 0 { 2..=5 } else { 1..=4 }) as u32,
        lease,
        drain_grace: chance.up_to(Duration::from_secs(3)),
        gateways: NonZeroUsize::new(gateways).expect("there is a gateway"),
    }
}
