//! What a worker's token can do with a blob's hash.

use porpoise_proto::{
    Assignment, FetchBlobRequest, File, Outcome, dispatch_service_client::DispatchServiceClient,
};
use porpoise_schema::Digest;
use porpoise_store::Memory;
use serde_json::json;
use tonic::Code;

use crate::site::{Site, Worker, answer, hello, resume, with_token};

const FIGURES: &[u8] = b"payroll figures";
const TOKENS: &[(&str, &[&str])] = &[("maker", &["maker"]), ("reader", &["reader"]), ("other", &["other"])];

pub async fn fetch(site: &Site, token: &str, content: &[u8]) -> Result<Vec<u8>, (Code, String)> {
    let request = with_token(FetchBlobRequest { sha256: Digest::of(content).0.into() }, token);
    let parts = DispatchServiceClient::new(site.channel().await).fetch_blob(request).await;
    let mut parts = parts.map_err(|status| (status.code(), status.message().into()))?.into_inner();
    Ok(parts.message().await.unwrap().unwrap().data)
}

fn hand_on(worker: &Worker, attempt: &Assignment, content: &[u8]) {
    let (sha256, size) = (Digest::of(content).0.into(), content.len() as u64);
    let file = File { path: "out".into(), sha256, size, executable: false };
    worker.report(attempt, Outcome::Succeeded, |report| report.artifacts = vec![file]);
}

#[tokio::test]
async fn a_token_fetches_only_the_files_of_the_attempts_that_it_holds() {
    let site = Site::with_workers(Memory::new(0), TOKENS).await;
    let manifest = json!([{"path": "lib", "sha256": site.upload(b"code").await, "size": 4}]);
    let path = format!("/v1/workflows/w?files={}", site.upload(manifest.to_string().as_bytes()).await);
    let tasks = json!({
        "make": {"shell": "x", "group": "maker", "artifacts": ["out"]},
        "read": {"shell": "x", "group": "reader", "needs": ["make"], "inputs": ["make"]},
        "beside": {"shell": "x", "group": "other", "needs": ["make"]},
    });
    let workflow = json!({"name": "w", "files": ["lib"], "tasks": tasks});
    assert_eq!(answer(site.call("PUT", &path).json(&workflow)).await.0, 201);
    let absent = fetch(&site, "other", b"never stored").await;
    assert_eq!(absent.as_ref().unwrap_err().0, Code::NotFound);
    assert_eq!(fetch(&site, "other", b"code").await, absent);

    let run = site.start().await;
    let mut maker = site.attach("maker", hello(1, &["maker"])).await.unwrap();
    let make = maker.assignment().await;
    site.put_blob("maker", Digest::of(FIGURES), FIGURES).await.unwrap();
    hand_on(&maker, &make, FIGURES);
    let mut reader = site.attach("reader", hello(2, &["reader"])).await.unwrap();
    let mut other = site.attach("other", hello(3, &["other"])).await.unwrap();
    let (read, _) = (reader.assignment().await, other.assignment().await);

    let elsewhere = Site::with_workers(site.memory.clone(), TOKENS).await;
    for site in [&site, &elsewhere] {
        assert_eq!(fetch(site, "reader", FIGURES).await.unwrap(), FIGURES);
        assert_eq!(fetch(site, "other", b"code").await.unwrap(), b"code");
        assert_eq!(fetch(site, "other", FIGURES).await, absent, "its task has no such input");
        assert_eq!(fetch(site, "maker", b"code").await, absent, "its attempt has ended");
    }
    reader.report(&read, Outcome::Succeeded, |_| {});
    while site.get(&format!("{run}/tasks/read")).await["state"] != "succeeded" {}
    assert_eq!(fetch(&site, "reader", FIGURES).await, absent);
}

#[tokio::test]
async fn a_hash_is_not_enough_to_learn_of_a_blob_or_to_name_it_as_an_artifact() {
    let site = Site::with_workers(Memory::new(0), TOKENS).await;
    site.apply(json!({"a": {"shell": "x", "group": "other", "artifacts": ["out"]}})).await;
    let mut worker = site.attach("other", hello(1, &["other"])).await.unwrap();
    let mut claim = async || {
        let run = site.start().await;
        let attempt = worker.assignment().await;
        hand_on(&worker, &attempt, FIGURES);
        site.get(&format!("{run}?wait=1m")).await;
        site.get(&format!("{run}/tasks/a")).await["reason"].as_str().unwrap().to_owned()
    };
    let probe =
        async || site.put_blob("other", Digest::of(FIGURES), b"").await.unwrap_err().message().to_owned();
    let while_absent = (probe().await, claim().await);
    assert!(while_absent.1.contains("has not uploaded the artifact \"out\""), "{while_absent:?}");

    site.put_blob("maker", Digest::of(FIGURES), FIGURES).await.unwrap();
    assert_eq!((probe().await, claim().await), while_absent);

    let elsewhere = Site::with_workers(site.memory.clone(), TOKENS).await;
    elsewhere.put_blob("other", Digest::of(FIGURES), FIGURES).await.unwrap();
    assert!(claim().await.contains("succeeded"));
    site.put_blob("other", Digest::of(FIGURES), b"").await.expect("it need not be sent twice");
}

#[tokio::test]
async fn an_artifact_that_was_uploaded_before_the_upgrade_counts() {
    let site = Site::with_workers(Memory::new(0), TOKENS).await;
    site.apply(json!({"a": {"shell": "x", "group": "maker", "artifacts": ["out"]}})).await;
    let run = site.start().await;
    let attempt = site.attach("maker", hello(1, &["maker"])).await.unwrap().assignment().await;
    site.upload(FIGURES).await;
    site.forget_token_of(1).await;
    let worker = site.attach("maker", resume(1, &["maker"], &attempt)).await.unwrap();
    hand_on(&worker, &attempt, FIGURES);
    assert_eq!(site.get(&format!("{run}?wait=1m")).await["state"], "succeeded");
}
