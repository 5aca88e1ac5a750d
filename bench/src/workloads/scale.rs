//! The workloads that show whether a task's cost stays flat: each measures it at two sizes of something.

use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::{Value, json};

use super::common::{self, DIAMOND_TASKS, cost_in_one_run, diamonds, repeat};
use crate::client::{Client, Run, WORKFLOW};
use crate::error::Result;
use crate::load::Load;
use crate::report::{Sample, quantiles};
use crate::shape::Shape;
use crate::system::{Setup, System};

const SIZES: [usize; 2] = [100_000, 1_000_000];
/// Takes the larger file of `wide` past 10 MiB.
const DESCRIPTION_BYTES: usize = 48;
/// The workflow that makes the queue or the history.
const FILLER: &str = "ballast";
const URGENT_RUNS: usize = 200;
const WORKERS: [usize; 2] = [20, 200];
const SLOTS_A_WORKER: u32 = 8;
const BUSY_TASKS: usize = 50_000;

fn compared(system: &System, costs: &[f64]) -> Result<Vec<Sample>> {
    Ok(Sample::all([
        ("µs a task, small", costs[0]),
        ("µs a task, large", costs[1]),
        ("ratio", costs[1] / costs[0]),
        ("MiB at most, gateway", system.gateway_memory()?.0),
    ]))
}

/// The microseconds that a task takes in `throughput`, and the number of runs that were made.
async fn cost(system: &System, load: Load) -> Result<(f64, usize)> {
    let totals = diamonds(system, load).await?;
    Ok((1e6 * totals.seconds / (totals.runs * DIAMOND_TASKS) as f64, totals.runs))
}

async fn apply_filler(client: &mut Client, tasks: usize) -> Result<()> {
    let tasks: serde_json::Map<_, _> =
        (0..tasks).map(|task| (format!("t{task}"), json!({"noop": {}}))).collect();
    client.apply_as(FILLER, json!({"name": FILLER, "tasks": tasks})).await
}

fn wide_shape(tasks: usize) -> Shape {
    Shape::noops(&[1, tasks - 2, 1]).described(DESCRIPTION_BYTES)
}

pub async fn wide(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut client, mut costs) = (system.connect(0).await?, Vec::new());
    // The first is the warm-up.
    for tasks in [10_000, 10_000, 100_000] {
        costs.push(cost_in_one_run(&mut client, wide_shape(tasks).file(), tasks).await?);
    }
    compared(system, &costs[1..])
}

/// The tasks that are timed are those at the head of the queue.
pub async fn queue(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    const TASKS_A_RUN: usize = 10;
    const TIMED: usize = 50_000;

    system.start(setup).await?;
    let (mut clients, mut costs) = (common::clients(system, load).await?, Vec::new());
    apply_filler(&mut clients[0], TASKS_A_RUN).await?;
    for size in SIZES {
        system.remove_workers().await?;
        let missing = size + TIMED - depth(&mut clients[0]).await?;
        repeat(&mut clients, missing.div_ceil(TASKS_A_RUN), async |it| it.start(FILLER, "").await).await?;
        system.add_workers(setup, 1, setup.slots).await?;
        let (start, before, mut now) = (Instant::now(), depth(&mut clients[0]).await?, usize::MAX);
        while now > size {
            tokio::time::sleep(Duration::from_millis(20)).await;
            now = depth(&mut clients[0]).await?;
        }
        costs.push(start.elapsed().as_secs_f64() * 1e6 / (before - now) as f64);
    }

    // The queue is filled again, by as much as drains meanwhile. Its tasks are over at once, so a slot is always about to be free.
    system.remove_workers().await?;
    repeat(&mut clients, 4 * TIMED / TASKS_A_RUN, async |it| it.start(FILLER, "").await).await?;
    system.add_workers(setup, 1, SLOTS_A_WORKER).await?;
    let (client, mut millis) = (&mut clients[0], Vec::new());
    client.apply(Shape::noops(&[1]).file()).await?;
    for _ in 0..URGENT_RUNS {
        let (path, sent) = (format!("/v1/workflows/{WORKFLOW}/runs?wait=30s"), Instant::now());
        let run = client.send(Method::POST, &path, r#"{"priority": "highest"}"#.into()).await?;
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
        client.check_tasks(&serde_json::from_slice::<Run>(&run)?.id, 1).await?;
    }
    if depth(client).await? < SIZES[1] {
        return Err("the queue drained before the urgent runs were over".into());
    }
    let [p50, p99] = quantiles(&millis, [0.5, 0.99]);
    let mut samples = compared(system, &costs)?;
    samples.extend(Sample::all([("ms, urgent run, p50", p50), ("ms, urgent run, p99", p99)]));
    Ok(samples)
}

async fn depth(client: &mut Client) -> Result<usize> {
    let queues: Value = client.get("/v1/queues").await?;
    let groups = queues["items"].as_array().ok_or("the list of queues has no items")?;
    groups.iter().map(|group| Ok(group["depth"].as_u64().ok_or("a queue has no depth")? as usize)).sum()
}

pub async fn history(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut clients, mut costs, mut stored) = (common::clients(system, load).await?, Vec::new(), 0);
    for size in SIZES {
        clients[0].apply(Shape::noops(&[1]).file()).await?;
        let missing =
            size.checked_sub(stored).ok_or("the first measure made too many runs; lower --seconds")?;
        repeat(&mut clients, missing, async |client| client.run().await.map(drop)).await?;
        let (cost, runs) = cost(system, load).await?;
        costs.push(cost);
        stored = size + runs;
    }
    let mut samples = compared(system, &costs)?;
    samples.extend(Sample::all([("MiB stored", system.stored_mebibytes()?)]));

    system.crash().await?;
    let killed = Instant::now();
    system.start(setup).await?;
    samples.extend(Sample::all([("s to be ready after a kill", killed.elapsed().as_secs_f64())]));
    system.connect(0).await?.check_run_count(stored).await?;
    Ok(samples)
}

/// Once with every slot in use, and once with `throughput`, whose few tasks are spread over all the workers.
pub async fn workers(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    system.remove_workers().await?;
    let (mut client, mut busy, mut sparse) = (system.connect(0).await?, Vec::new(), Vec::new());
    // The first is the warm-up.
    for count in [WORKERS[0], WORKERS[0], WORKERS[1]] {
        system.add_workers(setup, count, SLOTS_A_WORKER).await?;
        busy.push(cost_in_one_run(&mut client, wide_shape(BUSY_TASKS).file(), BUSY_TASKS).await?);
        sparse.push(cost(system, load).await?.0);
    }
    let mut samples = compared(system, &busy[1..])?;
    samples.extend(Sample::all([
        ("µs a task, small, mostly idle", sparse[1]),
        ("µs a task, large, mostly idle", sparse[2]),
        ("ratio, mostly idle", sparse[2] / sparse[1]),
    ]));
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wide_file_is_over_ten_mebibytes() {
        assert!(wide_shape(100_000).file().len() > 10 << 20);
    }
}
