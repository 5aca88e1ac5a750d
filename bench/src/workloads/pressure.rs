//! The workloads that show whether the gateway stays level: under too much load, and under a long one.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::try_join_all;
use hyper::StatusCode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::common;
use crate::client::{Refusal, WORKFLOW};
use crate::error::Result;
use crate::load::{Load, keep_running};
use crate::report::Sample;
use crate::shape::{DIAMOND, Shape};
use crate::system::{Setup, System};

const CONNECTIONS: usize = 8000;
const PARAM_BYTES: usize = 8000;
const SOAK_MINUTES: usize = 10;

pub async fn overload(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    system.start(setup).await?;
    let mut clients = Vec::new();
    for number in 0..CONNECTIONS {
        clients.push_mut(system.connect(number).await?).check_ready().await?;
    }
    let file = json!({"name": WORKFLOW, "params": {"data": ""}, "tasks": {"a": {"noop": {}}}});
    clients[0].apply(file).await?;
    let body = &Bytes::from(json!({"params": {"data": "x".repeat(PARAM_BYTES)}}).to_string());

    let (mut taken, mut refused, mut peaks, start) = (0, 0, Vec::new(), Instant::now());
    for half in [1, 2] {
        let drivers = clients.iter_mut().map(|client| async move {
            let (mut taken, mut refused) = (0, 0);
            while start.elapsed() < load.duration * half {
                match client.start(WORKFLOW, body.clone()).await {
                    Ok(()) => taken += 1,
                    Err(error) if error.downcast_ref().is_some_and(is_busy) => refused += 1,
                    Err(error) => return Err(error),
                }
            }
            Ok((taken, refused))
        });
        for counts in try_join_all(drivers).await? {
            (taken, refused) = (taken + counts.0, refused + counts.1);
        }
        peaks.push(system.gateway_memory()?.0);
    }
    let seconds = start.elapsed().as_secs_f64();
    clients[0].check_run_count(taken).await?;
    Ok(Sample::all([
        ("starts/s taken", taken as f64 / seconds),
        ("% answered 429", 100.0 * refused as f64 / (taken + refused) as f64),
        ("MiB at most, first half", peaks[0]),
        ("MiB at most, in all", peaks[1]),
    ]))
}

fn is_busy(refusal: &Refusal) -> bool {
    refusal.status == StatusCode::TOO_MANY_REQUESTS
}

pub async fn soak(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.variables.push(("PORPOISE_RETAIN_RUNS".into(), "1000".into()));
    system.start(setup).await?;
    let (diamond, mut drivers, mut minutes) =
        (Shape::noops(&DIAMOND), common::clients(system, load).await?, Vec::new());
    drivers[0].apply(diamond.file()).await?;
    for minute in 1..=SOAK_MINUTES {
        let totals;
        (drivers, totals) = keep_running(drivers, Duration::from_secs(60)).await?;
        let rate = (totals.runs * diamond.tasks()) as f64 / totals.seconds;
        let (memory, stored) = (system.gateway_memory()?.1, system.stored_mebibytes()?);
        eprintln!("minute {minute}: {rate:.0} tasks/s, {memory:.0} MiB resident, {stored:.0} MiB stored");
        minutes.push((rate, memory, stored));
    }
    let (early, last) = (minutes[1], minutes[SOAK_MINUTES - 1]);
    Ok(Sample::all([
        ("tasks/s, minute 2", early.0),
        ("tasks/s, minute 10", last.0),
        ("MiB resident, minute 2", early.1),
        ("MiB resident, minute 10", last.1),
        ("MiB stored, minute 2", early.2),
        ("MiB stored, minute 10", last.2),
    ]))
}
