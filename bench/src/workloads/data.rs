//! The workloads about items and bulky data. They have no first run, since memory is measured from rest.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use porpoise_testbed::Server;
use serde_json::{Value, json};
use tokio::process::Command;

use super::common::cost_in_one_run;
use crate::client::{Client, WORKFLOW};
use crate::error::Result;
use crate::report::Sample;
use crate::shape::Shape;
use crate::system::{Setup, System};
use crate::usage;

const ARTIFACT_BYTES: u64 = 1_000_000_000;
const FLOOD_BYTES: u64 = 300_000_000;
const ROWS: u64 = 1_000_000;

pub fn file(tasks: Value) -> String {
    json!({ "name": WORKFLOW, "tasks": tasks }).to_string()
}

pub async fn items(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut client, mut costs) = (system.connect(0).await?, Vec::new());
    // The first is the warm-up.
    for count in [1000, 1000, 10_000] {
        let file = file(json!({"each": {"for_each": format!("range({count})"), "noop": {}}}));
        costs.push(cost_in_one_run(&mut client, file, count).await?);
    }
    let (small, large) = (costs[1], costs[2]);
    Ok(Sample::all([
        ("µs an item, of 1,000", small),
        ("µs an item, of 10,000", large),
        ("ratio", large / small),
    ]))
}

/// The sum of each process's own peak, which is no less than the peak of their sum.
pub async fn flood(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let mut client = system.connect(0).await?;
    let script = format!("yes {} | head -c {FLOOD_BYTES}", "x".repeat(99));
    client.apply(Shape::scripts(&[1], &script).file()).await?;
    let (mut run, mut peaks) = (std::pin::pin!(client.run()), HashMap::new());
    loop {
        // A supervisor exits when it has no work, so its peak is read while it lives.
        let ended = tokio::time::timeout(Duration::from_millis(100), &mut run).await.ok().transpose()?;
        peaks.extend(usage::memory(&system.worker_pids(), 1)?.iter().map(|usage| (usage.pid, usage.peak)));
        if ended.is_some() {
            return Ok(Sample::all([("MiB", peaks.values().sum())]));
        }
    }
}

/// The reader has a worker of its own, so that the file cannot come from a cache.
pub async fn artifact(system: &mut System, setup: &Setup<'_>, in_bucket: bool) -> Result<Vec<Sample>> {
    let minio =
        in_bucket.then(|| Server::minio("the workload `bucket`").ok_or("it needs `minio`")).transpose()?;
    if let Some(minio) = &minio {
        let variables = minio.aws_variables().into_iter().chain([("PORPOISE_BUCKET", "s3://files")]);
        system.variables.extend(variables.map(|(name, value)| (name.into(), value.into())));
    }
    system.start(setup).await?;
    system.add_worker(setup, "reader").await?;
    let make =
        format!("head -c {ARTIFACT_BYTES} /dev/urandom > big; echo sum=$(cksum < big) >> $PORPOISE_OUTPUT");
    let tasks = json!({
        "make": {"shell": make, "artifacts": ["big"]},
        "read": {
            "needs": ["make"], "inputs": ["make"], "group": "reader",
            "env": {"SUM": "${{ tasks.make.outputs.sum }}"}, "shell": r#"test "$(cksum < big)" = "$SUM""#,
        },
    });
    growth(system, &mut system.connect(0).await?, tasks).await
}

pub async fn rows(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    let postgres = Server::postgres("the workload `rows`", None).ok_or("it needs PostgreSQL")?;
    system.start(setup).await?;
    let mut client = system.connect(0).await?;
    client.set_secret("db", &postgres.url).await?;
    let query = format!("select n, md5(n::text), n / 7.0 as share, now() from generate_series(1, {ROWS}) n");
    let tasks = json!({
        "query": {"sql": {"connection": "db", "query": query, "into": "rows.csv"}, "artifacts": ["rows.csv"]},
        "count": {"needs": ["query"], "inputs": ["query"], "shell": format!("test $(wc -l < rows.csv) = {}", ROWS + 1)},
    });
    growth(system, &mut client, tasks).await
}

pub async fn load(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    let postgres = Server::postgres("the workload `load`", None).ok_or("it needs PostgreSQL")?;
    let psql = async |command: String| {
        let done = Command::new("psql").args([&postgres.url, "-XAtc", &command]).output().await?;
        let said = String::from_utf8_lossy(if done.status.success() { &done.stdout } else { &done.stderr });
        Result::Ok(Some(said.trim().to_owned()).filter(|_| done.status.success()).ok_or(said)?)
    };
    system.start(setup).await?;
    let (mut client, path) =
        (system.connect(0).await?, postgres.folder().join("rows.csv").display().to_string());
    client.set_secret("db", &postgres.url).await?;
    psql("create table t (n integer, hash text, share numeric, at timestamptz)".into()).await?;
    let mut measured = Vec::new();
    for rows in [ROWS / 10, ROWS] {
        let query = format!(
            "select n, md5(n::text) hash, n / 7.0 as share, now() as at from generate_series(1, {rows}) n"
        );
        psql(format!("\\copy ({query}) to '{path}' csv header")).await?;
        let empty = async || psql("truncate t".into()).await.and(psql("checkpoint".into()).await);
        empty().await?;
        let start = Instant::now();
        psql(format!("\\copy t from '{path}' csv header")).await?;
        let own = start.elapsed().as_secs_f64();
        empty().await?;
        let tasks = json!({"load": {"sql": {"connection": "db", "load": path, "table": "t"}}});
        let [memory, time] = &growth(system, &mut client, tasks).await?[..] else {
            unreachable!("it has two figures")
        };
        if psql("select count(*) from t".into()).await? != rows.to_string() {
            return Err("rows are missing".into());
        }
        measured.push((memory.value, time.value, own));
    }
    let ((few, ..), (memory, time, own)) = (measured[0], measured[1]);
    Ok(Sample::all([
        ("MiB added by a tenth", few),
        ("MiB added", memory),
        ("s", time),
        ("s for psql", own),
        ("ratio", time / own),
    ]))
}

/// The most that any process's peak rose above what it held before the run, and the run's time.
async fn growth(system: &System, client: &mut Client, tasks: Value) -> Result<Vec<Sample>> {
    client.apply(file(tasks)).await?;
    let at_rest: HashMap<_, _> =
        usage::memory(&system.pids(), 0)?.iter().map(|it| (it.pid, it.resident)).collect();
    let (start, mut run, mut most) = (Instant::now(), std::pin::pin!(client.run()), 0.0_f64);
    loop {
        let ended = tokio::time::timeout(Duration::from_millis(50), &mut run).await.ok().transpose()?;
        for usage in usage::memory(&system.pids(), 2)? {
            most = most.max(usage.peak - at_rest.get(&usage.pid).unwrap_or(&0.0));
        }
        if ended.is_some() {
            return Ok(Sample::all([("MiB added", most), ("s", start.elapsed().as_secs_f64())]));
        }
    }
}
