use porpoise_schema::{Digest, workflow::MAX_SOURCE_BYTES};
use porpoise_store::{Backend, Direction, Faults};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::site::{ADMIN, Site, answer};

#[tokio::test]
async fn a_bad_request_gets_a_problem_document_and_stores_nothing() {
    let site = Site::new().await;
    let source = "{name: w, params: {n: 1, text: ''}, tasks: {a: {noop: {}}}}";
    assert_eq!(answer(site.call("PUT", "/v1/workflows/w").body(source)).await.0, 201);
    let run = site.start().await;
    let contents = async || {
        let snapshot = site.memory.snapshot().await.unwrap();
        let mut pairs = snapshot.range(&(vec![]..vec![0xff]), 999, Direction::Forward).await.unwrap();
        // The gateway's heartbeat moves by itself.
        pairs.retain(|(key, _)| !porpoise_schema::keys::gateways().contains(key));
        pairs
    };
    let before = contents().await;

    let start = "/v1/workflows/w/runs";
    let long_param = json!({"params": {"text": "x".repeat(70_000)}}).to_string();
    let cases: &[(&str, &str, &str, u16, &str)] = &[
        ("PUT", "/v1/workflows/w", "name: w\ntasks:\n  a:\n    shel: x\n", 400, "line 4, column 5"),
        ("PUT", "/v1/workflows/w", "", 400, "line 1"),
        ("PUT", "/v1/workflows/other", source, 400, "the file names workflow"),
        ("PUT", "/v1/workflows/..%2Fw", source, 400, "the workflow's name"),
        ("PUT", "/v1/workflows/%ff", source, 400, "UTF-8"),
        ("PUT", "/v1/workflows/w", "{name: w, files: [x], tasks: {a: {noop: {}}}}", 400, "has `files`"),
        ("GET", "/v1/workflows/w?version=9", "", 404, "no version 9"),
        ("POST", "/v1/workflows/none/runs", "", 404, "no workflow"),
        ("POST", start, "{", 400, "EOF"),
        ("POST", start, &format!("{{\"params\":{{\"n\":{}", "[".repeat(5000)), 400, "recursion"),
        ("POST", start, r#"{"parms": {}}"#, 400, "unknown field `parms`"),
        ("POST", start, r#"{"params": {"m": 1}}"#, 400, "m"),
        ("POST", start, r#"{"params": {"n": "one"}}"#, 400, "integer"),
        ("POST", start, r#"{"priority": "urgent"}"#, 400, "highest"),
        ("POST", start, r#"{"time": "yesterday"}"#, 400, "body"),
        ("POST", start, &long_param, 400, "64 KiB"),
        ("POST", "/v1/workflows/w/runs?wait=soon", "", 400, "wait"),
        ("POST", "/v1/workflows/w/runs?wait=11m", "", 400, "at most 10m"),
        ("GET", "/v1/runs?limit=1001", "", 400, "from 1 to 1000"),
        ("GET", "/v1/runs?limit=0", "", 400, "from 1 to 1000"),
        ("GET", "/v1/runs?cursor=x", "", 400, "cursor"),
        ("GET", "/v1/runs?state=done", "", 400, "succeeded"),
        ("GET", "/v1/runs?status=failed", "", 400, "unknown field `status`"),
        ("GET", "/v1/runs/nope", "", 404, "no run"),
        ("POST", &format!("/v1/runs/{}/cancel", "0".repeat(32)), "", 404, "no run"),
        ("GET", &format!("{run}/tasks/b/logs"), "", 404, "no task"),
        ("GET", &format!("{run}/tasks/a/logs?attempt=2"), "", 404, "no attempt 2"),
        ("PUT", &format!("/v1/blobs/{}", Digest::of(b"this")), "that", 400, "SHA-256"),
        ("POST", "/v1/tokens", r#"{"name": "t", "role": "viewer", "groups": ["g"]}"#, 400, "only a worker's"),
        ("GET", "/v1/approvals?cursor=x", "", 400, "cursor"),
        ("POST", &format!("{run}/retry"), "", 409, "has not ended"),
        ("POST", &format!("{run}/retry"), r#"{"form": ["a"]}"#, 400, "unknown field `form`"),
        ("POST", &format!("{run}/tasks/b/mark"), "", 404, "no task"),
        ("PUT", "/v1/pools/p", r#"{"limit": -1}"#, 400, "expected u32"),
        ("PUT", "/v1/pools/p", r#"{"limit": 1000001}"#, 400, "at most 1000000"),
        ("DELETE", "/v1/pools/p", "", 404, "no pool"),
        ("POST", "/v1/workflows/w/backfills", "", 400, "either a range"),
        ("GET", "/v1/backfills/nope", "", 404, "no backfill"),
        ("PUT", "/v1/secrets/s", r#"{"value": 123456}"#, 400, r#"is {"value": TEXT}"#),
        ("PUT", "/v1/secrets/s", r#"{"value": ""}"#, 400, "from 1 byte"),
        ("PUT", "/v1/secrets/s", r#"{"value": "x"}"#, 409, "PORPOISE_SECRET_KEY"),
        ("DELETE", "/v1/secrets/s", "", 404, "no secret"),
        ("POST", &format!("{run}/tasks/a/approve"), "", 409, "not an approval"),
        ("DELETE", "/v1/runs", "", 405, "DELETE"),
        ("GET", "/v2", "", 404, "no route"),
    ];
    for &(method, path, body, status, detail) in cases {
        let response = site.call(method, path).body(body.to_owned()).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/problem+json", "{method} {path}");
        let problem: Value = response.json().await.unwrap();
        assert!(
            problem["status"] == status && problem["detail"].as_str().unwrap().contains(detail),
            "{method} {path}: {problem}"
        );
    }
    assert!(contents().await == before);
}

#[tokio::test]
async fn a_body_past_its_limit_is_refused_before_it_is_sent() {
    let site = Site::new().await;
    let blob = format!("PUT /v1/blobs/{}", Digest::of(b""));
    for (route, limit) in [
        ("PUT /v1/workflows/w", MAX_SOURCE_BYTES),
        ("POST /v1/workflows/w/runs", 256 << 10),
        (&blob, 1 << 30),
    ] {
        let mut socket =
            tokio::net::TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "{route} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ADMIN}\r\ncontent-length: {}\r\n\r\n",
            limit + 1
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("is over the limit of"), "{reply}");
    }
}

#[tokio::test]
async fn a_manifest_cannot_name_a_path_outside_the_folder_or_a_missing_file() {
    let site = Site::new().await;
    let present = site.upload(b"data").await;
    let missing = Digest::of(b"gone").to_string();
    for (paths, sha256, status) in [
        (&["../x"][..], &present, 400),
        (&["/etc/x"], &present, 400),
        (&["a/./b"], &present, 400),
        (&["a", "a/b"], &present, 400),
        (&["a"], &missing, 400),
        (&["a/b", "a.txt"], &present, 201),
    ] {
        let files: Vec<_> =
            paths.iter().map(|path| json!({"path": path, "sha256": sha256, "size": 4})).collect();
        let manifest = site.upload(json!(files).to_string().as_bytes()).await;
        let request = site.call("PUT", &format!("/v1/workflows/w?files={manifest}"));
        assert_eq!(
            answer(request.body("{name: w, files: [a], tasks: {a: {noop: {}}}}")).await.0,
            status,
            "{paths:?}"
        );
    }
}

#[tokio::test]
async fn a_key_makes_one_run_across_gateways_and_no_key_makes_one_each() {
    let first = Site::new().await;
    let second = Site::on(first.memory.clone()).await;
    first.apply(json!({"a": {"noop": {}}})).await;
    let start = |site: &Site, body| {
        answer(site.call("POST", "/v1/workflows/w/runs").header("idempotency-key", "k").body(body))
    };
    let mut answers =
        futures::future::join_all([&first, &second, &first, &second].map(|site| start(site, ""))).await;
    answers.sort_by_key(|(status, _)| *status);
    assert_eq!(answers.iter().map(|(status, _)| *status).collect::<Vec<_>>(), [200, 200, 200, 201]);
    assert!(answers.iter().all(|(_, run)| run["id"] == answers[0].1["id"]));
    assert_eq!(start(&second, "\u{feff}{\"priority\": \"low\"}\r\n").await.0, 409);
    assert_ne!(first.start().await, first.start().await);
    assert_eq!(first.get("/v1/runs").await["items"].as_array().unwrap().len(), 3);
}

async fn all_pages(site: &Site, path: &str, field: &str) -> Vec<String> {
    let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let (_, page) = answer(site.call("GET", path).query(&[("limit", "2"), ("cursor", &next)])).await;
        let items = page["items"].as_array().unwrap();
        assert!(items.len() <= 2);
        found.extend(items.iter().map(|item| item[field].as_str().unwrap().to_owned()));
        cursor = page["next"].as_str().map(str::to_owned);
    }
    found
}

#[tokio::test]
async fn lists_come_whole_and_in_order_through_their_pages() {
    let site = Site::new().await;
    for name in ["销售 日报", "cafe\u{301}", "b&c"] {
        let source = json!({"name": name, "tasks": {"a": {"noop": {}}}});
        assert_eq!(answer(site.call("PUT", &format!("/v1/workflows/{name}")).json(&source)).await.0, 201);
    }
    assert_eq!(answer(site.call("POST", "/v1/workflows/caf\u{e9}/runs")).await.0, 201);
    site.apply(json!({"z": {"noop": {}}, "y": {"noop": {}}, "x": {"noop": {}}})).await;
    assert_eq!(all_pages(&site, "/v1/workflows", "name").await, ["b&c", "caf\u{e9}", "w", "销售 日报"]);

    let mut ids = Vec::new();
    for n in 0..5 {
        let run = site.start().await;
        if n % 2 == 0 {
            assert_eq!(
                answer(site.call("POST", &format!("{run}/cancel?wait=1m"))).await.1["state"],
                "cancelled"
            );
        }
        assert_eq!(all_pages(&site, &format!("{run}/tasks"), "name").await, ["z", "y", "x"]);
        ids.insert(0, run.trim_start_matches("/v1/runs/").to_owned());
    }
    assert_eq!(all_pages(&site, "/v1/runs?workflow=w", "id").await, ids);
    assert_eq!(all_pages(&site, "/v1/runs?workflow=w&state=running", "id").await, [&*ids[1], &ids[3]]);
    assert_eq!(all_pages(&site, "/v1/runs?state=cancelled", "id").await, [&*ids[0], &ids[2], &ids[4]]);
    assert_eq!(all_pages(&site, "/v1/runs", "id").await.len(), 6);
}

#[tokio::test]
async fn a_wait_that_runs_out_or_meets_a_stop_answers_with_the_run_as_it_is() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}})).await;
    let (status, run) = answer(site.call("POST", "/v1/workflows/w/runs?wait=10ms")).await;
    assert_eq!((status, &run["state"]), (201, &json!("running")));

    let waiting = tokio::spawn(answer(site.call("POST", "/v1/workflows/w/runs?wait=10m")));
    while site.get("/v1/runs").await["items"].as_array().unwrap().len() < 2 {}
    site.stop.cancel();
    assert_eq!(waiting.await.unwrap().1["state"], "running");
}

#[tokio::test]
async fn while_the_store_is_away_requests_get_503_and_then_all_resumes() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}})).await;
    site.memory.set_faults(Faults { down: true, ..Faults::default() });
    let (ready, start) = tokio::join!(
        site.anonymous("GET", "/readyz").send(),
        site.call("POST", "/v1/workflows/w/runs").send()
    );
    for response in [ready.unwrap(), start.unwrap()] {
        assert_eq!(
            (response.status().as_u16(), response.headers()["retry-after"].as_bytes()),
            (503, &b"1"[..])
        );
    }
    assert_eq!(answer(site.anonymous("GET", "/healthz")).await.0, 200);
    site.memory.set_faults(Faults::default());
    site.start().await;
    assert_eq!(site.worker(1).await.assignment().await.task, "a");
}

#[tokio::test]
async fn every_reference_in_the_openapi_document_resolves() {
    let document = Site::new().await.get("/openapi.json").await;
    let text = document.to_string();
    let references: Vec<_> =
        text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.len() > 20);
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}

#[tokio::test]
async fn a_gateway_stops_once_a_later_one_has_migrated_its_store() {
    use porpoise_schema::{keys, record::Format};

    let site = Site::new().await;
    let format =
        &prost::Message::encode_to_vec(&Format { version: keys::FORMAT_VERSION + 1, migrating_at: None });
    let store = porpoise_store::Store::new(site.memory.clone());
    let migrate = |tx: porpoise_store::Transaction| async move {
        tx.set(keys::format(), format.clone());
        Ok::<_, porpoise_store::Error>(())
    };
    store.transact(migrate).await.unwrap();
    let ended = tokio::time::timeout(crate::site::PATIENCE, site.serving).await.unwrap().unwrap();
    assert!(ended.unwrap_err().to_string().contains("use a newer Porpoise"));
}
