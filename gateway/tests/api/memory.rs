//! Clients that would have a gateway hold more than its memory budget.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use futures::{StreamExt, future::join_all, stream};
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use porpoise_proto::{Outcome, Report, Reports, attach_request::Message as Up};
use porpoise_schema::{Digest, SessionId, keys, record};
use porpoise_store::{Faults, Store, Transaction};
use prost::Message;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};
use tonic::Code;

use crate::site::{ADMIN, PATIENCE, Site, answer, hello};

/// One HTTP/2 connection, on which an answer that is not read stalls by itself.
struct Link(http2::SendRequest<Body>);

impl Link {
    async fn new(site: &Site) -> Self {
        let socket = TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(16 << 10).initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        token: &str,
        body: Body,
    ) -> hyper::Result<Response<Incoming>> {
        let request = Request::builder().method(method).uri(format!("http://x{path}"));
        let request = request.header("authorization", format!("Bearer {token}")).body(body).unwrap();
        timeout(PATIENCE, self.0.clone().send_request(request)).await.unwrap()
    }
}

#[tokio::test]
async fn readers_that_stall_are_evicted_and_the_rest_of_their_connection_goes_on() {
    let site = Site::new().await;
    let path = format!("/v1/blobs/{}", site.upload(&vec![7; 2 << 20]).await);
    site.apply(json!({"a": {"noop": {}}})).await;
    let (run, link) = (site.start().await, Link::new(&site).await);
    let get = async |path: &str| link.send("GET", path, ADMIN, Body::empty()).await.unwrap();
    let followed = get(&format!("{run}/tasks/a/logs?follow=true")).await;

    // Each leaves a megabyte in memory.
    let mut stalled = Vec::new();
    for _ in 0..400 {
        stalled.push(get(&path).await);
    }
    assert!(stalled.iter().all(|response| response.status() == 200));
    let mut read = async |at| stalled.remove(at).collect().await.map(|body| body.to_bytes().len()).ok();
    assert_eq!([read(399).await, read(0).await], [Some(2 << 20), None]);

    let mut worker = site.worker(1).await;
    let attempt = worker.assignment().await;
    worker.report(&attempt, Outcome::Succeeded, |report| report.log_tail = b"done".into());
    assert_eq!(followed.collect().await.unwrap().to_bytes(), "done");
}

#[tokio::test]
async fn waits_past_the_budget_are_refused_and_other_requests_are_not() {
    let site = Site::new().await;
    let workflow = json!({"name": "w", "params": {"list": []}, "tasks": {"a": {"noop": {}}}});
    assert_eq!(answer(site.call("PUT", "/v1/workflows/w").json(&workflow)).await.0, 201);
    // Each takes megabytes once it is parsed, so a few dozen spend the budget.
    let body = json!({"params": {"list": vec![json!({}); 20_000]}}).to_string();
    let probe = format!("{}?wait=1ms", site.start().await);
    let mut waits = 0;
    while answer(site.call("GET", &probe)).await.0 != 429 {
        tokio::spawn(site.call("POST", "/v1/workflows/w/runs?wait=10m").body(body.clone()).send());
        waits += 1;
        assert!(waits < 200);
    }
    assert!(waits > 25, "{waits}");

    assert_eq!(site.get(&site.start().await).await["state"], "running");
    let viewer = site.token("other", "viewer", &[]).await;
    assert_eq!(answer(site.anonymous("GET", &probe).bearer_auth(viewer)).await.0, 200);
}

#[tokio::test]
async fn an_anonymous_message_is_refused_before_it_has_come() {
    let site = Site::new().await;
    let link = Link::new(&site).await;
    for (path, code) in [
        ("/porpoise.v1.DispatchService/AppendLogs", Code::Unauthenticated),
        ("/porpoise.v1.DispatchService/NoteJob", Code::Unauthenticated),
        ("/grpc.health.v1.Health/Check", Code::OutOfRange),
    ] {
        let announced = stream::iter([Ok::<_, Infallible>(Bytes::from_static(&[0, 0, 0x30, 0, 0]))]);
        let response =
            link.send("POST", path, "", Body::from_stream(announced.chain(stream::pending()))).await;
        assert_eq!(Code::from_bytes(response.unwrap().headers()["grpc-status"].as_bytes()), code, "{path}");
    }
}

#[tokio::test]
async fn starts_past_what_may_wait_for_the_store_get_429() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}})).await;
    site.memory.set_faults(Faults { down: true, ..Faults::default() });
    let start = || site.call("POST", "/v1/workflows/w/runs").body(" ".repeat(256 << 10)).send();
    // More of the largest than fit in 32 MiB.
    let first = stream::iter(0..130).map(|_| start()).buffer_unordered(130).next().await.unwrap().unwrap();
    assert_eq!((first.status().as_u16(), first.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    site.memory.set_faults(Faults::default());
    while start().await.unwrap().status() != 201 {}
}

#[tokio::test]
async fn a_worker_cannot_pile_up_reports() {
    let site = Site::new().await;
    let mut worker = site.worker(1).await;
    worker.send(Up::Reports(Reports { reports: vec![Report::default(); 20_000] }));
    assert!(worker.news().await.unwrap_err().message().contains("too many reports"));
}

#[tokio::test]
async fn a_token_cannot_pile_up_sessions() {
    let site = Site::new().await;
    let token = Digest::of(ADMIN.as_bytes()).0.into();
    let worker = &record::Worker { token, lease_ms: 600_000, ..Default::default() }.encode_to_vec();
    let fill = |tx: Transaction| async move {
        (0..5000u128).for_each(|n| tx.set(keys::worker(SessionId(n.to_be_bytes())), worker.clone()));
        Ok::<_, porpoise_store::Error>(())
    };
    Store::new(site.memory.clone()).transact(fill).await.unwrap();
    // Each attach has the gateway count them again.
    let mut session = 1;
    while site.attach(ADMIN, hello(session, &["default"])).await.is_ok() {
        session += 1;
    }
    let refusal = site.attach(ADMIN, hello(session, &["default"])).await.err().unwrap();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    site.attach(&site.token("other", "worker", &[]).await, hello(session, &["default"])).await.unwrap();
}

#[tokio::test]
async fn a_page_of_runs_with_large_params_is_shorter_and_loses_none() {
    let site = Site::new().await;
    let workflow = json!({"name": "w", "params": {"list": vec![0; 30_000]}, "tasks": {"a": {"noop": {}}}});
    assert_eq!(answer(site.call("PUT", "/v1/workflows/w").json(&workflow)).await.0, 201);
    for _ in 0..5 {
        site.start().await;
    }
    let first = site.get("/v1/runs").await;
    let second = site.get(&format!("/v1/runs?cursor={}", first["next"].as_str().unwrap())).await;
    let lengths = [&first, &second].map(|page| page["items"].as_array().unwrap().len());
    assert_eq!((lengths, &second["next"]), ([3, 2], &json!(null)));
}

#[tokio::test]
async fn an_anonymous_client_is_not_told_what_is_wrong_with_the_store() {
    let site = Site::new().await;
    site.memory.set_faults(Faults { down: true, ..Faults::default() });
    let calls = [("GET", "/v1/runs"), ("POST", "/hooks/w"), ("OPTIONS", "/hooks/w")];
    let calls = calls.map(|(method, path)| answer(site.anonymous(method, path).bearer_auth("guess")));
    for (status, problem) in join_all(calls).await {
        assert_eq!((status, &problem["detail"]), (503, &json!("the gateway cannot deal with this now")));
    }
}
