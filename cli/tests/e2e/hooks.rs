//! Webhooks. The senders' own signatures are checked beside the code that verifies them.

use std::io::Write;
use std::net::TcpStream;

use porpoise_schema::api::{Delivery, Run};
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Scene, Site, assert_contains, wait_until};

const SECRET: &str = "shared-with-the-sender";
const PUSH: &str =
    r#"{"ref": "refs/heads/main", "after": "c0ffee", "repository": {"full_name": "a/b; $(exit 1)"}}"#;

fn sign(text: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), text.as_bytes()))
}

fn post(url: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let api = Api::new(url, "");
    let request = api.request(Method::POST, &format!("/hooks/{path}")).body(body.to_owned());
    api.send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

fn github(url: &str, event: &str, id: &str, body: &str) -> Reply {
    let media =
        if body.starts_with("payload=") { "application/x-www-form-urlencoded" } else { "application/json" };
    let signature = format!("sha256={}", sign(body));
    post(
        url,
        "github",
        &[
            ("X-GitHub-Event", event),
            ("X-GitHub-Delivery", id),
            ("X-Hub-Signature-256", &signature),
            ("Content-Type", media),
        ],
        body,
    )
}

fn with_the_example(site: Site, flags: &[&str]) -> Scene {
    let scene = Scene { server: site.server(flags), site };
    scene.secret("github_hook", SECRET);
    scene.server.api().apply(include_str!("../../../examples/github.yaml"));
    scene
}

/// Its one param shows the event's type and body.
fn with_hook(verify: &str) -> Scene {
    let (scene, params) =
        (Scene::new(), json!({"seen": "${{ [event.type, event.body, 'authorization' in event.headers] }}"}));
    scene.secret("s", SECRET);
    let file = json!({"name": "w", "params": {"seen": []}, "webhook": {"verify": verify, "secret": "s", "params": params}, "tasks": {"a": {"noop": {}}}});
    scene.server.api().apply(&file.to_string());
    scene
}

#[test]
fn a_push_starts_one_run_and_everything_else_says_why_it_did_not() {
    let Scene { server, site } = &mut with_the_example(Site::new(), &["--lease", "5s"]);
    let (api, url) = (server.api(), server.url.clone());
    let forged =
        post(&url, "github", &[("X-Hub-Signature-256", &format!("sha256={}", sign("{}")))], "{ not parsed");
    let first = github(&url, "push", "1", PUSH);
    server.restart();
    let replies = [
        github(&url, "push", "1", "{}"),
        github(&url, "ping", "2", r#"{"zen": "z"}"#),
        github(&url, "push", "3", &PUSH.replace("main", "other")),
        github(&url, "push", "4", "{}"),
        github(&url, "push", "5", &PUSH.replace("\"c0ffee\"", "7")),
        github(&url, "push", "6", "{ broken"),
    ];
    assert_eq!(
        (forged.status, first.status, replies.each_ref().map(|it| it.status)),
        (401, 202, [202, 200, 200, 200, 422, 422])
    );
    let run = api.wait(&first.json::<Run>().id);
    assert_eq!(
        (&replies[0].json::<Run>().id, &*run.trigger, api.list::<Run>("/v1/runs").len()),
        (&run.id, "webhook", 1)
    );
    assert_eq!(api.logs(&run.id, "build"), "building a/b; $(exit 1) at c0ffee\n");

    let listed: Vec<Delivery> = site.client(server, &["deliveries", "github", "--json"]).exits(0).json();
    let outcomes = Vec::from_iter(listed.iter().rev().map(|it| &*it.outcome));
    assert_eq!(
        outcomes,
        ["refused", "started", "repeated", "handshake", "filtered", "filtered", "failed", "failed"]
    );
    let shown = site.client(server, &["deliveries", "github"]).exits(0).stdout;
    for reason in
        ["signature does not match", "`if` is false", "lacks something", "must be of type string", "not JSON"]
    {
        assert_contains(&shown, reason);
    }
    let form = format!(
        "payload={}",
        percent_encoding::utf8_percent_encode(PUSH, percent_encoding::NON_ALPHANUMERIC)
    );
    assert_eq!(github(&url, "push", "7", &form).json::<Run>().params["commit"], "c0ffee");
}

#[test]
fn one_delivery_sent_many_times_at_once_makes_one_run() {
    let Scene { server, site } = &with_the_example(Site::new(), &[]);
    let second = Site::on_cluster("a delivery to two gateways").map(|_| site.gateway(&[]));
    let urls = [&server.url, &second.as_ref().unwrap_or(server).url];
    for id in ["a", "b", "c"] {
        let runs = std::thread::scope(|scope| {
            let sent =
                Vec::from_iter((0..8).map(|at| {
                    scope.spawn(move || github(urls[at % 2], "push", id, PUSH).ok().json::<Run>().id)
                }));
            std::collections::BTreeSet::from_iter(sent.into_iter().map(|sent| sent.join().unwrap()))
        });
        assert_eq!(runs.len(), 1);
    }
    assert_eq!(server.api().list::<Run>("/v1/runs").len(), 3);
}

#[test]
fn the_hooks_port_serves_nothing_else_and_takes_25_mb() {
    let Scene { server, site } = &mut with_the_example(Site::new(), &["--hooks-listen", "127.0.0.1:0"]);
    let url = server.wait_for_line("Taking webhooks on ");
    for path in ["/v1/runs", "/healthz", "/openapi.json", "/porpoise.v1.DispatchService/Attach"] {
        assert_eq!(Api::new(&url, &site.token).get(path).status, 404, "{path}");
    }
    let padded = PUSH.replacen('{', &format!("{{\"pad\": \"{}\", ", "x".repeat(25_000_000)), 1);
    assert_eq!(github(&url, "push", "large", &padded).status, 202);
    assert_contains(
        &site.cli(&["gateway", "--listen", "127.0.0.1:0", "--hooks-listen", "0.0.0.0:0"]).exits(2).stderr,
        "not a loopback",
    );
}

#[test]
fn cloud_events_in_both_modes_are_one_event() {
    let Scene { server, .. } = &with_hook("token");
    let (bearer, in_query) = (format!("Bearer {SECRET}"), format!("w?access_token={SECRET}"));
    let binary =
        [("Authorization", &*bearer), ("ce-id", "1"), ("ce-source", "%C3%A9"), ("ce-type", "file.added")];
    let first: Run = post(&server.url, "w", &binary, r#"{"n": 1}"#).ok().json();
    assert_eq!(first.params["seen"], json!(["file.added", {"n": 1}, false]));
    let structured = |source: &str| {
        let event = json!({"specversion": "1.0", "id": "1", "source": source, "type": "file.added", "data_base64": "eyJuIjogMX0="});
        post(
            &server.url,
            &in_query,
            &[("Content-Type", "application/cloudevents+json; charset=utf-8")],
            &event.to_string(),
        )
        .ok()
        .json::<Run>()
    };
    let other = structured("elsewhere");
    assert!(structured("é").id == first.id && other.id != first.id && other.params == first.params);
    assert_eq!(
        [post(&server.url, "w", &[], "").status, post(&server.url, "absent", &binary, "").status],
        [401, 404]
    );

    let api = Api::new(&server.url, "");
    let allowed = api
        .send(api.request(Method::OPTIONS, "/hooks/w").header("WebHook-Request-Origin", "events.example"))
        .ok();
    assert_eq!(allowed.headers["webhook-allowed-origin"], "events.example");

    // Without an id each is a run of its own, and the list is kept short.
    let keyless =
        Vec::from_iter((0..420).map(|_| post(&server.url, &in_query, &[], "").ok().json::<Run>().id));
    assert_ne!(keyless[0], keyless[1]);
    wait_until("a trim", || {
        (200..300).contains(&server.api().list::<Delivery>("/v1/workflows/w/deliveries").len())
    });
}

#[test]
fn slack_gets_its_challenge_back_and_its_retries_make_no_run() {
    let Scene { server, .. } = &with_hook("slack");
    let now = jiff::Timestamp::now().as_second();
    let slack = |time: i64, body: &str| {
        let signature = format!("v0={}", sign(&format!("v0:{time}:{body}")));
        let headers = [
            ("X-Slack-Signature", &*signature),
            ("X-Slack-Request-Timestamp", &time.to_string()),
            ("Content-Type", "application/x-www-form-urlencoded"),
        ];
        post(&server.url, "w", &headers, body)
    };
    assert_eq!(
        slack(now, r#"{"type": "url_verification", "challenge": "c1"}"#).json::<Value>(),
        json!({"challenge": "c1"})
    );
    let event = r#"{"type": "event_callback", "event_id": "e1", "event": {"type": "message"}}"#;
    assert_eq!(slack(now - 3600, event).status, 401);
    assert_eq!(slack(now, event).json::<Run>().id, slack(now + 60, event).json::<Run>().id);

    let command = "command=%2Fgo&text=a+b&trigger_id=t1";
    let unsigned =
        |body| post(&server.url, "w", &[("Content-Type", "application/x-www-form-urlencoded")], body);
    let interaction = "payload=%7B%22type%22%3A%22shortcut%22%7D";
    for reply in [interaction, command, command, "ssl_check=1"].map(|form| slack(now, form)) {
        assert_eq!((reply.status, &*reply.text), (200, ""));
    }
    assert_eq!([unsigned("ssl_check=1&token=x").status, unsigned(command).status], [200, 401]);
    let runs = server.api().list::<Run>("/v1/runs");
    assert_eq!(runs.len(), 3);
    assert_eq!(
        runs[0].params["seen"],
        json!(["/go", {"command": "/go", "text": "a b", "trigger_id": "t1"}, false])
    );
}

#[test]
fn forgeries_that_stall_keep_out_no_signed_delivery() {
    let Scene { server, .. } = &with_the_example(Site::new(), &[]);
    let head = format!("POST /hooks/github HTTP/1.1\r\nhost: a\r\nx-hub-signature-256: sha256={}", sign(""));
    let forgery =
        [format!("{head}\r\ncontent-length: {}\r\n\r\n", 20 << 20).into_bytes(), vec![0; 16 << 20]].concat();
    // More than the gateway has room for, so it hangs up on some.
    let _stalled = Vec::from_iter((0..24).map(|_| {
        let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        (connection.write_all(&forgery), connection)
    }));
    let padded = PUSH.replacen('{', &format!("{{\"pad\": \"{}\", ", "x".repeat(2 << 20)), 1);
    for (id, body) in [("small", PUSH), ("large", &padded)] {
        assert_eq!(github(&server.url, "push", id, body).status, 202, "{id}");
    }
    let crowded = github(&server.url, "push", "crowded", &format!("[{}0]", "0,".repeat(3_000_000)));
    assert_eq!(crowded.status, 422);
    assert_contains(&crowded.text, "so many values");
}

#[test]
fn what_is_wrong_with_a_secret_is_told_to_viewers_and_not_to_strangers() {
    let scene = with_hook("standard");
    let Scene { server, site } = &scene;
    let told = |cause: &str| {
        wait_until("the refusal to be listed", || {
            let reply = post(&server.url, "w", &[("webhook-signature", "v1,AAAA")], "");
            assert!(reply.status == 500 && !reply.text.contains("secret"), "{}", reply.text);
            let listed = server.api().list::<Delivery>("/v1/workflows/w/deliveries");
            listed.iter().any(|it| it.reason.as_ref().is_some_and(|reason| reason.contains(cause)))
        });
    };
    told("not base64");
    site.client(server, &["secret", "delete", "s"]).exits(0);
    told("there is no secret \"s\"");
}
