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
use crate::usage;

const CONNECTIONS: usize = 8000;
const PARAM_BYTES: usize = 8000;
const SOAK_MINUTES: usize = 10;
const MINUTE: Duration = Duration::from_secs(60);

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

/// The control runs at the same time and on the same cores, so that a slow spell of the machine falls on both.
pub async fn soak(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    let (mut control, mut drivers, mut minutes) = (System::new(setup)?, Vec::new(), Vec::new());
    system.variables.push(("PORPOISE_RETAIN_RUNS".into(), "1000".into()));
    for side in [&mut *system, &mut control] {
        side.start(setup).await?;
        side.connect(0).await?.apply(Shape::noops(&DIAMOND).file()).await?;
        drivers.push(common::clients(side, load).await?);
    }
    let pids = [system.pids(), control.pids()];
    for minute in 1..=SOAK_MINUTES {
        let sides = drivers.iter_mut().zip(&pids).map(async |(clients, pids)| {
            let (before, totals) =
                (usage::cpu_seconds(pids)?, keep_running(clients.split_off(0), MINUTE).await?);
            *clients = totals.0;
            let tasks = (totals.1.runs * common::DIAMOND_TASKS) as f64;
            Result::Ok((tasks / totals.1.seconds, (usage::cpu_seconds(pids)? - before) / tasks))
        });
        let sides = try_join_all(sides).await?;
        let (share, cost) = (sides[0].0 / sides[1].0, sides[0].1 / sides[1].1);
        let (rate, memory, stored) = (sides[0].0, system.gateway_memory()?.1, system.stored_mebibytes()?);
        eprintln!(
            "minute {minute}: {rate:.0} tasks/s, {share:.2} of the control, {memory:.0} MiB resident, {stored:.0} MiB stored"
        );
        minutes.push(Minute { share, cost, memory, stored });
    }
    control.stop().await?;
    let (early, last) = (&minutes[1], &minutes[SOAK_MINUTES - 1]);
    Ok(Sample::all([
        ("of the control's rate, worst minute", minutes.iter().map(|it| it.share).fold(f64::MAX, f64::min)),
        (
            "of the control's processor time a task",
            minutes.iter().map(|it| it.cost).sum::<f64>() / SOAK_MINUTES as f64,
        ),
        ("MiB resident, minute 2", early.memory),
        ("MiB resident, minute 10", last.memory),
        ("MiB stored, minute 2", early.stored),
        ("MiB stored, minute 10", last.stored),
    ]))
}

struct Minute {
    /// Its rate, and its processor time for a task, over the control's.
    share: f64,
    cost: f64,
    memory: f64,
    stored: f64,
}
