//! What projects cost, and whether one's backlog holds up another.

use std::time::{Duration, Instant, UNIX_EPOCH};

use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::common::{self, DIAMOND_TASKS};
use crate::client::{Client, WORKFLOW};
use crate::error::Result;
use crate::load::{Driver, Load, keep_running, take_turns};
use crate::report::{Sample, quantiles};
use crate::shape::{DIAMOND, STEPS, STEPS_PATH, Shape};
use crate::system::{Setup, System};

/// For each project, how many tasks are drained, and how many stand in the one long queue.
const DRAINED: usize = 100;
const BACKLOG: usize = 1000;
/// The tasks of a run that is drained, and of one in the long queue.
const SMALL_RUN: usize = 10;
const LARGE_RUN: usize = 1000;
/// How many more are queued, to be run while the other project's runs are timed.
const SPARE_TASKS: usize = 100_000;
const TIMED_RUNS: usize = 200;
const FEW_SLOTS: u32 = 8;
const WARM_UP: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Counts {
    running: usize,
    queued: usize,
}

/// A client that starts each run in the next of the projects.
struct Touring {
    client: Client,
    projects: usize,
    next: usize,
}

impl Driver for Touring {
    async fn run(&mut self) -> Result<()> {
        self.next = (self.next + 1) % self.projects.max(1);
        self.client.project = (self.projects > 0).then(|| name(self.next));
        self.client.run().await.map(drop)
    }
}

fn name(number: usize) -> String {
    format!("p{number}")
}

pub async fn measure(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let projects = load.projects;
    system.start(setup).await?;
    let mut client = system.connect(0).await?;
    client.apply(Shape::noops(&DIAMOND).file()).await?;
    let [none] = diamonds(system, load, [0]).await?;
    for number in 0..projects {
        add_project(&mut client, number).await?;
    }
    let [one, many] = diamonds(system, load, [1, projects]).await?;
    let (mut queued_in_one, mut queued_in_many) = (0.0, 0.0);
    for is_one in [true, false, false, true] {
        let (sum, among) = if is_one { (&mut queued_in_one, 1) } else { (&mut queued_in_many, projects) };
        *sum += drain(system, setup, load, among, DRAINED * projects).await? / 2.0;
    }
    let [[p50, p99], [start_p50, start_p99]] = beside_a_backlog(system, setup, BACKLOG * projects).await?;
    Ok(Sample::all([
        ("µs a task, no project", none),
        ("µs a task, one project", one),
        ("µs a task, all projects", many),
        ("ratio", many / one),
        ("µs a queued task, one project", queued_in_one),
        ("µs a queued task, all projects", queued_in_many),
        ("ratio, queued", queued_in_many / queued_in_one),
        ("ms until another's function is called, p50", start_p50),
        ("ms until another's function is called, p99", start_p99),
        ("ms, another's run, p50", p50),
        ("ms, another's run, p99", p99),
    ]))
}

async fn add_project(client: &mut Client, number: usize) -> Result<()> {
    client.project = None;
    client.send(Method::PUT, &format!("/v1/projects/{}", name(number)), "{}".into()).await?;
    client.project = Some(name(number));
    client.apply(Shape::noops(&DIAMOND).file()).await?;
    apply_flat(client, "small", SMALL_RUN).await
}

async fn apply_flat(client: &mut Client, workflow: &str, tasks: usize) -> Result<()> {
    let tasks = serde_json::Map::from_iter((0..tasks).map(|task| (format!("t{task}"), json!({"noop": {}}))));
    client.apply_as(workflow, json!({"name": workflow, "tasks": tasks})).await
}

/// The microseconds that a task takes in `throughput`, spread over each of these numbers of projects. With 0 it is in `default`.
async fn diamonds<const N: usize>(system: &System, load: Load, spreads: [usize; N]) -> Result<[f64; N]> {
    let mut sides = Vec::new();
    for projects in spreads {
        let clients = common::clients(system, load).await?.into_iter().enumerate();
        let spread =
            |(at, client)| Touring { client, projects, next: at * projects / load.in_flight as usize };
        sides.push(keep_running(clients.map(spread).collect(), WARM_UP.min(load.duration)).await?.0);
    }
    let rates = take_turns(&mut sides, load.duration).await?;
    Ok(std::array::from_fn(|side| 1e6 / (rates[side] * DIAMOND_TASKS as f64)))
}

/// The microseconds that each of `tasks` takes, when they have been queued in this many projects before a worker comes.
async fn drain(
    system: &mut System,
    setup: &Setup<'_>,
    load: Load,
    projects: usize,
    tasks: usize,
) -> Result<f64> {
    system.remove_workers().await?;
    let (mut clients, started) = (common::clients(system, load).await?, std::cell::Cell::new(0));
    let start_next = async |client: &mut Client| {
        client.project = Some(name(started.replace(started.get() + 1) % projects));
        client.start("small", "").await
    };
    common::repeat(&mut clients, tasks / SMALL_RUN, start_next).await?;
    let mut client = system.connect(0).await?;
    if unfinished(&mut client).await? != tasks {
        return Err(format!("the projects do not have {tasks} tasks queued").into());
    }
    let start = Instant::now();
    system.add_workers(setup, 1, setup.slots).await?;
    // Projects take turns, so the first ends with the rest, and the costly list is read only then.
    while counts(&mut client, 0).await?.queued > 0 {
        sleep(Duration::from_millis(10)).await;
    }
    loop {
        let took = start.elapsed();
        if unfinished(&mut client).await? == 0 {
            return Ok(took.as_secs_f64() * 1e6 / tasks as f64);
        }
    }
}

async fn counts(client: &mut Client, project: usize) -> Result<Counts> {
    client.get(&format!("/v1/projects/{}", name(project))).await
}

async fn unfinished(client: &mut Client) -> Result<usize> {
    Ok(client.list::<Counts>("/v1/projects").await?.iter().map(|it| it.running + it.queued).sum())
}

/// The milliseconds from sending a `lowest` run of one task until its `noop` has ended, and until its function is called,
/// while another project has `tasks` queued as `highest`. Those are over at once, so a slot is always about to be free.
async fn beside_a_backlog(system: &mut System, setup: &Setup<'_>, tasks: usize) -> Result<[[f64; 2]; 2]> {
    system.remove_workers().await?;
    let (mut client, mut observer) = (system.connect(0).await?, system.connect(0).await?);
    client.project = Some(name(0));
    apply_flat(&mut client, "large", LARGE_RUN).await?;
    for _ in 0..(tasks + SPARE_TASKS) / LARGE_RUN {
        client.start("large", r#"{"priority": "highest"}"#).await?;
    }
    while counts(&mut observer, 0).await?.queued < tasks + SPARE_TASKS {
        sleep(Duration::from_millis(100)).await;
    }
    client.project = Some(name(1));
    client.apply(json!({"name": WORKFLOW, "priority": "lowest", "tasks": {"only": {"noop": {}}}})).await?;
    system.add_workers(setup, 1, FEW_SLOTS).await?;
    let mut millis = Vec::new();
    for _ in 0..TIMED_RUNS {
        let sent = Instant::now();
        let run = client.run().await?;
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
        client.check_tasks(&run, 1).await?;
    }
    let calls = until_called(&mut client).await?;
    if counts(&mut observer, 0).await?.queued < tasks {
        return Err("the backlog drained before the other project's runs were over".into());
    }
    Ok([millis, calls].map(|millis| quantiles(&millis, [0.5, 0.99])))
}

/// The function reads the clock itself.
async fn until_called(client: &mut Client) -> Result<Vec<f64>> {
    let only = json!({"function": "steps:now"});
    let file =
        json!({"name": WORKFLOW, "priority": "lowest", "files": [STEPS_PATH], "tasks": {"only": only}});
    client.apply_with(WORKFLOW, file.to_string(), (STEPS_PATH, STEPS)).await?;
    // This one starts Python.
    client.run().await?;
    let mut millis = Vec::new();
    for _ in 0..TIMED_RUNS {
        let sent = UNIX_EPOCH.elapsed()?.as_secs_f64();
        let path = format!("/v1/runs/{}/tasks/only", client.run().await?);
        let called = client.get::<Value>(&path).await?["outputs"]["result"].as_f64();
        millis.push((called.ok_or("the function gave no time")? - sent) * 1000.0);
    }
    Ok(millis)
}
