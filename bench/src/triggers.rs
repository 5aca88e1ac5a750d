//! The workloads about what starts runs: a webhook, schedules and dependents.

use std::time::{Duration, Instant, SystemTime};

use futures::future::try_join_all;
use hyper::Method;
use ring::hmac;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::{Client, Page, WORKFLOW};
use crate::report::{Sample, quantiles};
use crate::system::{Plan, System};
use crate::workload::Load;
use crate::{Result, cpu};

const SECRET: &str = "the-benchmark's-own";
const PADDING_BYTES: usize = 2000;
const SCHEDULES: usize = 10_000;
/// The start of a dependent's run, and of the one that it waits for.
const LONG_AGO: &str = r#"{"time": "2020-01-01T12:00:00Z"}"#;
/// Time to apply them all, and to rest.
const LEAD: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_secs(20);

pub async fn connections(system: &System, load: Load) -> Result<Vec<Client>> {
    try_join_all((0..load.in_flight as usize).map(|number| system.connect(number))).await
}

/// Checks that as many runs are stored as were counted.
pub async fn audit(client: &mut Client, expected: usize) -> Result<()> {
    let (mut cursor, mut stored) = (Some(String::new()), 0);
    while let Some(at) = cursor {
        let page: Page<IgnoredAny> =
            client.call(Method::GET, &format!("/v1/runs?limit=1000&cursor={at}")).await?;
        (cursor, stored) = (page.next, stored + page.items.len());
    }
    (stored == expected)
        .then_some(())
        .ok_or_else(|| format!("{stored} runs are stored, not {expected}").into())
}

pub async fn hooks(system: &mut System, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(plan).await?;
    let (mut clients, key) =
        (connections(system, load).await?, &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()));
    let hook = json!({"verify": "github", "secret": "s", "if": "event.type == 'push'", "params": {"commit": "${{ event.body.after }}"}});
    clients[0].set_secret("s", SECRET).await?;
    clients[0].apply(json!({"name": WORKFLOW, "params": {"commit": ""}, "webhook": hook, "tasks": {"a": {"noop": {}}}}).to_string()).await?;
    let start = Instant::now();
    let lanes = clients.iter_mut().enumerate().map(|(lane, client)| async move {
        let mut millis = Vec::new();
        while start.elapsed() < load.duration {
            let id = format!("{lane}-{}", millis.len());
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
    let millis = try_join_all(lanes).await?.concat();
    let (rate, [p99]) = (millis.len() as f64 / start.elapsed().as_secs_f64(), quantiles(&millis, [0.99]));
    audit(&mut clients[0], millis.len()).await?;
    Ok(vec![Sample { unit: "deliveries/s", value: rate }, Sample { unit: "ms, p99", value: p99 }])
}

pub async fn schedules(system: &mut System, plan: &Plan<'_>, load: Load) -> Result<Vec<Sample>> {
    system.start(plan).await?;
    let second = (SystemTime::UNIX_EPOCH.elapsed()? + LEAD).as_secs();
    let due = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
    let cron = &format!("{} {} {} * * *", second % 60, second / 60 % 60, second / 3600 % 24);
    let mut clients = connections(system, load).await?;
    let dependent = json!({"workflow": "s00000", "window": "today"});
    let file = json!({"name": WORKFLOW, "tasks": {"a": {"dependent": dependent, "timeout": "1d"}}});
    clients[0].apply(file.to_string()).await?;
    let lanes = clients.iter_mut().enumerate().map(|(lane, client)| async move {
        for name in (lane..SCHEDULES).step_by(load.in_flight as usize).map(|number| format!("s{number:05}")) {
            let file = json!({"name": name, "schedule": cron, "tasks": {"a": {"noop": {}}}}).to_string();
            client.send_with(Method::PUT, &format!("/v1/workflows/{name}"), &[], file.into()).await?;
            client
                .send_with(Method::POST, &format!("/v1/workflows/{WORKFLOW}/runs"), &[], LONG_AGO.into())
                .await?;
        }
        Result::Ok(())
    });
    try_join_all(lanes).await?;
    let until = |time: SystemTime| {
        time.duration_since(SystemTime::now()).map_err(|_| "applying the schedules took too long")
    };
    sleep(until(due - REST - Duration::from_secs(1))?).await;
    let before = cpu::seconds(&system.pids())?;
    sleep(REST).await;
    let idle = 100.0 * (cpu::seconds(&system.pids())? - before) / REST.as_secs_f64();

    sleep(until(due)?).await;
    // Those of one instant are fired in the order of their names, and the audit shows that none was left.
    let last = format!("/v1/workflows/s{:05}/schedule", SCHEDULES - 1);
    while clients[0].call::<Value>(Method::GET, &last).await?["last_run"].is_null() && due.elapsed()? < LEAD {
        sleep(Duration::from_millis(10)).await;
    }
    let fired = due.elapsed()?.as_secs_f64();
    audit(&mut clients[0], 2 * SCHEDULES).await?;
    let woken = wake_dependents(&mut clients[0]).await?;
    Ok(vec![
        Sample { unit: "s to fire", value: fired },
        Sample { unit: "% of a core, idle", value: idle },
        Sample { unit: "s to wake", value: woken },
    ])
}

/// The seconds from the start of their upstream until none of their runs is left.
async fn wake_dependents(client: &mut Client) -> Result<f64> {
    let has_any = async |client: &mut Client, state| {
        let path = format!("/v1/runs?workflow={WORKFLOW}&state={state}&limit=1");
        Result::Ok(!client.call::<Page<IgnoredAny>>(Method::GET, &path).await?.items.is_empty())
    };
    if has_any(client, "succeeded").await? {
        return Err("a dependent did not wait".into());
    }
    let start = Instant::now();
    client.send_with(Method::POST, "/v1/workflows/s00000/runs", &[], LONG_AGO.into()).await?;
    while has_any(client, "running").await? {
        if start.elapsed() > LEAD || has_any(client, "failed").await? {
            return Err("a dependent was not woken".into());
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(start.elapsed().as_secs_f64())
}
