//! The workloads about observing runs: what tracing costs, and how fast the pages open.

use std::time::{Duration, Instant};

use porpoise_testbed::{Collector, Mode};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::sleep;

use super::common::{self, DIAMOND_TASKS, diamonds, repeat};
use crate::client::WORKFLOW;
use crate::error::Result;
use crate::load::Load;
use crate::report::Sample;
use crate::shape::Shape;
use crate::system::{Setup, System};

const TIMEOUT: Duration = Duration::from_secs(30);
const RUNS: usize = 1_000_000;
const WORKFLOWS: usize = 10_000;
const WIDE: [usize; 3] = [1, 9998, 1];

pub async fn tracing(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let mut plain = System::new(setup)?;
    plain.start(setup).await?;
    let untraced = diamonds(&plain, load).await?;
    plain.stop().await?;

    let collector = Collector::start(Mode::Counts)?;
    system.variables.push(("OTEL_EXPORTER_OTLP_ENDPOINT".into(), collector.url.clone()));
    system.start(setup).await?;
    let traced = diamonds(system, load).await?;
    // The run's own, and for each task its time in the queue, its attempt and its worker's.
    let (expected, ended) = (traced.runs * (1 + 3 * DIAMOND_TASKS), Instant::now());
    while collector.count() < expected && ended.elapsed() < TIMEOUT {
        sleep(Duration::from_millis(10)).await;
    }
    if collector.count() != expected {
        return Err(format!("{} spans have come, and not {expected}", collector.count()).into());
    }
    let lag = ended.elapsed().as_secs_f64();
    // The collector takes the last metrics.
    system.stop().await?;
    let [off, on] = [untraced, traced].map(|it| (it.runs * DIAMOND_TASKS) as f64 / it.seconds);
    Ok(Sample::all([
        ("tasks/s, off", off),
        ("tasks/s, on", on),
        ("% lost", 100.0 * (1.0 - on / off)),
        ("s to the last span", lag),
    ]))
}

pub async fn pages(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let mut clients = common::clients(system, load).await?;
    // Such a run ends in the commit that starts it.
    clients[0].apply(json!({"name": WORKFLOW, "tasks": {"a": {"noop": {}, "enabled": false}}})).await?;
    repeat(&mut clients, RUNS, async |client| client.start(WORKFLOW, "").await).await?;
    clients[0].check_run_count(RUNS).await?;
    clients[0].apply(Shape::noops(&WIDE).file()).await?;
    let run = clients[0].run().await?;

    let tasks = json!({"a": {"shell": "seq 1000; false"}, "b": {"approval": {}, "produces": "table"}});
    for number in 0..WORKFLOWS {
        let name = format!("w{number}");
        clients[0].apply_as(&name, json!({"name": name, "schedule": "0 0 1 1 *", "tasks": tasks})).await?;
    }
    for _ in 0..50 {
        clients[0].start("w0", "").await?;
    }
    sleep(Duration::from_secs(2)).await;
    let newest = clients[0].get::<Value>("/v1/runs?limit=1").await?["items"][0]["id"].take();
    let (small, fiftieth) = (newest.as_str().unwrap_or_default(), "tbody tr:nth-child(50)");

    let mut samples = Vec::new();
    for (unit, path, selector, text) in [
        // What the browser takes by itself.
        ("s, a text file", "/static/licences.txt".into(), "pre", "preact"),
        ("s, home", "/".into(), fiftieth, "exit code 1"),
        ("s, workflows", "/workflows".into(), fiftieth, "w100"),
        ("s, one of them", "/workflows?search=w9999".into(), "td", "w9999"),
        ("s, grid", "/workflows/w0".into(), ".grid", "v1"),
        ("s, durations", "/workflows/w0?tab=durations&task=a".into(), "canvas", "Median"),
        ("s, editor", "/editor/w0".into(), ".node", "Add a task"),
        ("s, runs", "/runs".into(), fiftieth, "running"),
        ("s, a run", format!("/runs/{small}"), ".log > div", "1000"),
        ("s, approvals", "/approvals".into(), fiftieth, "Approve"),
        ("s, schedules", "/schedules".into(), fiftieth, "w100"),
        ("s, assets", "/assets".into(), ".node", "table"),
        ("s, workers", "/workers".into(), "td", "idle"),
        ("s, audit", "/audit".into(), fiftieth, "run.start"),
        ("s, wide graph", format!("/runs/{run}"), ".node", "10,000 succeeded"),
        ("s, wide timeline", format!("/runs/{run}?view=timeline"), ".rows a", "10,000 succeeded"),
    ] {
        let (url, token) = system.first_gateway();
        let mut node = Command::new("node");
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../web/tests/time.js"))
            .args([&url, &path, selector, text]);
        let output = node.env("PORPOISE_TOKEN", token).kill_on_drop(true).output().await?;
        let seconds = String::from_utf8_lossy(&output.stdout).trim().parse();
        let value = seconds.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
        samples.push(Sample { unit, value });
    }
    Ok(samples)
}
