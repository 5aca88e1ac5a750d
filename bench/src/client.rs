//! One kept-alive HTTP connection. It shares the cores with what it measures, so it does little.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::error::Result;

/// The one workflow of each fresh store.
pub const WORKFLOW: &str = "bench";
/// A run that takes longer has stalled. Each answer comes within its `wait`, and so well within this.
const TIMEOUT: Duration = Duration::from_secs(900);

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    authorization: HeaderValue,
    /// The one that its requests name.
    pub project: Option<String>,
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
    pub outputs: Outputs,
}

#[derive(Deserialize)]
pub struct Outputs {
    /// What a function returned.
    pub result: Option<Value>,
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
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

/// Every item of a list. `first` is the path of its first page, and has a query.
pub async fn all_pages<T>(first: &str, mut get: impl AsyncFnMut(&str) -> Result<Page<T>>) -> Result<Vec<T>> {
    let mut all = get(first).await?;
    while let Some(cursor) = all.next {
        let page = get(&format!("{first}&cursor={cursor}")).await?;
        all.items.extend(page.items);
        all.next = page.next;
    }
    Ok(all.items)
}

impl Client {
    pub async fn connect(address: &str, token: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // A broken connection shows as the error of the next request.
        tokio::spawn(connection);
        Ok(Self {
            sender,
            host: address.parse()?,
            authorization: format!("Bearer {token}").parse()?,
            project: None,
        })
    }

    pub async fn check_ready(&mut self) -> Result<()> {
        self.send(Method::GET, "/readyz", Bytes::new()).await.map(drop)
    }

    pub async fn apply(&mut self, file: impl ToString) -> Result<()> {
        self.apply_as(WORKFLOW, file).await
    }

    pub async fn apply_as(&mut self, name: &str, file: impl ToString) -> Result<()> {
        self.send(Method::PUT, &format!("/v1/workflows/{name}"), file.to_string().into()).await.map(drop)
    }

    /// Applies a workflow that has one of `files`, given as its path and its content.
    pub async fn apply_with(
        &mut self,
        name: &str,
        file: String,
        (path, content): (&str, &str),
    ) -> Result<()> {
        let sha256 = self.upload(content.to_owned()).await?;
        let manifest =
            json!([{ "path": path, "sha256": sha256, "size": content.len(), "executable": false }]);
        let route = format!("/v1/workflows/{name}?files={}", self.upload(manifest.to_string()).await?);
        self.send(Method::PUT, &route, file.into()).await.map(drop)
    }

    /// Returns the blob's name.
    async fn upload(&mut self, blob: String) -> Result<String> {
        let sha256 = hex::encode(digest(&SHA256, blob.as_bytes()));
        self.send(Method::PUT, &format!("/v1/blobs/{sha256}"), blob.into()).await.map(|_| sha256)
    }

    pub async fn set_secret(&mut self, name: &str, value: &str) -> Result<()> {
        let body = json!({ "value": value }).to_string();
        self.send(Method::PUT, &format!("/v1/secrets/{name}"), body.into()).await.map(drop)
    }

    /// Starts a run, and does not wait for it.
    pub async fn start(&mut self, workflow: &str, body: impl Into<Bytes>) -> Result<()> {
        self.send(Method::POST, &format!("/v1/workflows/{workflow}/runs"), body.into()).await.map(drop)
    }

    /// Starts a run and returns its id once it has succeeded. Any other ending is an error.
    pub async fn run(&mut self) -> Result<String> {
        let to_the_end = async {
            let path = format!("/v1/workflows/{WORKFLOW}/runs?wait=30s");
            let mut run: Run = serde_json::from_slice(&self.send(Method::POST, &path, Bytes::new()).await?)?;
            while run.state == "running" {
                run = self.get(&format!("/v1/runs/{}?wait=30s", run.id)).await?;
            }
            match &*run.state {
                "succeeded" => Ok(run.id),
                state => Err(format!("run {} is {state}: {}", run.id, run.reason.unwrap_or_default()).into()),
            }
        };
        tokio::time::timeout(TIMEOUT, to_the_end)
            .await
            .map_err(|_| format!("a run did not end in {TIMEOUT:?}"))?
    }

    /// Checks that a run did the work that it is credited with: every task succeeded, at its first attempt.
    pub async fn check_tasks(&mut self, run: &str, tasks: usize) -> Result<()> {
        self.check_work(run, tasks, None).await
    }

    /// The same, and that its last task returned `result`.
    pub async fn check_work(&mut self, run: &str, tasks: usize, result: Option<u64>) -> Result<()> {
        let all: Vec<Task> = self.list(&format!("/v1/runs/{run}/tasks")).await?;
        let done = all.iter().filter(|task| task.state == "succeeded" && task.attempt == 1).count();
        if done != tasks {
            return Err(format!("run {run} ran {done} of its {tasks} tasks exactly once").into());
        }
        let given = all.last().and_then(|task| task.outputs.result.as_ref());
        if given != result.map(Value::from).as_ref() {
            return Err(format!("run {run} returned {given:?}, not {result:?}").into());
        }
        Ok(())
    }

    /// Checks that as many runs are stored as were counted.
    pub async fn check_run_count(&mut self, expected: usize) -> Result<()> {
        match self.list::<IgnoredAny>("/v1/runs").await?.len() {
            stored if stored == expected => Ok(()),
            stored => Err(format!("{stored} runs are stored, not {expected}").into()),
        }
    }

    pub async fn list<T: DeserializeOwned>(&mut self, path: &str) -> Result<Vec<T>> {
        all_pages(&format!("{path}?limit=1000"), async |path| self.get(path).await).await
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.send(Method::GET, path, Bytes::new()).await?)?)
    }

    /// Returns the body of a success.
    pub async fn send(&mut self, method: Method, path: &str, body: Bytes) -> Result<Bytes> {
        self.send_with(method, path, &[], body).await
    }

    pub async fn send_with(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        body: Bytes,
    ) -> Result<Bytes> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let in_project = self.project.as_ref().map(|project| format!("{path}{separator}project={project}"));
        let path = in_project.as_deref().unwrap_or(path);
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
