//! The workloads about watching runs: what tracing costs, and how fast the pages open.

use std::time::{Duration, Instant};

use porpoise_testbed::{Collector, Mood};
use serde_json::json;
use tokio::process::Command;
use tokio::time::sleep;

use crate::Result;
use crate::client::WORKFLOW;
use crate::report::Sample;
use crate::scale::repeat;
use crate::shape::Shape;
use crate::system::{Plan, System};
use crate::timing::keep_running;
use crate::triggers::{audit, connections};
use crate::workload::{DIAMOND, Load};

const PATIENCE: Duration = Duration::from_secs(30);
const RUNS: usize = 1_000_000;
const WIDE: [usize; 3] = [1, 9998, 1];

pub async fn tracing(system: &mut System, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
    let shape = Shape::noops(&DIAMOND);
    let measure = async |system: &mut System| {
        system.start(plan).await?;
        system.connect(0).await?.apply(shape.file()).await?;
        let (_, rush) = keep_running(connections(system, load).await?, load.duration).await?;
        Result::Ok((rush.runs, rush.seconds))
    };
    let mut plain = System::new(plan)?;
    let (plain_runs, plain_seconds) = measure(&mut plain).await?;
    plain.stop().await?;

    let collector = Collector::start(Mood::Counts)?;
    system.variables.push(("OTEL_EXPORTER_OTLP_ENDPOINT".into(), collector.url.clone()));
    let (runs, seconds) = measure(system).await?;
    // The run's own, and for each task its time in the queue, its attempt and its worker's.
    let (expected, ended) = (runs * (1 + 3 * shape.tasks()), Instant::now());
    while collector.count() < expected && ended.elapsed() < PATIENCE {
        sleep(Duration::from_millis(10)).await;
    }
    if collector.count() != expected {
        return Err(format!("{} spans have come, and not {expected}", collector.count()).into());
    }
    let lag = ended.elapsed().as_secs_f64();
    // The collector takes the last metrics.
    system.stop().await?;
    let rate = |runs: usize, seconds: f64| (runs * shape.tasks()) as f64 / seconds;
    let (off, on) = (rate(plain_runs, plain_seconds), rate(runs, seconds));
    Ok(vec![
        Sample { unit: "tasks/s, off", value: off },
        Sample { unit: "tasks/s, on", value: on },
        Sample { unit: "% lost", value: 100.0 * (1.0 - on / off) },
        Sample { unit: "s to the last span", value: lag },
    ])
}

pub async fn pages(system: &mut System, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(plan).await?;
    let mut clients = connections(system, load).await?;
    // Such a run ends in the commit that starts it.
    clients[0]
        .apply(json!({"name": WORKFLOW, "tasks": {"a": {"noop": {}, "enabled": false}}}).to_string())
        .await?;
    repeat(&mut clients, RUNS, async |client| client.start(WORKFLOW, "").await).await?;
    audit(&mut clients[0], RUNS).await?;
    clients[0].apply(Shape::noops(&WIDE).file()).await?;
    let run = clients[0].run().await?;

    let mut samples = Vec::new();
    for (unit, path, selector, text) in [
        ("s, runs", "/runs".into(), "tbody tr:nth-child(50)", "succeeded"),
        ("s, graph", format!("/runs/{run}"), ".node", "10,000 succeeded"),
        ("s, timeline", format!("/runs/{run}?view=timeline"), ".rows a", "10,000 succeeded"),
    ] {
        let (url, token) = system.entrance();
        let mut node = Command::new("node");
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../web/tests/time.js"))
            .args([&url, &path, selector, text]);
        let output = node.env("PORPOISE_TOKEN", token).kill_on_drop(true).output().await?;
        let seconds = String::from_utf8_lossy(&output.stdout).trim().parse();
        samples.push(Sample {
            unit,
            value: seconds.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?,
        });
    }
    Ok(samples)
}
