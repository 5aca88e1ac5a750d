//! The clients: they start runs through any gateway, and at the end ask what became of them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::{Method, StatusCode};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::check::{Receipt, StoredRun, StoredTask};
use super::graph::{self, MODULE, WORKFLOWS};
use super::plan::LEASE;
use crate::client::{Client, Refusal, Run, Task, all_pages};
use crate::error::Result;

/// Shorter than many faults, so that a request is repeated while its first copy is still on its way.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

/// Its calls under faults try the gateways in turn for ever, so the caller sets the deadline.
#[derive(Clone)]
pub struct Api {
    pub gateways: Vec<SocketAddr>,
    pub token: String,
}

#[derive(Deserialize)]
struct Attempt {
    outcome: String,
}

#[derive(Deserialize)]
struct Worker {
    running: u32,
}

impl Api {
    /// It comes before the faults, and tries only once.
    pub async fn apply(&self, folder: &Path) -> Result<()> {
        let mut client = Client::connect(&self.gateways[0].to_string(), &self.token).await?;
        for workflow in 0..WORKFLOWS {
            client.apply_with(&graph::name(workflow), graph::file(workflow, folder), MODULE).await?;
        }
        Ok(())
    }

    /// Starts runs at a steady pace until told to stop, without waiting for them to end.
    pub async fn start_runs(self, seed: u64, client: u64, stop: Arc<AtomicBool>) -> Result<Vec<Receipt>> {
        let mut random = StdRng::seed_from_u64(seed ^ (client + 1) << 32);
        let mut receipts = Vec::new();
        for number in (0..).take_while(|_| !stop.load(Relaxed)) {
            let path = format!("/v1/workflows/{}/runs", graph::name(number % WORKFLOWS));
            let key = format!("{client}-{number}");
            // Only an attempt that outlasts a lease can still be alive when the next one starts.
            let seconds = if random.random_bool(0.2) { 2.5 * LEASE.as_secs_f64() } else { 0.2 };
            let body = json!({ "params": { "key": key, "seconds": seconds.to_string() } }).to_string();
            let gateway = random.random_range(0..self.gateways.len());
            // Each start is sent twice at once, to two gateways if there are two.
            let start = |gateway| self.call::<Run>(gateway, Method::POST, &path, Some(&key), &body);
            let (one, other) = tokio::try_join!(start(gateway), start(gateway + 1))?;
            receipts.extend([one, other].map(|run| Receipt { key: key.clone(), run: run.id }));
            sleep(Duration::from_millis(random.random_range(200..1200))).await;
        }
        Ok(receipts)
    }

    /// Returns once no run is going and no slot is held.
    pub async fn wait_until_idle(&self) -> Result<()> {
        while !self.list::<Run>("/v1/runs?state=running&").await?.is_empty()
            || self.list::<Worker>("/v1/workers?").await?.iter().any(|worker| worker.running > 0)
        {
            sleep(PAUSE * 5).await;
        }
        Ok(())
    }

    /// What the store says of every run that it has.
    pub async fn stored_runs(&self) -> Result<BTreeMap<String, StoredRun>> {
        let mut stored_runs = BTreeMap::new();
        for Run { id, state, .. } in self.list("/v1/runs?").await? {
            let mut tasks = BTreeMap::new();
            for Task { name, state, attempt, .. } in self.list(&format!("/v1/runs/{id}/tasks?")).await? {
                let mut losses = 0;
                if state == "failed" {
                    let attempts =
                        self.list::<Attempt>(&format!("/v1/runs/{id}/tasks/{name}/attempts?")).await?;
                    losses = attempts.iter().filter(|attempt| attempt.outcome == "lost").count();
                }
                tasks.insert(name, StoredTask { state, attempt, losses });
            }
            stored_runs.insert(id, StoredRun { state, tasks });
        }
        Ok(stored_runs)
    }

    /// `prefix` is ready for one more query parameter.
    async fn list<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let get = async |path: &str| self.call(0, Method::GET, path, None, "").await;
        all_pages(&format!("{prefix}limit=100"), get).await
    }

    /// Repeats a request that got no answer, or a transient refusal. Any other refusal is an error.
    async fn call<T: DeserializeOwned>(
        &self,
        mut gateway: usize,
        method: Method,
        path: &str,
        key: Option<&str>,
        body: &str,
    ) -> Result<T> {
        const TRANSIENT: [StatusCode; 3] =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE];
        let is_final = |refusal: &Refusal| !TRANSIENT.contains(&refusal.status);
        let header = key.map(|key| ("idempotency-key", key));
        loop {
            let address = self.gateways[gateway % self.gateways.len()].to_string();
            let request = async {
                let mut client = Client::connect(&address, &self.token).await?;
                client.send_with(method.clone(), path, header.as_slice(), body.to_owned().into()).await
            };
            match timeout(REQUEST_TIMEOUT, request).await {
                Ok(Ok(answer)) => return Ok(serde_json::from_slice(&answer)?),
                Ok(Err(error)) if error.downcast_ref().is_some_and(is_final) => return Err(error),
                _ => gateway += 1,
            }
            sleep(PAUSE).await;
        }
    }
}
