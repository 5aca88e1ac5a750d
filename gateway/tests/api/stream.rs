use porpoise_proto::{
    AppendLogsRequest, Cancels, Credit, Goodbye, Heartbeat, Hello, LogPiece, MAX_OUTPUTS_BYTES, Outcome,
    REVISION, Revision, attach_request::Message as Up, attach_response::Message as Down,
    dispatch_service_client::DispatchServiceClient,
};
use serde_json::json;
use tonic::Code;

use crate::site::{ADMIN, Site, answer, heartbeat, hello, with_token};

#[tokio::test]
async fn an_assignment_that_the_worker_lacks_is_sent_again_with_the_same_token() {
    let site = Site::new().await;
    site.apply(json!({"a": {"shell": "true"}, "b": {"needs": ["a"], "noop": {}}})).await;
    let mut worker = site.worker(1).await;
    site.start().await;
    let sent = worker.assignment().await;
    worker.send(Up::Heartbeat(heartbeat(&[])));
    assert_eq!(worker.assignment().await, sent);

    let other = Site::on(site.memory.clone()).await;
    let mut moved = other.attach(ADMIN, Hello { resume: true, ..hello(1, &["default"]) }).await.unwrap();
    assert_eq!(moved.assignment().await, sent);
    assert_eq!(worker.news().await.unwrap_err().code(), Code::Unavailable, "the old stream is closed");

    moved.send(Up::Heartbeat(heartbeat(&[&sent])));
    moved.report(&sent, Outcome::Succeeded, |_| {});
    assert_eq!(moved.assignment().await.task, "b", "one that it lists is not sent again");
}

#[tokio::test]
async fn of_many_assignments_that_a_heartbeat_lacks_most_wait_for_the_next() {
    let site = Site::new().await;
    site.apply((0..10).map(|task| (format!("t{task}"), json!({"noop": {}}))).collect()).await;
    let beat = Heartbeat { credit: Some(Credit { capacity: 10, ..Credit::default() }), ..heartbeat(&[]) };
    let hello = Hello { slots: 10, heartbeat: Some(beat.clone()), ..hello(1, &["default"]) };
    let mut worker = site.attach(ADMIN, hello).await.unwrap();
    site.start().await;
    let mut counts = Vec::new();
    for _ in 0..3 {
        let Ok(Down::Assignments(sent)) = worker.news().await else { panic!("no assignments came") };
        counts.push(sent.assignments.len());
        worker.send(Up::Heartbeat(beat.clone()));
    }
    assert_eq!(counts, [10, 4, 10]);
}

#[tokio::test]
async fn a_worker_that_needs_a_later_gateway_is_refused_and_never_listed() {
    let site = Site::new().await;
    let later = |oldest_peer| Hello {
        version: "9.0.0".into(),
        revision: Some(Revision { own: REVISION.own + 1, oldest_peer }),
        ..hello(1, &["default"])
    };
    let refusal = site.attach(ADMIN, later(REVISION.own + 1)).await.err().unwrap();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    assert!(refusal.message().starts_with("upgrade the gateway") && refusal.message().contains("9.0.0"));
    assert_eq!(site.get("/v1/workers").await["items"], json!([]));
    let _worker = site.attach(ADMIN, later(REVISION.own)).await.unwrap();
    assert_eq!(site.get("/v1/workers").await["items"][0]["version"], "9.0.0");
}

#[tokio::test]
async fn a_worker_that_is_older_than_projects_serves_only_default() {
    let site = Site::new().await;
    let change = async |method, path, body: serde_json::Value| -> serde_json::Value {
        site.call(method, path)
            .json(&body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .await
            .unwrap()
    };
    change("PUT", "/v1/projects/finance", json!({})).await;
    let workflow = json!({"name": "close", "tasks": {"theirs": {"noop": {}}}});
    change("PUT", "/v1/workflows/close?project=finance", workflow).await;
    change("POST", "/v1/workflows/close/runs?project=finance", json!({})).await;
    site.apply(json!({"ours": {"noop": {}}})).await;

    let older = |session| Hello { revision: None, ..hello(session, &["default"]) };
    let mut old = site.attach(ADMIN, older(1)).await.unwrap();
    site.start().await;
    assert_eq!(old.assignment().await.task, "ours");
    assert_eq!(site.worker(2).await.assignment().await.project, "finance");

    let token =
        change("POST", "/v1/tokens", json!({"name": "w", "role": "worker", "projects": ["finance"]})).await;
    let refusal = site.attach(token["token"].as_str().unwrap(), older(3)).await.err().unwrap();
    assert!(refusal.message().starts_with("upgrade the worker"), "{refusal}");
}

#[tokio::test]
async fn a_cancel_through_another_gateway_reaches_the_worker_and_is_repeated() {
    let site = Site::new().await;
    let other = Site::on(site.memory.clone()).await;
    site.apply(json!({"a": {"noop": {}}})).await;
    let mut worker = site.worker(1).await;
    let run = other.start().await;
    let sent = worker.assignment().await;
    assert_eq!(answer(other.call("POST", &format!("{run}/cancel"))).await.0, 202);
    let cancel = Down::Cancels(Cancels { tokens: vec![sent.token.clone()] });
    assert_eq!(worker.news().await.unwrap(), cancel);
    worker.send(Up::Heartbeat(heartbeat(&[&sent])));
    assert_eq!(worker.news().await.unwrap(), cancel);
    assert_eq!(other.get(&run).await["state"], "running", "its process may still be alive");
    worker.report(&sent, Outcome::Cancelled, |_| {});
    assert_eq!(other.get(&format!("{run}?wait=1m")).await["state"], "cancelled");
}

#[tokio::test]
async fn an_attempt_that_is_cancelled_before_it_arrives_is_never_sent() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}, "later": {"noop": {}, "delay": "1h"}})).await;
    let mut worker = site.worker(1).await;
    let run = site.start().await;
    worker.assignment().await;
    drop(worker);
    answer(site.call("POST", &format!("{run}/cancel"))).await;
    while site.get(&format!("{run}/tasks/later")).await["state"] != "cancelled" {}

    let mut worker = site.attach(ADMIN, Hello { resume: true, ..hello(1, &["default"]) }).await.unwrap();
    assert_eq!(site.get(&format!("{run}?wait=1m")).await["state"], "cancelled");
    let next = site.start().await;
    assert!(next.ends_with(&worker.assignment().await.run_id));
}

#[tokio::test]
async fn a_run_that_is_cancelled_after_its_assignment_was_lost_ends() {
    let site = Site::new().await;
    site.apply(json!({"a": {"shell": "true"}})).await;
    let mut worker = site.worker(1).await;
    let run = site.start().await;
    worker.assignment().await;
    answer(site.call("POST", &format!("{run}/cancel"))).await;
    assert!(matches!(worker.news().await, Ok(Down::Cancels(_))));
    worker.send(Up::Heartbeat(heartbeat(&[])));
    assert_eq!(worker.news().await.unwrap_err().code(), Code::Unavailable);

    let _worker = site.attach(ADMIN, Hello { resume: true, ..hello(1, &["default"]) }).await.unwrap();
    assert_eq!(site.get(&format!("{run}?wait=1m")).await["state"], "cancelled");
}

#[tokio::test]
async fn a_claim_that_crosses_a_goodbye_counts_as_never_started() {
    let site = Site::new().await;
    site.apply(json!({"pay": {"noop": {}, "on_lost": "fail"}})).await;
    let mut leaving = site.worker(1).await;
    site.start().await;
    leaving.assignment().await;
    leaving.send(Up::Goodbye(Goodbye {}));
    assert!(matches!(leaving.news().await, Ok(Down::Expired(_))));
    assert_eq!(site.worker(2).await.assignment().await.attempt, 2);
}

#[tokio::test]
async fn outputs_up_to_the_limit_are_kept_and_others_fail_the_task_by_name() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}})).await;
    let mut worker = site.worker(1).await;
    let sized = |bytes: usize| json!({"k": "x".repeat(bytes - 8)}).to_string();
    for (outputs, reason) in [
        (sized(MAX_OUTPUTS_BYTES), "succeeded"),
        (sized(MAX_OUTPUTS_BYTES + 1), "the limit is"),
        ("[]".into(), "not a JSON object"),
    ] {
        let run = site.start().await;
        let sent = worker.assignment().await;
        worker.report(&sent, Outcome::Succeeded, |report| report.outputs_json = outputs.clone().into());
        let succeeded = site.get(&format!("{run}?wait=1m")).await["state"] == "succeeded";
        let task = site.get(&format!("{run}/tasks/a")).await;
        assert!(task["reason"].as_str().unwrap().contains(reason), "{}", task["reason"]);
        let stored = task["outputs"].to_string();
        assert!(stored == if succeeded { &outputs } else { "{}" });
    }
}

#[tokio::test]
async fn a_followed_log_is_live_and_goes_on_through_a_retry() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}, "retry": {"times": 1, "delay": "1ms"}}})).await;
    let logs = format!("{}/tasks/a/logs", site.start().await);
    let mut followed = site.call("GET", &format!("{logs}?follow=true")).send().await.unwrap();
    let mut worker = site.worker(1).await;
    let first = worker.assignment().await;

    let pieces = vec![LogPiece { token: first.token.clone(), offset: 0, data: b"one\n".into() }];
    let mut client = DispatchServiceClient::new(site.channel().await);
    client.append_logs(with_token(AppendLogsRequest { session: vec![1; 16], pieces }, ADMIN)).await.unwrap();
    assert_eq!(followed.chunk().await.unwrap().unwrap(), "one\n");
    worker.report(&first, Outcome::Failed, |report| {
        (report.log_offset, report.log_tail) = (4, b"two\n".into())
    });
    let second = worker.assignment().await;
    worker.report(&second, Outcome::Succeeded, |report| report.log_tail = b"three\n".into());
    assert_eq!(followed.text().await.unwrap(), "two\nthree\n");

    for (query, text) in [("", "three\n"), ("?attempt=1", "one\ntwo\n")] {
        assert_eq!(
            site.call("GET", &format!("{logs}{query}")).send().await.unwrap().text().await.unwrap(),
            text
        );
    }
}
