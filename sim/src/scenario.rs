//! What a seed decides before anything runs: the cluster, the work and the kind of faults.

mod projects;
mod source;
mod workflow;

use std::{num::NonZeroUsize, time::Duration};

use porpoise_schema::resources::Resources;
use porpoise_schema::{ALL_PROJECTS, Priority};
use porpoise_worker::Settings;

use self::projects::Projects;
pub(crate) use self::source::workflow_file;
pub(crate) use self::workflow::{
    APPROVERS, EXIT_CODE, INSTANTS, Items, POOL, QUORUM, TaskSpec, Wait, Workflow, handler_number,
};
use self::workflow::{GROUPS, TASK_TYPES};
use crate::random::Rng;

/// The true time at which every simulation begins, in microseconds since 1970.
pub(crate) const EPOCH: i64 = 1_900_000_000_000_000;
/// How long clients start runs and faults are injected.
pub(crate) const FAULT_PERIOD: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub(crate) struct Scenario {
    /// It has only faults that no task may notice: bad commits, wrong clocks, and outages shorter than
    /// half a lease.
    pub is_mild: bool,
    pub gateways: usize,
    pub lease: Duration,
    /// How far a gateway's wall clock may be from the true time, either way.
    pub skew: Duration,
    /// Each with the projects that its token lists.
    pub workers: Vec<(Settings, Vec<String>)>,
    pub projects: Projects,
    /// The last is the canary, which is started once the faults have stopped.
    pub workflows: Vec<Workflow>,
    /// Those of all workflows.
    pub groups: Vec<Workflow>,
    pub requests: Vec<Request>,
    /// Of each project's pool.
    pub pool_limit: u32,
    pub backfill: Option<Backfill>,
    /// From this time on, a gateway that starts is of the next release.
    pub upgrade_at: Option<Duration>,
    /// A commit that relies on a lease's guard may be held up while every worker moves to a new stream.
    pub has_races: bool,
    /// Each project has a channel, and a rule that is on every event.
    pub has_alerts: bool,
    /// A worker that is drained from afar, when, and for how long.
    pub drain: Option<(String, Duration, Duration)>,
}

/// A backfill of [`Backfill::TIMES`].
#[derive(Clone, Debug)]
pub(crate) struct Backfill {
    pub workflow: String,
    pub at: Duration,
    pub limit: u32,
    pub cancel_after: Option<Duration>,
}

impl Backfill {
    pub const TIMES: [&str; 4] =
        ["2030-03-17T01:00Z", "2030-03-17T02:00Z", "2030-03-17T03:00Z", "2030-03-17T04:00Z"];
}

/// A run that must be started exactly once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    /// Who starts the run, and its idempotency key if it is `keyed`.
    pub name: String,
    pub workflow: String,
    pub at: Duration,
    pub priority: Priority,
    pub keyed: bool,
    /// How many clients send it at once.
    pub senders: usize,
    /// It comes as a delivery to the workflow's webhook, with its name as the sender's id.
    pub by_webhook: bool,
    /// When it is paused, and for how long.
    pub pause: Option<(Duration, Duration)>,
    /// It is retried, unless it succeeds.
    pub is_retried: bool,
    /// How often a failure of it is retried or marked as soon as it is seen.
    pub amendments: u64,
    pub cancel_after: Option<Duration>,
}

impl Scenario {
    pub fn random(rng: &Rng) -> Self {
        let gateways = rng.within(1..=3) as usize;
        let lease = Duration::from_secs(*rng.pick(&[5, 8, 12]));
        // Runs come in bursts, so that queues form and gateways race.
        let bursts = [(); 3].map(|()| rng.up_to(FAULT_PERIOD * 3 / 4));
        let projects = Projects::random(&bursts, rng);
        let token = |index| if index == 0 { vec![ALL_PROJECTS.into()] } else { projects.random_token(rng) };
        let workers =
            (0..rng.within(2..=4)).map(|index| (worker(index, gateways, lease, rng), token(index))).collect();
        let mut workflows = Vec::new();
        for project in projects.all() {
            let first = workflows.len();
            for index in 0..rng.within(1..=if projects.initial.is_empty() { 3 } else { 2 }) {
                workflows.push(Workflow::random(
                    project.qualify(&format!("flow{index}")),
                    &workflows[first..],
                    rng,
                ));
            }
        }
        let groups = workflows.iter_mut().flat_map(|workflow| workflow.add_groups(rng)).collect();
        let requests = (0..rng.within(4..=12)).map(|index| {
            let keyed = rng.percent(80);
            Request {
                name: format!("request{index}"),
                workflow: rng.pick(&workflows).name.clone(),
                at: *rng.pick(&bursts) + rng.up_to(Duration::from_millis(*rng.pick(&[5, 3000]))),
                priority: *rng.pick(Priority::ALL),
                keyed,
                senders: 1 + usize::from(keyed && rng.percent(30)),
                by_webhook: keyed && rng.percent(25),
                pause: rng.percent(15).then(|| [(); 2].map(|()| rng.up_to(Duration::from_secs(3))).into()),
                is_retried: rng.percent(30),
                amendments: *rng.pick(&[0, 0, 1, 3]),
                cancel_after: rng
                    .percent(20)
                    .then(|| rng.up_to(Duration::from_millis(*rng.pick(&[20, 5000])))),
            }
        });
        let requests = requests.collect();
        let backfill = rng.percent(25).then(|| Backfill {
            workflow: rng.pick(&workflows).name.clone(),
            at: *rng.pick(&bursts),
            limit: rng.within(1..=3) as u32,
            cancel_after: rng.percent(25).then(|| rng.up_to(Duration::from_secs(5))),
        });
        workflows.push(Workflow::canary());
        let is_mild = rng.percent(20);
        let skew = *rng.pick(&[Duration::ZERO, Duration::from_millis(300), lease]);
        let pool_limit = rng.within(1..=3) as u32;
        let upgrade_at = (!is_mild && rng.percent(30)).then(|| *rng.pick(&bursts));
        let scenario = Self {
            is_mild,
            gateways,
            lease,
            skew,
            workers,
            projects,
            workflows,
            groups,
            requests,
            pool_limit,
            backfill,
            upgrade_at,
            has_races: false,
            has_alerts: rng.percent(30),
            drain: rng.percent(20).then(|| {
                (
                    format!("worker{}", rng.within(0..=1)),
                    *rng.pick(&bursts),
                    rng.up_to(Duration::from_secs(5)),
                )
            }),
        };
        if rng.percent(30) { scenario.with_resources(rng) } else { scenario }
    }

    /// Room runs out before slots do. The first worker can hold any task.
    fn with_resources(mut self, rng: &Rng) -> Self {
        let amount = |cores: u64, gigabytes: u64, gpus| Resources {
            millicores: cores * 500,
            memory: gigabytes << 30,
            gpus,
        };
        let demands = [
            amount(1, 1, 0),
            amount(1, 1, 0),
            amount(1, 3, 0),
            amount(4, 2, 0),
            amount(2, 1, 1),
            Resources::NONE,
        ];
        let workflows = self.workflows.iter_mut().rev().skip(1).chain(&mut self.groups);
        for task in workflows.flat_map(|it| &mut it.tasks).filter(|it| it.wait.is_none()) {
            task.resources = *rng.pick(&demands);
        }
        for ((worker, _), index) in self.workers.iter_mut().zip(0..) {
            let sizes = [amount(4, 4, 1), amount(3, 3, 0), amount(2, 2, 2), amount(8, 3, 0)];
            worker.resources = if index == 0 { sizes[0] } else { *rng.pick(&sizes) }.into();
            worker.slots += 2;
        }
        self
    }

    /// Few batches of one worker overlap by chance, and those for a moment. Here starts follow each other by about the time
    /// of a commit, and workers have slots for them.
    pub fn with_races(mut self, rng: &Rng) -> Self {
        for (request, index) in self.requests.iter_mut().zip(0..) {
            request.at = FAULT_PERIOD / 4 * (1 + index / 4) + rng.up_to(Duration::from_millis(30));
        }
        self.workers.iter_mut().for_each(|(worker, _)| worker.slots *= 4);
        Self { is_mild: false, has_races: true, ..self }
    }

    pub fn workflow(&self, name: &str) -> &Workflow {
        let mut all = self.workflows.iter().chain(&self.groups);
        all.find(|it| it.name == name).expect("only the scenario's workflows are run")
    }
}

impl Request {
    pub fn canary() -> Self {
        let (name, workflow) = ("canary".into(), "canary".into());
        Self { name, workflow, priority: Priority::Lowest, keyed: true, senders: 1, ..Self::default() }
    }
}

/// The first worker can run everything, so that every run can end.
fn worker(index: u64, gateways: usize, lease: Duration, rng: &Rng) -> Settings {
    let some_of = |all: &[&str], percent| {
        let sure = rng.pick(all);
        let chosen = all.iter().filter(|name| index == 0 || *name == sure || rng.percent(percent));
        chosen.map(|name| name.to_string()).collect()
    };
    Settings {
        name: format!("worker{index}"),
        host: format!("host{index}"),
        groups: some_of(&GROUPS, 60),
        task_types: some_of(&TASK_TYPES, 80),
        slots: rng.within(if index == 0 { 2..=5 } else { 1..=4 }) as u32,
        resources: Default::default(),
        enforces_resources: false,
        lease,
        drain_grace: rng.up_to(Duration::from_secs(3)),
        gateways: NonZeroUsize::new(gateways).expect("there is a gateway"),
    }
}
