use std::{net::TcpListener, sync::LazyLock, time::Duration};

use porpoise_engine::Keyring;
use porpoise_gateway::{Config, FixedToken, Gateway, Oidc};
use porpoise_proto::{
    self as proto, attach_request::Message as Up, attach_response::Message as Down,
    dispatch_service_client::DispatchServiceClient,
};
use porpoise_schema::{Digest, Role, SessionId, keys, record};
use porpoise_store::{Memory, Store, Transaction};
use prost::Message;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming, transport::Channel};

pub const ADMIN: &str = "the-admin-token";
/// Only so that a broken test ends.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A provider that hangs up on everyone. Gateways accept its sign-ins all the same.
pub static ISSUER: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
});

pub struct Site {
    pub url: String,
    pub memory: Memory,
    pub stop: CancellationToken,
    pub serving: tokio::task::JoinHandle<Result<(), porpoise_gateway::Error>>,
    http: reqwest::Client,
}

pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default())
}

pub fn with_token<T>(message: T, token: &str) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    if !token.is_empty() {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    request
}

pub fn hello(session: u8, groups: &[&str]) -> proto::Hello {
    proto::Hello {
        session: vec![session; 16],
        name: format!("w{session}"),
        groups: groups.iter().map(ToString::to_string).collect(),
        task_types: vec!["noop".into(), "shell".into()],
        slots: 1,
        lease_ms: 600_000,
        heartbeat: Some(heartbeat(&[])),
        revision: Some(proto::REVISION),
        ..Default::default()
    }
}

/// The hello of a session that goes on with an attempt.
pub fn resume(session: u8, groups: &[&str], held: &proto::Assignment) -> proto::Hello {
    proto::Hello { resume: true, heartbeat: Some(heartbeat(&[held])), ..hello(session, groups) }
}

pub fn heartbeat(held: &[&proto::Assignment]) -> proto::Heartbeat {
    let held = held.iter().map(|assignment| assignment.token.clone()).collect();
    proto::Heartbeat {
        held,
        credit: Some(proto::Credit { capacity: 1, ..Default::default() }),
        ..Default::default()
    }
}

impl Site {
    pub async fn new() -> Self {
        Self::on(Memory::new(0)).await
    }

    pub async fn on(memory: Memory) -> Self {
        Self::with_workers(memory, &[]).await
    }

    /// With fixed tokens for workers, each a secret and its groups, numbered as the command numbers them.
    pub async fn with_workers(memory: Memory, workers: &[(&str, &[&str])]) -> Self {
        Self::serve(memory, workers, Keyring::default(), Some(&ISSUER)).await
    }

    /// One that can store secrets. All have the same key, so that their answers can be compared.
    pub async fn with_key() -> Self {
        Self::serve(Memory::new(0), &[], format!("{}=", "A".repeat(43)).parse().unwrap(), Some(&ISSUER)).await
    }

    pub async fn with_issuer(memory: Memory, issuer: Option<&str>) -> Self {
        Self::serve(memory, &[], Keyring::default(), issuer).await
    }

    async fn serve(
        memory: Memory,
        workers: &[(&str, &[&str])],
        keyring: Keyring,
        issuer: Option<&str>,
    ) -> Self {
        let admin =
            FixedToken { secret: ADMIN.into(), name: "admin".into(), role: Role::Admin, groups: vec![] };
        let workers = workers.iter().zip(1..).map(|((secret, groups), number)| FixedToken {
            secret: secret.to_string(),
            name: format!("worker-{number}"),
            role: Role::Worker,
            groups: groups.iter().map(ToString::to_string).collect(),
        });
        let listen = "127.0.0.1:0".parse().unwrap();
        let config = Config {
            listen,
            hooks_listen: None,
            public_url: None,
            tls: None,
            plaintext: false,
            tokens: workers.chain([admin]).collect(),
        };
        let gateway = Gateway::bind(Store::new(memory.clone()), config).await.unwrap();
        let provider = issuer.map(|issuer| Oidc {
            issuer: issuer.into(),
            client_id: "porpoise".into(),
            client_secret: None,
            scopes: Vec::new(),
            name_claim: None,
            groups_claim: "groups".into(),
            sign_in_for: PATIENCE,
            ca_cert: None,
        });
        let gateway = gateway.with_keyring(keyring).with_provider(provider).unwrap();
        let (url, stop) = (gateway.url(), CancellationToken::new());
        let serving = tokio::spawn(gateway.serve(stop.clone()));
        #[expect(deprecated, reason = "the provider that the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { url, memory, stop, serving, http }
    }

    pub fn anonymous(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.url))
    }

    pub fn call(&self, method: &str, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(ADMIN)
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = answer(self.call("GET", path)).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// Applies workflow `w` with these tasks.
    pub async fn apply(&self, tasks: Value) {
        let (status, body) =
            answer(self.call("PUT", "/v1/workflows/w").json(&json!({"name": "w", "tasks": tasks}))).await;
        assert_eq!(status, 201, "{body}");
    }

    /// Starts a run of `w`, and returns its path.
    pub async fn start(&self) -> String {
        let response = self.call("POST", "/v1/workflows/w/runs").send().await.unwrap();
        assert_eq!(response.status(), 201);
        response.headers()["location"].to_str().unwrap().to_owned()
    }

    pub async fn token(&self, name: &str, role: &str, groups: &[&str]) -> String {
        let (_, made) = answer(
            self.call("POST", "/v1/tokens").json(&json!({"name": name, "role": role, "groups": groups})),
        )
        .await;
        made["token"].as_str().unwrap().to_owned()
    }

    pub async fn channel(&self) -> Channel {
        Channel::from_shared(self.url.clone()).unwrap().connect().await.unwrap()
    }

    /// Opens a stream, and waits to be welcomed.
    pub async fn attach(&self, token: &str, hello: proto::Hello) -> Result<Worker, Status> {
        let (up, requests) = mpsc::unbounded_channel();
        up.send(proto::AttachRequest { message: Some(Up::Hello(hello)) }).unwrap();
        let mut client = DispatchServiceClient::new(self.channel().await);
        let down =
            client.attach(with_token(UnboundedReceiverStream::new(requests), token)).await?.into_inner();
        let mut worker = Worker { up, down };
        match worker.next().await? {
            Down::Welcome(_) => Ok(worker),
            Down::Expired(_) => Err(Status::aborted("expired")),
            other => panic!("expected a welcome, got {other:?}"),
        }
    }

    /// Stores a blob as the administrator, and returns its hash.
    pub async fn upload(&self, content: &[u8]) -> String {
        let digest = Digest::of(content).to_string();
        assert_eq!(
            answer(self.call("PUT", &format!("/v1/blobs/{digest}")).body(content.to_vec())).await.0,
            204
        );
        digest
    }

    pub async fn put_blob(&self, token: &str, named: Digest, data: &[u8]) -> Result<(), Status> {
        let part =
            proto::PutBlobRequest { sha256: named.0.into(), size: data.len() as u64, data: data.into() };
        let mut client = DispatchServiceClient::new(self.channel().await);
        client.put_blob(with_token(futures::stream::iter([part]), token)).await.map(drop)
    }

    pub async fn append_log(
        &self,
        token: &str,
        session: u8,
        to: &proto::Assignment,
        offset: usize,
        data: &[u8],
    ) {
        let pieces =
            vec![proto::LogPiece { token: to.token.clone(), offset: offset as u64, data: data.into() }];
        let request = with_token(proto::AppendLogsRequest { session: vec![session; 16], pieces }, token);
        DispatchServiceClient::new(self.channel().await).append_logs(request).await.unwrap();
    }

    pub async fn text(&self, path: &str) -> String {
        self.call("GET", path).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// Rewrites a session as format 4 stored it.
    pub async fn forget_token_of(&self, session: u8) {
        let key = &keys::worker(SessionId([session; 16]));
        let rewrite = |tx: Transaction| async move {
            let worker = record::Worker::decode(&*tx.get(key).await?.unwrap()).unwrap();
            tx.set(key.clone(), record::Worker { token: Vec::new(), ..worker }.encode_to_vec());
            Ok::<_, porpoise_store::Error>(())
        };
        Store::new(self.memory.clone()).transact(rewrite).await.unwrap();
    }

    pub async fn worker(&self, session: u8) -> Worker {
        self.attach(ADMIN, hello(session, &["default"])).await.unwrap()
    }
}

pub struct Worker {
    up: mpsc::UnboundedSender<proto::AttachRequest>,
    down: Streaming<proto::AttachResponse>,
}

impl Worker {
    pub fn send(&self, message: Up) {
        self.up.send(proto::AttachRequest { message: Some(message) }).unwrap();
    }

    pub fn report(
        &self,
        assignment: &proto::Assignment,
        outcome: proto::Outcome,
        change: impl FnOnce(&mut proto::Report),
    ) {
        let mut report =
            proto::Report { token: assignment.token.clone(), outcome: outcome.into(), ..Default::default() };
        change(&mut report);
        self.send(Up::Reports(proto::Reports { reports: vec![report] }));
    }

    pub async fn next(&mut self) -> Result<Down, Status> {
        Ok(timeout(PATIENCE, self.down.message()).await.unwrap()?.unwrap().message.unwrap())
    }

    /// Passes over acknowledgements and renewals.
    pub async fn news(&mut self) -> Result<Down, Status> {
        loop {
            match self.next().await? {
                Down::Acks(_) | Down::Renewed(_) => {}
                news => return Ok(news),
            }
        }
    }

    pub async fn assignment(&mut self) -> proto::Assignment {
        match self.news().await.unwrap() {
            Down::Assignments(mut batch) if batch.assignments.len() == 1 => batch.assignments.remove(0),
            other => panic!("expected one assignment, got {other:?}"),
        }
    }
}
