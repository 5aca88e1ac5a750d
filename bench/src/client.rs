//! One kept-alive HTTP connection. It shares the cores with what it measures, so it does little.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::net::TcpStream;

use crate::Result;

/// The one workflow of each fresh store.
pub const WORKFLOW: &str = "bench";
/// A run that takes longer has stalled. Each answer comes within its `wait`, and so well within this.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    authorization: HeaderValue,
}

#[derive(Deserialize)]
pub struct Run {
    pub id: String,
    pub state: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Task {
    pub name: String,
    pub state: String,
    pub attempt: u32,
}

/// The transactions of one gateway since its start.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Transactions {
    pub commits: u64,
    pub conflicts: u64,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// An answer that is not a success.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Client {
    pub async fn connect(address: &str, token: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // A broken connection shows as the error of the next request.
        tokio::spawn(connection);
        Ok(Self { sender, host: address.parse()?, authorization: format!("Bearer {token}").parse()? })
    }

    pub async fn check_ready(&mut self) -> Result<()> {
        self.send(Method::GET, "/readyz", Bytes::new()).await.map(drop)
    }

    pub async fn count_workers(&mut self) -> Result<usize> {
        Ok(self.call::<Page<IgnoredAny>>(Method::GET, "/v1/workers?limit=1000").await?.items.len())
    }

    pub async fn transactions(&mut self) -> Result<Transactions> {
        self.call(Method::GET, "/v1/store").await
    }

    pub async fn apply(&mut self, file: String) -> Result<()> {
        self.send(Method::PUT, &format!("/v1/workflows/{WORKFLOW}"), file.into()).await.map(drop)
    }

    pub async fn set_secret(&mut self, name: &str, value: &str) -> Result<()> {
        let body = serde_json::json!({ "value": value }).to_string();
        self.send(Method::PUT, &format!("/v1/secrets/{name}"), body.into()).await.map(drop)
    }

    /// Starts a run, and does not wait for it.
    pub async fn start(&mut self, workflow: &str, body: impl Into<Bytes>) -> Result<()> {
        self.send(Method::POST, &format!("/v1/workflows/{workflow}/runs"), body.into()).await.map(drop)
    }

    /// Starts a run and returns its id once it has succeeded. Any other ending is an error.
    pub async fn run(&mut self) -> Result<String> {
        let to_the_end = async {
            let mut run: Run =
                self.call(Method::POST, &format!("/v1/workflows/{WORKFLOW}/runs?wait=30s")).await?;
            while run.state == "running" {
                run = self.call(Method::GET, &format!("/v1/runs/{}?wait=30s", run.id)).await?;
            }
            match &*run.state {
                "succeeded" => Ok(run.id),
                state => Err(format!("run {} is {state}: {}", run.id, run.reason.unwrap_or_default()).into()),
            }
        };
        tokio::time::timeout(PATIENCE, to_the_end)
            .await
            .map_err(|_| format!("a run did not end in {PATIENCE:?}"))?
    }

    /// Checks that a run did the work that it is credited with: every task succeeded, at its first attempt.
    pub async fn audit(&mut self, run: &str, tasks: usize) -> Result<()> {
        let first = format!("/v1/runs/{run}/tasks?limit=1000");
        let (mut path, mut done) = (Some(first.clone()), 0);
        while let Some(current) = path {
            let page: Page<Task> = self.call(Method::GET, &current).await?;
            done += page.items.iter().filter(|task| task.state == "succeeded" && task.attempt == 1).count();
            path = page.next.map(|cursor| format!("{first}&cursor={cursor}"));
        }
        if done != tasks {
            return Err(format!("run {run} ran {done} of its {tasks} tasks exactly once").into());
        }
        Ok(())
    }

    pub async fn call<T: DeserializeOwned>(&mut self, method: Method, path: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.send(method, path, Bytes::new()).await?)?)
    }

    async fn send(&mut self, method: Method, path: &str, body: Bytes) -> Result<Bytes> {
        self.send_keyed(method, path, None, body).await
    }

    /// Sends a request, with an idempotency key if there is one, and returns the body of a success.
    pub async fn send_keyed(
        &mut self,
        method: Method,
        path: &str,
        key: Option<&str>,
        body: Bytes,
    ) -> Result<Bytes> {
        self.send_with(method, path, key.map(|key| ("idempotency-key", key)).as_slice(), body).await
    }

    pub async fn send_with(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        body: Bytes,
    ) -> Result<Bytes> {
        let mut request = Request::builder()
            .method(&method)
            .uri(path)
            .header(HOST, self.host.clone())
            .header(AUTHORIZATION, self.authorization.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(Full::new(body))?;
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse()?);
        }
        self.sender.ready().await?;
        let response = self.sender.send_request(request).await?;
        let status = response.status();
        let body = response.into_body().collect().await?.to_bytes();
        if !status.is_success() {
            let message = format!("{method} {path}: {status}: {}", String::from_utf8_lossy(&body));
            return Err(Refusal { status, message }.into());
        }
        Ok(body)
    }
}
