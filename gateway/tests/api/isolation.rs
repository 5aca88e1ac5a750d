//! Every route of the OpenAPI document and every call of the gRPC contract, as every role of another project.
//!
//! Each is made twice: to an install in which the owner has one of everything, and to one in which it has nothing. The
//! two answers must be the same, so not even a thing's existence shows.

use porpoise_proto::dispatch_service_client::DispatchServiceClient;
use porpoise_proto::{self as proto, Assignment, Outcome};
use porpoise_schema::Digest;
use prost::Message;
use serde_json::{Value, json};

use crate::access::allowed;
use crate::blobs::fetch;
use crate::people::{DAY, sign_in};
use crate::site::{ADMIN, ISSUER, Site, Worker, answer, heartbeat, hello, resume, with_token};

/// Those of tokens, and then those of people.
const ROLES: [&str; 9] =
    ["worker", "viewer", "runner", "operator", "admin", "viewer", "runner", "operator", "admin"];
const TOKENS: usize = 5;
const CODE: &[u8] = b"the owner's code";
const ARTIFACT: &[u8] = b"the owner's figures";

/// What a project has. Each thing that has a name is called `it`.
struct Owned {
    project: &'static str,
    run: String,
    backfill: String,
    manifest: String,
    sign_in: String,
    /// An attempt that is running, and the worker that has it.
    held: Assignment,
    worker: Worker,
}

impl Owned {
    /// Or else its worker would fall silent during a slow test.
    async fn beat(&mut self) {
        self.worker.send(proto::attach_request::Message::Heartbeat(heartbeat(&[&self.held])));
        while !matches!(self.worker.next().await.unwrap(), proto::attach_response::Message::Renewed(_)) {}
    }
}

async fn ok(request: reqwest::RequestBuilder) -> Value {
    let (status, body) = answer(request).await;
    assert!(status < 300, "{status}: {body}");
    body
}

fn workflow() -> Value {
    let tasks = json!({
        "it": {"shell": "x", "artifacts": ["out"], "pool": "it"},
        "held": {"shell": "x", "needs": ["it"]},
        "queued": {"shell": "x", "group": "nobody"},
        "gate": {"approval": {"message": "the owner's question"}},
    });
    let webhook = json!({"verify": "token", "secret": "it"});
    json!({"name": "it", "files": ["lib"], "schedule": "0 0 1 1 *", "webhook": webhook, "triggered_by": ["it", "never"], "state": {"it": 1}, "tasks": tasks})
}

async fn fill(site: &Site, project: &'static str) -> Owned {
    let call = |method, path: &str| site.call(method, path).query(&[("project", project)]);
    let upload = async |content: &[u8]| {
        ok(call("PUT", &format!("/v1/blobs/{}", Digest::of(content))).body(content.to_vec())).await;
        Digest::of(content).to_string()
    };
    ok(site.call("PUT", &format!("/v1/projects/{project}")).json(&json!({"weight": 3}))).await;
    ok(call("PUT", "/v1/secrets/it").json(&json!({"value": "the owner's secret"}))).await;
    ok(call("PUT", "/v1/vars/it").json(&json!({"value": "the owner's value"}))).await;
    ok(call("PUT", "/v1/channels/it").json(&json!({"url": *ISSUER}))).await;
    ok(call("PUT", "/v1/alerts/it").json(&json!({"on": ["late"], "to": "it"}))).await;
    ok(call("PUT", "/v1/pools/it").json(&json!({"limit": 1}))).await;
    let token = ok(call("POST", "/v1/tokens").json(&json!({"name": "it", "role": "worker"}))).await;
    ok(call("PUT", "/v1/grants").json(&json!({"role": "admin", "user": "owner"}))).await;
    sign_in(site, "owner", &[], DAY).await;
    let sign_in = site.get("/v1/sign-ins?user=owner").await["items"][0].clone();
    let files = json!([{"path": "lib", "sha256": upload(CODE).await, "size": CODE.len()}]);
    let manifest = upload(files.to_string().as_bytes()).await;
    ok(call("PUT", "/v1/workflows/it").query(&[("files", &manifest)]).json(&workflow())).await;
    ok(call("PUT", "/v1/calendars/it").json(&json!({"dates": ["2030-01-01"]}))).await;
    ok(call("POST", "/v1/assets/it/events").json(&json!({"data": {"of": "the owner"}}))).await;
    ok(call("PATCH", "/v1/workflows/it/state").json(&json!({"values": {"it": "the owner's"}}))).await;

    let hook = format!("/hooks/{project}/it");
    let run = ok(site.anonymous("POST", &hook).bearer_auth("the owner's secret").json(&json!({}))).await;
    let token = token["token"].as_str().unwrap();
    let mut worker = site.attach(token, hello(1, &["default"])).await.unwrap();
    let first = worker.assignment().await;
    site.put_blob(token, Digest::of(ARTIFACT), ARTIFACT).await.unwrap();
    site.append_log(token, 1, &first, 0, b"the owner's log").await;
    let (sha256, size) = (Digest::of(ARTIFACT).0.into(), ARTIFACT.len() as u64);
    let artifact = proto::File { path: "out".into(), sha256, size, executable: false };
    worker.report(&first, Outcome::Succeeded, |report| report.artifacts = vec![artifact]);
    let held = worker.assignment().await;

    let instants = json!({"from": "2020-01-01", "to": "2020-01-02"});
    let backfill = ok(call("POST", "/v1/workflows/it/backfills").json(&instants)).await;
    let id = |body: Value| body["id"].as_str().unwrap().to_owned();
    Owned { project, run: id(run), backfill: id(backfill), manifest, sign_in: id(sign_in), held, worker }
}

/// A request to an operation, for the owner's things.
#[derive(Debug)]
struct Attempt {
    operation: String,
    method: String,
    path: String,
    body: Value,
}

/// At least one for each operation that takes a token.
async fn attempts(site: &Site, owned: &Owned) -> Vec<Attempt> {
    let (_, document) = answer(site.anonymous("GET", "/openapi.json")).await;
    let mut all = Vec::new();
    for (template, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let operation = operation["operationId"].as_str().unwrap();
            let paths = allowed(operation).into_iter().flat_map(|_| paths(template, operation, owned));
            all.extend(paths.map(|path| Attempt {
                operation: operation.into(),
                method: method.to_uppercase(),
                path,
                body: body(operation, owned),
            }));
        }
    }
    all
}

fn paths(template: &str, operation: &str, owned: &Owned) -> Vec<String> {
    let Owned { project, run, backfill, manifest, .. } = owned;
    let name = match operation {
        "approve_task" | "reject_task" | "mark_task" => "gate",
        _ if template.starts_with("/v1/projects/") => project,
        _ if template.starts_with("/v1/workers/") => "w1",
        _ if template.starts_with("/v1/people/") => "owner",
        _ => "it",
    };
    let path = template.replace("{name}", name) + if operation == "search_logs" { "?grep=owner" } else { "" };
    let filled =
        |parameter, values: &[&str]| Vec::from_iter(values.iter().map(|it| path.replace(parameter, it)));
    if template.contains("{sha256}") {
        filled("{sha256}", &[&Digest::of(CODE).to_string(), &Digest::of(ARTIFACT).to_string(), manifest])
    } else if template.starts_with("/v1/runs/") {
        filled("{id}", &[run, &run[run.len() - 8..]])
    } else if template.starts_with("/v1/backfills/") {
        filled("{id}", &[backfill])
    } else if template.starts_with("/v1/sign-ins/") {
        filled("{id}", &[&owned.sign_in])
    } else if operation.starts_with("revoke_grant") {
        vec![format!("{path}?user=owner")]
    } else if operation == "list_outlines" {
        vec![format!("{path}?runs={run}")]
    } else if operation == "apply_workflow" {
        vec![format!("{path}?files={manifest}")]
    } else {
        assert!(!path.contains('{'), "{operation} needs a real value for its parameter");
        vec![path]
    }
}

fn body(operation: &str, owned: &Owned) -> Value {
    match operation {
        "apply_workflow" => workflow(),
        "apply_workflows" => {
            let source = json!({"name": "it", "tasks": {"a": {"noop": {}}}}).to_string();
            json!({"workflows": [{"file": "it.json", "source": source}], "dry_run": true})
        }
        "put_calendar" => json!({"dates": ["2031-01-01"]}),
        "set_state" => json!({"values": {"it": "overwritten"}}),
        "put_channel" => json!({"url": *ISSUER}),
        "put_alert_rule" => json!({"on": ["failure"], "to": "it"}),
        "put_secret" | "put_var" => json!({"value": "overwritten"}),
        "set_pool" | "set_project" => json!({"limit": 0}),
        "create_token" => json!({"name": "minted", "role": "admin", "projects": [owned.project]}),
        "set_grant" | "set_grant_on_all" => json!({"role": "viewer", "user": "owner"}),
        "start_backfill" => json!({"from": "2021-01-01", "to": "2021-01-02"}),
        _ => json!({}),
    }
}

async fn send(site: &Site, attempt: &Attempt, token: &str, project: Option<&str>) -> (u16, Value) {
    let request =
        site.anonymous(&attempt.method, &attempt.path).query(&[("project", project)]).bearer_auth(token);
    let request =
        if matches!(&*attempt.method, "GET" | "HEAD") { request } else { request.json(&attempt.body) };
    let response = request.send().await.unwrap();
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
    (status, without_times(serde_json::from_str(&text).unwrap_or(text.into())))
}

fn without_times(value: Value) -> Value {
    match value {
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => Value::Null,
        Value::Array(items) => items.into_iter().map(without_times).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, it)| (key, without_times(it))).collect(),
        other => other,
    }
}

/// A token and a person of the project `other` for each role.
async fn outsiders(site: &Site) -> Vec<String> {
    ok(site.call("PUT", "/v1/projects/other")).await;
    let mut tokens = Vec::new();
    for role in &ROLES[..TOKENS] {
        let new = json!({"name": role, "role": role, "projects": ["other"]});
        tokens.push(ok(site.call("POST", "/v1/tokens").json(&new)).await["token"].as_str().unwrap().into());
    }
    for role in &ROLES[TOKENS..] {
        ok(site.call("PUT", "/v1/grants?project=other").json(&json!({"role": role, "group": role}))).await;
        tokens.push(sign_in(site, &format!("a {role}"), &[role], DAY).await);
    }
    tokens
}

/// All that the owner can read of its things, which shows too that the attempts name real ones.
async fn owners_view(site: &Site, owned: &Owned) -> Vec<(String, Value)> {
    let changes_by_itself = ["backup", "get_metrics", "get_store_stats", "list_audit", "list_all_grants"];
    let mut view = Vec::new();
    for attempt in attempts(site, owned).await.iter().filter(|it| it.method == "GET") {
        if !changes_by_itself.contains(&&*attempt.operation) {
            let (status, body) = send(site, attempt, ADMIN, Some(owned.project)).await;
            assert_eq!(status, 200, "{attempt:?}: {body}");
            view.push((attempt.path.clone(), body));
        }
    }
    view
}

#[tokio::test]
async fn no_route_tells_or_changes_anything_of_another_project() {
    for owner in ["finance", "default"] {
        let (full, empty) = (Site::with_key().await, Site::with_key().await);
        let (tokens, twins) = (outsiders(&full).await, outsiders(&empty).await);
        let mut owned = fill(&full, owner).await;
        let before = owners_view(&full, &owned).await;

        let mut attempts = attempts(&full, &owned).await;
        // People are of no use after it.
        attempts.retain(|attempt| attempt.operation != "logout");
        assert!(attempts.len() > 60);
        for attempt in &attempts {
            owned.beat().await;
            for ((role, token), twin) in ROLES.iter().zip(&tokens).zip(&twins) {
                for project in [None, Some("other"), Some(owner)] {
                    let answered = send(&full, attempt, token, project).await;
                    let case = format!("{attempt:?} as {role} in {project:?}");
                    assert_eq!(answered, send(&empty, attempt, twin, project).await, "{case}");
                    if project == Some(owner) {
                        assert_eq!(answered.0, 403, "{case}");
                    } else if *role == "admin" && attempt.path.contains(&format!("/{}", owned.run)) {
                        assert_eq!(answered.0, 404, "{case}");
                    }
                }
            }
        }
        assert_eq!(owners_view(&full, &owned).await, before);
    }
}

/// What a call of the contract gives, as text.
async fn call(site: &Site, method: &str, token: &str, owned: &Owned) -> String {
    let mut client = DispatchServiceClient::new(site.channel().await);
    let (session, held) = (vec![1; 16], owned.held.token.clone());
    let words = |status: tonic::Status| format!("{}: {}", status.code(), status.message());
    match method {
        "Attach" => {
            let taken = site.attach(token, resume(1, &["default"], &owned.held)).await;
            format!("{:?}", taken.map(drop).map_err(words))
        }
        "AppendLogs" => {
            let pieces = vec![proto::LogPiece { token: held, offset: 0, data: b"forged".into() }];
            let appended =
                client.append_logs(with_token(proto::AppendLogsRequest { session, pieces }, token));
            format!("{:?}", appended.await.map(drop).map_err(words))
        }
        "FetchBlob" => format!("{:?}", (fetch(site, token, CODE).await, fetch(site, token, ARTIFACT).await)),
        "PutBlob" => format!("{:?}", site.put_blob(token, Digest::of(ARTIFACT), b"").await.map_err(words)),
        "NoteJob" => {
            let note =
                proto::NoteJobRequest { session, token: held, job_id: "forged".into(), has_ended: false };
            format!("{:?}", client.note_job(with_token(note, token)).await.map(drop).map_err(words))
        }
        other => panic!("{other} is not tried"),
    }
}

#[tokio::test]
async fn no_call_of_a_worker_tells_or_changes_anything_of_another_project() {
    let contract = prost_types::FileDescriptorSet::decode(proto::DESCRIPTORS).unwrap();
    let services = contract.file.iter().flat_map(|file| &file.service);
    let methods = Vec::from_iter(services.flat_map(|service| &service.method).map(|method| method.name()));
    assert!(methods.len() >= 5);
    for owner in ["finance", "default"] {
        let (full, empty) = (Site::with_key().await, Site::with_key().await);
        let (tokens, twins) = (outsiders(&full).await, outsiders(&empty).await);
        let mut owned = fill(&full, owner).await;
        let before = owners_view(&full, &owned).await;
        for method in &methods {
            owned.beat().await;
            for ((role, token), twin) in ROLES.iter().zip(&tokens).zip(&twins) {
                let answered = call(&full, method, token, &owned).await;
                assert_eq!(answered, call(&empty, method, twin, &owned).await, "{method} as {role}");
            }
        }
        assert_eq!(owners_view(&full, &owned).await, before);

        // The owner has a task queued that this worker could run. Its own project's comes later, and is sent first.
        let mut worker = full.attach(&tokens[4], hello(2, &["default", "nobody"])).await.unwrap();
        let own = json!({"name": "w", "tasks": {"own": {"shell": "x", "group": "nobody"}}});
        ok(full.call("PUT", "/v1/workflows/w?project=other").json(&own)).await;
        ok(full.call("POST", "/v1/workflows/w/runs?project=other")).await;
        assert_eq!(worker.assignment().await.task, "own");

        worker.report(&owned.held, Outcome::Failed, |_| {});
        while !matches!(worker.next().await.unwrap(), proto::attach_response::Message::Acks(_)) {}
        assert_eq!(full.get(&format!("/v1/runs/{}/tasks/held", owned.run)).await["state"], "running");
    }
}
