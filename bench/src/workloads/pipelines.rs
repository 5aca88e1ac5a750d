//! The workloads about assets, polls and groups.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{common::cost_in_one_run, data::file};
use crate::client::{Client, Page, WORKFLOW};
use crate::error::Result;
use crate::report::{Sample, quantiles};
use crate::system::{Setup, System};
use crate::usage;

const ROUNDS: usize = 200;
const POLLS: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(600);
const REST: Duration = Duration::from_secs(10);

/// The newest run of a workflow, once it has succeeded and is not the one before.
async fn next_success(client: &mut Client, workflow: &str, before: &str) -> Result<String> {
    let (start, path) = (Instant::now(), format!("/v1/runs?workflow={workflow}&state=succeeded&limit=1"));
    while start.elapsed() < PATIENCE {
        let newest = client.get::<Page<Value>>(&path).await?.items.pop().unwrap_or_default();
        if let Some(id) = newest["id"].as_str().filter(|&id| id != before) {
            return Ok(id.into());
        }
        sleep(Duration::from_millis(5)).await;
    }
    Err(format!("{workflow} has not run").into())
}

/// The commits are those that a consumer adds, its own result's among them.
pub async fn assets(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut client, mut commits, mut millis) = (system.connect(0).await?, Vec::new(), Vec::new());
    client.apply(file(json!({"a": {"noop": {}, "produces": "table"}}))).await?;
    for has_consumer in [false, true] {
        if has_consumer {
            client
                .apply_as(
                    "next",
                    json!({"name": "next", "triggered_by": "table", "tasks": {"a": {"noop": {}}}}),
                )
                .await?;
        }
        let (before, mut consumer) = (system.transactions().await?.commits, String::new());
        for _ in 0..ROUNDS {
            let producer = client.run().await?;
            if has_consumer {
                consumer = next_success(&mut client, "next", &consumer).await?;
                let mut time = async |run, field| {
                    let task: Value = client.get(&format!("/v1/runs/{run}/tasks/a")).await?;
                    Result::Ok(
                        serde_json::from_value::<jiff::Timestamp>(task[field].clone())?.as_microsecond(),
                    )
                };
                let produced = time(&producer, "ended_at").await?;
                millis.push((time(&consumer, "ended_at").await? - produced) as f64 / 1000.0);
            }
        }
        commits.push((system.transactions().await?.commits - before) as f64 / ROUNDS as f64);
    }
    let [median, p99] = quantiles(&millis, [0.5, 0.99]);
    Ok(Sample::all([
        ("commits to its end", commits[1] - commits[0]),
        ("ms to its end", median),
        ("ms, p99", p99),
    ]))
}

pub async fn polls(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let mut client = system.connect(0).await?;
    let tasks = (0..POLLS).map(|number| (format!("t{number}"), json!({"shell": "false", "poll": "1h"})));
    client.apply(file(tasks.collect())).await?;
    client.start(WORKFLOW, "").await?;
    let (start, run) = (Instant::now(), client.get::<Page<Value>>("/v1/runs?limit=1").await?.items.remove(0));
    let path = format!("/v1/runs/{}/tasks", run["id"].as_str().unwrap_or_default());
    let is_between_tries =
        |task: &&Value| task["reason"].as_str().is_some_and(|it| it.starts_with("not yet"));
    while client.list::<Value>(&path).await?.iter().filter(is_between_tries).count() < POLLS {
        if start.elapsed() > PATIENCE {
            return Err("not every poll has had its first try".into());
        }
        sleep(Duration::from_secs(2)).await;
    }
    let before = usage::cpu_seconds(&system.pids())?;
    sleep(REST).await;
    let idle = 100.0 * (usage::cpu_seconds(&system.pids())? - before) / REST.as_secs_f64();
    let workers = client.list::<Value>("/v1/workers").await?;
    let held = workers
        .iter()
        .map(|it| it["running"].as_f64())
        .sum::<Option<f64>>()
        .ok_or("a worker has no count")?;
    Ok(Sample::all([("slots in use", held), ("% of a core, idle", idle)]))
}

pub async fn groups(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut client, mut costs) = (system.connect(0).await?, Vec::new());
    let tasks =
        json!({"a": {"noop": {}}, "b": {"needs": ["a"], "noop": {}}, "c": {"needs": ["b"], "noop": {}}});
    // The first is the warm-up. The small one is over too soon to be timed once.
    for count in [100; 11].into_iter().chain([10_000]) {
        let group =
            json!({"for_each": format!("range({count})"), "tasks": tasks, "outputs": {"n": "${{ item }}"}});
        costs.push(cost_in_one_run(&mut client, file(json!({"each": group})), count).await?);
    }
    let ([small], large) = (quantiles(&costs[1..11], [0.5]), costs[11]);
    Ok(Sample::all([
        ("µs an item, of 100", small),
        ("µs an item, of 10,000", large),
        ("ratio", large / small),
    ]))
}
