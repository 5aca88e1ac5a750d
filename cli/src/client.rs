//! A client of the HTTP API.

use std::path::Path;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use porpoise_schema::Project;
use porpoise_schema::api::{
    MAX_PAGE, NewPool, NewSecret, NewVar, Page, Pool, Problem, Run, Secret, Task, Var,
};
use porpoise_tls::Trust;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Context, Error, Result};
use crate::flags::Connection;
use crate::local;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// How long one request waits for a run's end: less than proxies commonly let a connection idle.
const WAIT: &str = "30s";
/// How long a wait goes on while the gateway does not answer.
const MAX_OUTAGE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Enough for a log of 64 MiB, which is a worker's default limit.
const CHUNKS_AHEAD: usize = 4096;
/// In a segment of a path. A route's own words may hold a hyphen, and are matched as they are sent.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    project: Option<Project>,
}

impl Client {
    pub fn connect(connection: &Connection) -> Result<Self> {
        let target = local::client_target(connection.url.as_deref(), &connection.access)?;
        let client = Self::new(&target.urls[0], &target.token, connection.access.ca_cert.as_deref())?;
        Ok(Self { project: connection.project.clone(), ..client })
    }

    /// For what belongs to the whole install, of which a project would show only a part.
    pub fn in_no_project(self) -> Self {
        Self { project: None, ..self }
    }

    pub fn new(url: &str, token: &str, ca_cert: Option<&Path>) -> Result<Self> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).input("the token is malformed")?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        // A run that is started from a traced job, or from a task, joins that trace.
        for (header, variable) in [("traceparent", "TRACEPARENT"), ("tracestate", "TRACESTATE")] {
            if let Some(value) = std::env::var(variable).ok().and_then(|value| value.try_into().ok()) {
                headers.insert(header, value);
            }
        }
        // The token goes to the gateway and nowhere else: not to a proxy, and not after a redirect.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            // A proxy that compressed a followed log would hold its lines back.
            .no_gzip()
            .no_deflate()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("porpoise/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers);
        builder = match ca_cert {
            Some(path) => {
                builder.tls_backend_preconfigured(Trust::file(path).map_err(Error::Input)?.http(None))
            }
            // It needs no roots, and loading them takes time.
            None if url.starts_with("http:") => builder.tls_certs_only([]),
            None => builder.tls_backend_preconfigured(Trust::system().http(None)),
        };
        Ok(Self {
            http: builder.build().context("cannot set up the HTTP client")?,
            url: url.to_owned(),
            project: None,
        })
    }

    /// A request to `/v1/` and these segments, which may take as long as it needs.
    pub fn transfer(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let path: Vec<_> = segments.iter().map(|s| utf8_percent_encode(s, ESCAPED).to_string()).collect();
        self.http
            .request(method, format!("{}/v1/{}", self.url, path.join("/")))
            .query(&[("project", &self.project)])
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.transfer(method, segments).timeout(REQUEST_TIMEOUT)
    }

    /// Sends a request. Any answer but a success is an error.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem = response.json().await.unwrap_or_else(|_| Problem {
            r#type: "about:blank".into(),
            title: status.to_string(),
            status: status.as_u16(),
            detail: format!("{} answered {status}", self.url),
            code: String::new(),
            errors: Vec::new(),
        });
        Err(Error::Refused(Box::new(problem)))
    }

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).context(format_args!("cannot understand the answer of {}", self.url))
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(self.send(request).await?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.json(self.request(Method::GET, segments)).await
    }

    /// `None` if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<Option<T>> {
        match self.get(segments).await {
            Err(Error::Refused(problem)) if problem.status == 404 => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, segments: &[&str], body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::POST, segments).json(body)).await
    }

    pub async fn put<T: DeserializeOwned>(&self, segments: &[&str], body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::PUT, segments).json(body)).await
    }

    /// A `POST` without a body.
    pub async fn act<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.json(self.request(Method::POST, segments)).await
    }

    pub async fn delete(&self, segments: &[&str]) -> Result<()> {
        self.send(self.request(Method::DELETE, segments)).await.map(drop)
    }

    pub async fn page<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        filter: &[(&str, &str)],
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<T>> {
        let request = self.request(Method::GET, segments).query(filter).query(&[("limit", limit)]);
        self.json(request.query(&[("cursor", cursor)])).await
    }

    /// The first `limit` items of a list, from as many pages as that takes.
    pub async fn list<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        filter: &[(&str, &str)],
        limit: usize,
    ) -> Result<Page<T>> {
        let mut all = Page { items: Vec::new(), next: None };
        loop {
            let wanted = (limit - all.items.len()).min(MAX_PAGE);
            let page = self.page(segments, filter, wanted, all.next.as_deref()).await?;
            all.items.extend(page.items);
            all.next = page.next;
            if all.next.is_none() || all.items.len() >= limit {
                return Ok(all);
            }
        }
    }

    pub async fn all<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<Vec<T>> {
        Ok(self.list(segments, &[], usize::MAX).await?.items)
    }

    pub async fn tasks(&self, run: &str) -> Result<Vec<Task>> {
        self.all(&["runs", run, "tasks"]).await
    }

    pub async fn cancel(&self, run: &str) -> Result<Run> {
        self.act(&["runs", run, "cancel"]).await
    }

    pub async fn set_pool(&self, name: &str, limit: u32) -> Result<Pool> {
        self.put(&["pools", name], &NewPool { limit }).await
    }

    pub async fn set_secret(&self, name: &str, value: String) -> Result<Secret> {
        self.put(&["secrets", name], &NewSecret { value }).await
    }

    pub async fn set_var(&self, name: &str, value: serde_json::Value) -> Result<Var> {
        self.put(&["vars", name], &NewVar { value }).await
    }

    /// Waits until a run has ended, through restarts of the gateway.
    pub async fn wait(&self, run: &str) -> Result<Run> {
        loop {
            let run: Run = self.get_retrying(&["runs", run], &[("wait", WAIT)]).await?;
            if run.state.has_ended() {
                return Ok(run);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Gets something, through an outage of the gateway.
    pub async fn get_retrying<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T> {
        let mut outage_began = None;
        loop {
            match self.json(self.request(Method::GET, segments).query(query)).await {
                Err(error)
                    if error.is_outage()
                        && outage_began.get_or_insert_with(Instant::now).elapsed() <= MAX_OUTAGE => {}
                result => return result,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Opens a task's log. With `follow` it stays open until the attempt named, or else the task, ends.
    pub async fn log(&self, run: &str, task: &str, attempt: Option<u32>, follow: bool) -> Result<Response> {
        let request = self.transfer(Method::GET, &["runs", run, "tasks", task, "logs"]);
        self.send(request.query(&[("attempt", attempt)]).query(&[("follow", follow)])).await.map(read_ahead)
    }

    pub fn unreachable(&self, error: &reqwest::Error) -> Error {
        let cause = porpoise_tls::root_cause(error, "--ca-cert");
        let hint =
            if cause.contains("invalid HTTP version") { "; if it speaks TLS, use https://" } else { "" };
        Error::Unreachable(format!("cannot reach the gateway at {}: {cause}{hint}", self.url))
    }
}

/// Streams a file, so that its size does not matter.
pub fn file_body(file: tokio::fs::File) -> Body {
    Body::wrap_stream(ReaderStream::with_capacity(file, 256 << 10))
}

/// Goes on reading a body while its reader, such as a pager, is paused. A gateway cuts off a client that stalls.
fn read_ahead(mut response: Response) -> Response {
    let (ahead, mut chunks) = tokio::sync::mpsc::channel(CHUNKS_AHEAD);
    let reading = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(chunk) = response.chunk().await.transpose() {
            let is_last = chunk.is_err();
            if ahead.send(chunk).await.is_err() || is_last {
                break;
            }
        }
    }));
    let body = futures::stream::poll_fn(move |context| {
        let _until_dropped = &reading;
        chunks.poll_recv(context)
    });
    hyper::Response::new(Body::wrap_stream(body)).into()
}
