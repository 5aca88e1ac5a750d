//! The workloads about what starts runs: a webhook, schedules and dependents.

use std::time::{Duration, Instant, SystemTime};

use futures::future::try_join_all;
use hyper::Method;
use ring::hmac;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::common;
use crate::client::{Client, Page, WORKFLOW};
use crate::error::Result;
use crate::load::Load;
use crate::report::{Sample, quantiles};
use crate::system::{Setup, System};
use crate::usage;

const SECRET: &str = "the-benchmark's-own";
const PADDING_BYTES: usize = 2000;
const SCHEDULES: usize = 10_000;
/// The start of a dependent's run, and of the one that it waits for.
const LONG_AGO: &str = r#"{"time": "2020-01-01T12:00:00Z"}"#;
/// Time to apply them all, and to rest.
const LEAD: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_secs(20);

pub async fn hooks(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let (mut clients, key) =
        (common::clients(system, load).await?, &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()));
    let hook = json!({"verify": "github", "secret": "s", "if": "event.type == 'push'", "params": {"commit": "${{ event.body.after }}"}});
    clients[0].set_secret("s", SECRET).await?;
    let file =
        json!({"name": WORKFLOW, "params": {"commit": ""}, "webhook": hook, "tasks": {"a": {"noop": {}}}});
    clients[0].apply(file).await?;
    let start = Instant::now();
    let drivers = clients.iter_mut().enumerate().map(|(driver, client)| async move {
        let mut millis = Vec::new();
        while start.elapsed() < load.duration {
            let id = format!("{driver}-{}", millis.len());
            let body = json!({"after": id, "padding": "x".repeat(PADDING_BYTES)}).to_string();
            let signature = format!("sha256={}", hex::encode(hmac::sign(key, body.as_bytes())));
            let headers =
                [("x-github-event", "push"), ("x-github-delivery", &id), ("x-hub-signature-256", &signature)];
            let sent = Instant::now();
            client.send_with(Method::POST, &format!("/hooks/{WORKFLOW}"), &headers, body.into()).await?;
            millis.push(sent.elapsed().as_secs_f64() * 1000.0);
        }
        Result::Ok(millis)
    });
    let millis = try_join_all(drivers).await?.concat();
    let (rate, [p99]) = (millis.len() as f64 / start.elapsed().as_secs_f64(), quantiles(&millis, [0.99]));
    clients[0].check_run_count(millis.len()).await?;
    Ok(Sample::all([("deliveries/s", rate), ("ms, p99", p99)]))
}

pub async fn schedules(system: &mut System, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(setup).await?;
    let second = (SystemTime::UNIX_EPOCH.elapsed()? + LEAD).as_secs();
    let due = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
    let cron = &format!("{} {} {} * * *", second % 60, second / 60 % 60, second / 3600 % 24);
    let mut clients = common::clients(system, load).await?;
    let dependent = json!({"workflow": "s00000", "window": "today"});
    let file = json!({"name": WORKFLOW, "tasks": {"a": {"dependent": dependent, "timeout": "1d"}}});
    clients[0].apply(file).await?;
    let drivers = clients.iter_mut().enumerate().map(|(driver, client)| async move {
        for name in (driver..SCHEDULES).step_by(load.in_flight as usize).map(|number| format!("s{number:05}"))
        {
            let file = json!({"name": name, "schedule": cron, "tasks": {"a": {"noop": {}}}});
            client.apply_as(&name, file).await?;
            client.start(WORKFLOW, LONG_AGO).await?;
        }
        Result::Ok(())
    });
    try_join_all(drivers).await?;
    let until = |time: SystemTime| {
        time.duration_since(SystemTime::now()).map_err(|_| "applying the schedules took too long")
    };
    sleep(until(due - REST - Duration::from_secs(1))?).await;
    let before = usage::cpu_seconds(&system.pids())?;
    sleep(REST).await;
    let idle = 100.0 * (usage::cpu_seconds(&system.pids())? - before) / REST.as_secs_f64();

    sleep(until(due)?).await;
    // Those of one instant are fired in the order of their names, and the count of runs shows that none was left.
    let last = format!("/v1/workflows/s{:05}/schedule", SCHEDULES - 1);
    while clients[0].get::<Value>(&last).await?["last_run"].is_null() && due.elapsed()? < LEAD {
        sleep(Duration::from_millis(10)).await;
    }
    let fired = due.elapsed()?.as_secs_f64();
    clients[0].check_run_count(2 * SCHEDULES).await?;
    let woken = wake_dependents(&mut clients[0]).await?;
    Ok(Sample::all([("s to fire", fired), ("% of a core, idle", idle), ("s to wake", woken)]))
}

/// The seconds from the start of their upstream until none of their runs is left.
async fn wake_dependents(client: &mut Client) -> Result<f64> {
    let has_any = async |client: &mut Client, state| {
        let path = format!("/v1/runs?workflow={WORKFLOW}&state={state}&limit=1");
        Result::Ok(!client.get::<Page<IgnoredAny>>(&path).await?.items.is_empty())
    };
    if has_any(client, "succeeded").await? {
        return Err("a dependent did not wait".into());
    }
    let start = Instant::now();
    client.start("s00000", LONG_AGO).await?;
    while has_any(client, "running").await? {
        if start.elapsed() > LEAD || has_any(client, "failed").await? {
            return Err("a dependent was not woken".into());
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(start.elapsed().as_secs_f64())
}
