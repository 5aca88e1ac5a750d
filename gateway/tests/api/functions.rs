//! What a worker is sent for a function, and what that costs the gateway.

use porpoise_proto::{Assignment, File, Hello, Outcome, VALUES_FOLDER, assignment::Body};
use porpoise_schema::Digest;
use porpoise_store::Memory;
use serde_json::{Value, json};

use crate::blobs::fetch;
use crate::site::{Site, Worker, hello};

/// A site with a run of so many functions in a row, each taking the result of the one before.
async fn chain(length: usize) -> (Site, Worker) {
    let site = Site::with_workers(Memory::new(0), &[("worker", &["default"])]).await;
    let link = |number: usize| {
        let args = json!({"x": format!("${{{{ tasks.t{}.outputs.result }}}}", number - 1)});
        (
            format!("t{number}"),
            json!({"needs": [format!("t{}", number - 1)], "function": {"call": "m:f", "args": args}}),
        )
    };
    site.apply(
        [("t0".into(), json!({"function": "m:f"}))].into_iter().chain((1..length).map(link)).collect(),
    )
    .await;
    let hello = Hello { task_types: vec!["function".into()], ..hello(1, &["default"]) };
    let worker = site.attach("worker", hello).await.unwrap();
    site.start().await;
    (site, worker)
}

fn give(worker: &Worker, attempt: &Assignment, result: &Value, artifacts: Vec<File>) {
    worker.report(attempt, Outcome::Succeeded, |report| {
        (report.outputs_json, report.artifacts) = (json!({"result": result}).to_string().into(), artifacts);
    });
}

fn args(attempt: &Assignment) -> Value {
    let Some(Body::Function(function)) = &attempt.body else { panic!("not a function") };
    serde_json::from_slice(&function.args_json).unwrap()
}

#[tokio::test]
async fn a_hop_between_functions_takes_no_transaction_but_its_commit() {
    const HOPS: u64 = 200;
    let (site, mut worker) = chain(HOPS as usize + 1).await;
    let (mut attempt, before) = (worker.assignment().await, site.memory.snapshots());
    for hop in 0..HOPS {
        give(&worker, &attempt, &hop.into(), Vec::new());
        attempt = worker.assignment().await;
        assert_eq!(args(&attempt), json!({"x": hop}));
    }
    // The gateway's loops take a few too.
    let transactions = site.memory.snapshots() - before;
    assert!((HOPS..2 * HOPS).contains(&transactions), "{transactions}");
}

#[tokio::test]
async fn a_token_fetches_the_value_that_its_function_refers_to_and_no_other() {
    let (site, mut worker) = chain(2).await;
    let (first, contents) = (worker.assignment().await, [&b"frame"[..], b"spare"]);
    for content in contents {
        site.put_blob("worker", Digest::of(content), content).await.unwrap();
    }
    let [frame, spare] = contents.map(|content| {
        let (digest, size) = (Digest::of(content), content.len() as u64);
        File { path: format!("{VALUES_FOLDER}/{digest}"), sha256: digest.0.into(), size, executable: false }
    });
    give(
        &worker,
        &first,
        &json!([{"$artifact": Digest::of(b"frame").to_string()}]),
        vec![frame.clone(), spare],
    );
    assert_eq!(worker.assignment().await.process.unwrap().files, [frame]);
    assert_eq!(fetch(&site, "worker", b"frame").await.unwrap(), b"frame");
    assert_eq!(fetch(&site, "worker", b"spare").await, fetch(&site, "worker", b"never stored").await);
}
