//! The workloads of an operator's day: applying a folder, and finding runs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, time::Instant};

use hyper::Method;
use serde_json::{Value, json};

use super::common::{self, DIAMOND_TASKS, repeat};
use crate::client::{Client, Page};
use crate::error::Result;
use crate::load::{Load, keep_running};
use crate::report::{Sample, quantiles};
use crate::shape::{DIAMOND, Shape};
use crate::system::{self, Setup, System};

const WORKFLOWS: usize = 1000;
const TASKS: usize = 10;
const RUNS: usize = 1_000_000;
/// Each has a run on each of as many days, which start in their order.
const CUSTOMERS: usize = 1000;
/// One run in this many is of the workflow that has the rare tag.
const RARE: usize = 10_007;
const SEARCHES: usize = 20;
const PAGE: usize = 50;
const TURNS: u32 = 7;

/// The time of the whole command, for a folder that is new and then for the same again.
pub async fn apply(system: &mut System, setup: &Setup<'_>) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (folder, (url, token)) = (system::scratch_folder(setup.scratch)?, system.first_gateway());
    let flows = folder.path().join("flows");
    fs::create_dir_all(flows.join("lib"))?;
    fs::write(flows.join("lib/load.sh"), "echo loaded")?;
    fs::write(flows.join("common.yaml"), "tags: [nightly]\nfiles: [lib]\ndefaults: {retry: 2}\n")?;
    for number in 0..WORKFLOWS {
        let tasks = (1..TASKS)
            .map(|at| format!("  t{at}: {{shell: sh lib/load.sh {number}, needs: [t{}]}}\n", at - 1));
        let head = format!(
            "name: w{number}\ninclude: [common.yaml]\nschedule: 0 2 1 1 *\ntasks:\n  t0: {{noop: {{}}}}\n"
        );
        fs::write(flows.join(format!("w{number}.yaml")), head + &String::from_iter(tasks))?;
    }
    let mut samples = Vec::new();
    for (unit, effect) in [("s, new", "created"), ("s, unchanged", "unchanged")] {
        let mut command = system::command(setup.binary, folder.path(), token);
        command.args(["apply", "flows", "--prune", "--json", "--url", &url]).current_dir(folder.path());
        let started = Instant::now();
        let output = command.output().await?;
        samples.push(Sample { unit, value: started.elapsed().as_secs_f64() });
        let applied: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if applied.iter().filter(|it| it["effect"] == effect).count() != WORKFLOWS {
            return Err(format!("not all were {effect}: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
    }
    Ok(samples)
}

fn day(number: usize) -> String {
    format!("{}-{:02}-{:02}", 2020 + number / 336, 1 + number / 28 % 12, 1 + number % 28)
}

/// For each kind of search, the median and the slowest of several for different values.
pub async fn search(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut clients, started) = (common::clients(system, load).await?, AtomicUsize::new(0));
    for (name, tags) in [("usual", json!(["all"])), ("rare", json!(["all", "rare"]))] {
        let file =
            json!({"name": name, "tags": tags, "params": {"customer": 0}, "tasks": {"a": {"noop": {}}}});
        clients[0].apply_as(name, file).await?;
    }
    repeat(&mut clients, RUNS, async |client| {
        let number = started.fetch_add(1, Relaxed);
        let time = format!("{}T02:00:00Z", day(number / CUSTOMERS));
        let body = json!({"time": time, "params": {"customer": number % CUSTOMERS}}).to_string();
        let path =
            format!("/v1/workflows/{}/runs?wait=30s", if number % RARE == 0 { "rare" } else { "usual" });
        client.send(Method::POST, &path, body.into()).await.map(drop)
    })
    .await?;

    let client = &mut clients[0];
    let by_time = time_searches(client, PAGE, |at| format!("time={}", day(at))).await?;
    let by_tag = time_searches(client, PAGE, |_| "tag=rare".into()).await?;
    let by_param = time_searches(client, PAGE, |at| format!("param=customer%3D{at}")).await?;
    let by_all =
        time_searches(client, 1, |at| format!("tag=all&time={}&param=customer%3D{at}", day(at))).await?;
    Ok(Sample::all([
        ("ms, by time", by_time[0]),
        ("ms, by time, slowest", by_time[1]),
        ("ms, by tag", by_tag[0]),
        ("ms, by tag, slowest", by_tag[1]),
        ("ms, by param", by_param[0]),
        ("ms, by param, slowest", by_param[1]),
        ("ms, by all three", by_all[0]),
        ("ms, by all three, slowest", by_all[1]),
        ("MiB stored", system.stored_mebibytes()?),
    ]))
}

/// Each search goes on until it has a page of runs or there are no more, and must then have `expected`.
async fn time_searches(
    client: &mut Client,
    expected: usize,
    query: impl Fn(usize) -> String,
) -> Result<[f64; 2]> {
    let mut millis = Vec::new();
    for query in (0..CUSTOMERS).step_by(CUSTOMERS / SEARCHES).map(query) {
        let (sent, mut found, mut cursor) = (Instant::now(), 0, Some(String::new()));
        while let Some(from) = cursor.filter(|_| found < PAGE) {
            let page: Page<Value> =
                client.get(&format!("/v1/runs?{query}&limit={}{from}", PAGE - found)).await?;
            (found, cursor) = (found + page.items.len(), page.next.map(|next| format!("&cursor={next}")));
        }
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
        if found != expected {
            return Err(format!("{query} finds {found} runs, and not {expected}").into());
        }
    }
    Ok(quantiles(&millis, [0.5, 1.0]))
}

/// The workflows take short turns on one server, since the machine's speed drifts. A param also costs its own record.
pub async fn indexes(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut clients, plain) = (common::clients(system, load).await?, Shape::noops(&DIAMOND).file());
    let mut files = [(); 3].map(|()| serde_json::from_str::<Value>(&plain).expect("a shape's file is JSON"));
    files[1]["tags"] = json!(["nightly"]);
    files[2]["params"] = json!({"customer": "${{ run.id }}"});
    let mut rates = [0.0; 3];
    // The first turn is the warm-up.
    for turn in 0..=TURNS {
        for side in (0..3).map(|at| (at + turn as usize) % 3) {
            clients[0].apply(&files[side]).await?;
            let (idle, totals) = keep_running(clients, load.duration / TURNS).await?;
            clients = idle;
            if turn > 0 {
                rates[side] += (totals.runs * DIAMOND_TASKS) as f64 / totals.seconds / f64::from(TURNS);
            }
        }
    }
    let lost = |side: usize| 100.0 * (1.0 - rates[side] / rates[0]);
    Ok(Sample::all([
        ("tasks/s, plain", rates[0]),
        ("% lost, with a tag", lost(1)),
        ("% lost, with a param", lost(2)),
    ]))
}
