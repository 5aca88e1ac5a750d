//! A blocking client of the HTTP API. Its shortcuts panic on any answer but a success.

use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use porpoise_schema::TaskState;
use porpoise_schema::api::{Attempt, MAX_PAGE, Page, Run, Task, Worker, Workflow};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{PATIENCE, wait_for};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    Runtime::new().unwrap()
});

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self
    }
}

impl Api {
    /// An empty token sends no `Authorization`.
    pub fn new(url: &str, token: &str) -> Self {
        LazyLock::force(&RUNTIME);
        // A kept connection would be a dead one after a restart.
        let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]);
        Self { http: builder.timeout(PATIENCE).build().unwrap(), url: url.into(), token: token.into() }
    }

    /// `path` starts with a slash and may hold a query.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// Fails only if no whole answer came, as when the gateway is killed.
    pub fn try_send(&self, request: RequestBuilder) -> reqwest::Result<Reply> {
        RUNTIME.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, text: response.text().await? })
        })
    }

    #[track_caller]
    pub fn send(&self, request: RequestBuilder) -> Reply {
        self.try_send(request).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send(self.request(Method::GET, path))
    }

    /// Every page of a list.
    #[track_caller]
    pub fn list<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let request =
                self.request(Method::GET, path).query(&[("limit", MAX_PAGE)]).query(&[("cursor", cursor)]);
            let page: Page<T> = self.send(request).ok().json();
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return items;
            }
        }
    }

    /// Stores a workflow under the name that it gives itself.
    #[track_caller]
    pub fn apply(&self, source: &str) -> Workflow {
        let name = porpoise_schema::workflow::parse(source.as_bytes()).unwrap().name;
        let request = self.request(Method::PUT, &format!("/v1/workflows/{}", encode(&name)));
        self.send(request.body(source.to_owned())).ok().json()
    }

    /// `body` is a `StartRun`, such as `json!({"priority": "high"})`.
    #[track_caller]
    pub fn start(&self, workflow: &str, body: Value) -> Run {
        let request = self.request(Method::POST, &format!("/v1/workflows/{}/runs", encode(workflow)));
        self.send(request.json(&body)).ok().json()
    }

    /// Applies a workflow and starts it.
    #[track_caller]
    pub fn submit(&self, source: &str) -> Run {
        self.start(&self.apply(source).name, json!({}))
    }

    #[track_caller]
    pub fn run(&self, run: &str) -> Run {
        self.get(&format!("/v1/runs/{run}")).ok().json()
    }

    /// Waits for a run to end.
    #[track_caller]
    pub fn wait(&self, run: &str) -> Run {
        let path = format!("/v1/runs/{run}?wait=5s");
        wait_for("the run to end", || {
            Some(self.get(&path).ok().json::<Run>()).filter(|run| run.state.has_ended())
        })
    }

    #[track_caller]
    pub fn cancel(&self, run: &str) -> Run {
        self.send(self.request(Method::POST, &format!("/v1/runs/{run}/cancel"))).ok().json()
    }

    #[track_caller]
    pub fn tasks(&self, run: &str) -> Vec<Task> {
        self.list(&format!("/v1/runs/{run}/tasks"))
    }

    #[track_caller]
    pub fn task(&self, run: &str, task: &str) -> Task {
        self.get(&task_path(run, task)).ok().json()
    }

    /// Waits for a task to be in a state, and fails at once if it ends in another.
    #[track_caller]
    pub fn wait_for_task(&self, run: &str, task: &str, state: TaskState) -> Task {
        wait_for(&format!("{task} to be {state}"), || {
            let task = self.task(run, task);
            assert!(task.state == state || !task.state.has_ended(), "expected {state}: {task:?}");
            (task.state == state).then_some(task)
        })
    }

    #[track_caller]
    pub fn attempts(&self, run: &str, task: &str) -> Vec<Attempt> {
        self.list(&format!("{}/attempts", task_path(run, task)))
    }

    /// The latest attempt's log so far.
    #[track_caller]
    pub fn logs(&self, run: &str, task: &str) -> String {
        self.get(&format!("{}/logs", task_path(run, task))).ok().text
    }

    #[track_caller]
    pub fn workers(&self) -> Vec<Worker> {
        self.list("/v1/workers")
    }

    #[track_caller]
    pub fn wait_for_workers(&self, count: usize) -> Vec<Worker> {
        wait_for(&format!("{count} workers"), || {
            Some(self.workers()).filter(|workers| workers.len() == count)
        })
    }
}

fn task_path(run: &str, task: &str) -> String {
    format!("/v1/runs/{run}/tasks/{}", encode(task))
}

fn encode(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}
