//! Every route that changes something leaves an entry, when it is done and when it is refused.

use std::collections::BTreeSet;

use porpoise_schema::{Digest, keys, record};
use porpoise_store::Store;
use prost::Message;
use serde_json::{Value, json};

use crate::people::{DAY, sign_in};
use crate::receiver::Receiver;
use crate::site::{ADMIN, PATIENCE, Site, answer, hello};

const SECRET: &str = "not-for-the-log";

async fn entries(site: &Site, query: &str) -> Vec<Value> {
    site.get(&format!("/v1/audit?limit=1000&{query}")).await["items"].as_array().unwrap().clone()
}

async fn token(site: &Site, name: &str, role: &str, project: &str) -> String {
    answer(site.call("PUT", &format!("/v1/projects/{project}"))).await;
    let new = json!({"name": name, "role": role, "projects": [project]});
    answer(site.call("POST", "/v1/tokens").json(&new)).await.1["token"].as_str().unwrap().to_owned()
}

/// Goes through the routes of the OpenAPI document by their ids.
struct Tour {
    site: Site,
    viewer: String,
    /// The id, the method and the path of those that change something and have not been called.
    left: BTreeSet<(String, String, String)>,
}

impl Tour {
    async fn new() -> Self {
        let site = Site::with_key().await;
        let (viewer, document) = (site.token("viewer", "viewer", &[]).await, site.get("/openapi.json").await);
        let mut left = BTreeSet::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap() {
                let id = operation["operationId"].as_str().unwrap();
                if id == "backup"
                    || id != "check_workflow" && !matches!(&**method, "get" | "head" | "options")
                {
                    left.insert((id.into(), method.to_uppercase(), path.clone()));
                }
            }
        }
        Self { site, viewer, left }
    }

    /// A viewer is refused, and then the admin is not. Each must leave one entry, with the same action. `parts` fill
    /// the path, and one more is the query.
    async fn call(&mut self, id: &str, parts: &[&str], body: impl Into<Vec<u8>>) -> Vec<u8> {
        let route =
            self.left.iter().find(|it| it.0 == id).unwrap_or_else(|| panic!("{id} is not left")).clone();
        let ((_, method, path), mut parts) = (self.left.take(&route).unwrap(), parts.iter());
        let filled = path.split('/').map(|it| if it.starts_with('{') { *parts.next().unwrap() } else { it });
        let path = Vec::from_iter(filled).join("/") + parts.next().copied().unwrap_or_default();
        let (body, site) = (body.into(), &self.site);
        let (before, is_hook) = (entries(site, "").await.len(), path.starts_with("/hooks/"));
        let refused = site.anonymous(&method, &path).bearer_auth(&self.viewer).body(body.clone());
        assert_eq!(answer(refused).await.0, if is_hook { 401 } else { 403 }, "{id}");
        let request = if is_hook {
            site.anonymous(&method, &path).bearer_auth(SECRET)
        } else {
            site.call(&method, &path)
        };
        let response = request.body(body).send().await.unwrap();
        let (status, answer) = (response.status(), response.bytes().await.unwrap());
        assert!(status.is_success(), "{id}: {answer:?}");

        let all = entries(site, "").await;
        let said = Vec::from_iter(
            all[..all.len() - before]
                .iter()
                .map(|it| json!([it["by"], it["outcome"], it["action"], it["from"]])),
        );
        let entry = |by, outcome| json!([by, outcome, all[0]["action"], "127.0.0.1"]);
        let expected = if is_hook {
            vec![entry("webhook", "done")]
        } else {
            vec![entry("admin", "done"), entry("viewer", "refused")]
        };
        assert_eq!(said, expected, "{id}");
        answer.into()
    }

    async fn make(&mut self, id: &str, parts: &[&str], body: Value) -> String {
        let made: Value = serde_json::from_slice(&self.call(id, parts, body.to_string()).await).unwrap();
        made["id"].as_str().or(made["token"].as_str()).unwrap().to_owned()
    }
}

#[tokio::test]
async fn every_changing_route_leaves_an_entry_that_holds_no_value() {
    let tour = &mut Tour::new().await;
    let backup = tour.call("backup", &[], "").await;
    tour.call("restore", &[], backup).await;
    let newer = record::Gateway { newest_format: keys::FORMAT_VERSION + 1, ..Default::default() };
    let store = Store::new(tour.site.memory.clone());
    let register = store.transact(|tx| {
        tx.set(keys::gateway(1), newer.encode_to_vec());
        async { Ok::<_, porpoise_store::Error>(()) }
    });
    register.await.unwrap();
    tour.call("finish_upgrade", &[], "").await;

    tour.call("set_project", &["spare"], "").await;
    tour.call("delete_project", &["spare"], "").await;
    let made = tour.make("create_token", &[], json!({"name": "ci", "role": "viewer"})).await;
    tour.call("revoke_token", &["ci"], "").await;
    for (set, revoke) in [("set_grant", "revoke_grant"), ("set_grant_on_all", "revoke_grant_on_all")] {
        tour.call(set, &[], r#"{"role": "viewer", "user": "ana"}"#).await;
        tour.call(revoke, &["?user=ana"], "").await;
    }
    let person = sign_in(&tour.site, "ana", &[], DAY).await;
    answer(tour.site.anonymous("POST", "/v1/logout").bearer_auth(&person)).await;
    let own = entries(&tour.site, "by=ana").await;
    assert_eq!(Vec::from_iter(own.iter().map(|it| &it["action"])), ["person.sign_out", "person.sign_in"]);
    // A sign-in begins without a commit, and the browser's tests finish one with a provider.
    tour.left.retain(|(id, ..)| !matches!(&**id, "begin_login" | "finish_login" | "logout"));
    for _ in 0..2 {
        sign_in(&tour.site, "ana", &[], DAY).await;
    }
    let listed = tour.site.get("/v1/sign-ins").await;
    tour.call("revoke_sign_in", &[listed["items"][0]["id"].as_str().unwrap()], "").await;
    tour.call("revoke_sign_ins", &["ana"], "").await;
    tour.call("forget_person", &["ana"], "").await;
    tour.call("set_pool", &["db"], r#"{"limit": 1}"#).await;
    tour.call("delete_pool", &["db"], "").await;
    tour.call("put_blob", &[&Digest::of(SECRET.as_bytes()).to_string()], SECRET).await;
    tour.call("put_secret", &["hook"], json!({"value": SECRET}).to_string()).await;
    tour.call("rekey", &[], "").await;

    let tasks =
        json!({"yes": {"approval": {"inputs": {"note": ""}}}, "no": {"approval": {}}, "work": {"noop": {}}});
    let webhook = json!({"verify": "token", "secret": "hook"});
    let file = json!({"name": "w", "params": {"p": ""}, "schedule": "0 0 1 1 *", "webhook": webhook, "state": {"k": 1}, "tasks": tasks});
    tour.call("apply_workflow", &["w"], file.to_string()).await;
    tour.call("set_state", &["w"], json!({"values": {"k": SECRET}}).to_string()).await;
    tour.call("touch_asset", &["a"], json!({"data": {"k": SECRET}}).to_string()).await;
    tour.call("delete_asset", &["a"], "").await;
    tour.call("put_calendar", &["c"], r#"{"dates": ["2030-01-01"]}"#).await;
    tour.call("delete_calendar", &["c"], "").await;
    tour.call("disable_schedule", &["w"], "").await;
    tour.call("enable_schedule", &["w"], "").await;
    tour.call("deliver", &["w"], "{}").await;
    tour.call("deliver_in_project", &["default", "w"], "{}").await;
    let params = json!({"p": SECRET});
    let backfill = tour
        .make("start_backfill", &["w"], json!({"times": ["2020-01-01T00:00:00Z"], "params": params}))
        .await;
    tour.call("cancel_backfill", &[&backfill], "").await;
    let run = &tour.make("start_run", &["w"], json!({"params": params})).await;
    tour.call("approve_task", &[run, "yes"], json!({"inputs": {"note": SECRET}}).to_string()).await;
    tour.call("reject_task", &[run, "no"], json!({"comment": SECRET}).to_string()).await;
    tour.call("pause_run", &[run], "").await;
    tour.call("resume_run", &[run], "").await;
    answer(tour.site.call("POST", &format!("/v1/runs/{run}/cancel?wait=1m"))).await;
    tour.call("retry_run", &[run], "").await;
    while tour.site.get(&format!("/v1/runs/{run}/tasks/work")).await["state"] != "queued" {}
    tour.call("mark_task", &[run, "work"], json!({"outputs": {"o": SECRET}}).to_string()).await;
    tour.call("cancel_run", &[run], "").await;
    let changed = json!({"file": "w.yaml", "source": "{name: w, tasks: {a: {noop: {}}}}"});
    tour.call("apply_workflows", &[], json!({"set": "s", "workflows": [changed]}).to_string()).await;
    tour.call("roll_back_workflow", &["w"], "").await;
    tour.call("put_var", &["v"], json!({"value": SECRET}).to_string()).await;
    tour.call("delete_var", &["v"], "").await;
    let receiver = Receiver::start().await;
    tour.call("put_channel", &["c"], json!({"url": format!("{}/{SECRET}", receiver.url)}).to_string()).await;
    tour.call("test_channel", &["c"], "").await;
    tour.call("put_alert_rule", &["r"], r#"{"on": ["failure"], "to": "c"}"#).await;
    tour.call("delete_alert_rule", &["r"], "").await;
    tour.call("delete_channel", &["c"], "").await;
    let _worker = tour.site.attach(ADMIN, hello(1, &["idle"])).await.unwrap();
    tour.call("drain_worker", &["w1"], "").await;
    tour.call("resume_worker", &["w1"], "").await;
    tour.call("delete_workflow", &["w"], "").await;
    tour.call("delete_secret", &["hook"], "").await;

    assert_eq!(tour.left, BTreeSet::new(), "these routes have no call in this test");
    let log = Value::from(entries(&tour.site, "").await).to_string();
    assert!([SECRET, &made, &person].iter().all(|secret| !log.contains(secret)), "{log}");
}

#[tokio::test]
async fn a_refusal_tells_neither_project_of_the_other() {
    let site = Site::new().await;
    site.apply(json!({"a": {"approval": {"approvers": ["ana"]}}})).await;
    let run = site.start().await;
    let (owner, other) =
        (token(&site, "owner", "admin", "default").await, token(&site, "other", "admin", "sales").await);
    for (token, method, path, status) in [
        (&other, "POST", format!("{run}/cancel"), 404),
        (&other, "DELETE", "/v1/workflows/w?project=default".into(), 403),
        (&other, "GET", "/v1/audit?project=default".into(), 403),
        (&owner, "POST", format!("{run}/tasks/a/approve"), 403),
    ] {
        assert_eq!(answer(site.anonymous(method, &path).bearer_auth(token)).await.0, status, "{path}");
    }
    for (reader, expected) in [
        (&*owner, &["owner task.approve default"][..]),
        (&other, &[]),
        (ADMIN, &["owner task.approve default", "other workflow.delete default", "other run.cancel default"]),
    ] {
        let (_, page) = answer(site.anonymous("GET", "/v1/audit?outcome=refused").bearer_auth(reader)).await;
        let words = |it: &Value| ["by", "action", "project"].map(|key| it[key].as_str().unwrap()).join(" ");
        assert_eq!(Vec::from_iter(page["items"].as_array().unwrap().iter().map(words)), expected);
    }
    let (_, own) = answer(site.anonymous("GET", "/v1/audit").bearer_auth(&other)).await;
    assert_eq!(
        Vec::from_iter(own["items"].as_array().unwrap().iter().map(|it| &it["target"])),
        ["other", "sales"]
    );
}

#[tokio::test]
async fn strangers_write_nothing_and_a_known_caller_only_so_much() {
    let site = Site::new().await;
    let viewer = site.token("viewer", "viewer", &[]).await;
    for _ in 0..100 {
        for (token, status) in [("guessed", 401), (&viewer, 403)] {
            let request = site.anonymous("DELETE", "/v1/secrets/a").header("x-forwarded-for", "192.0.2.1");
            assert_eq!(answer(request.bearer_auth(token)).await.0, status);
        }
    }
    let counted = async {
        while !entries(&site, "action=audit.limit")
            .await
            .iter()
            .any(|it| it["detail"].as_str().unwrap().starts_with("40 more"))
        {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, counted).await.unwrap();
    let refused = entries(&site, "outcome=refused&since=1h").await;
    assert_eq!(refused.len(), 61);
    assert!(refused.iter().all(|it| it["by"] == "viewer" && it["from"] == "127.0.0.1"));
}

#[tokio::test]
async fn a_secret_given_for_a_name_is_masked() {
    let site = Site::new().await;
    let (viewer, person) = (site.token("viewer", "viewer", &[]).await, sign_in(&site, "ana", &[], DAY).await);
    for secret in [&viewer, &person] {
        let request = site.anonymous("DELETE", &format!("/v1/tokens/{secret}"));
        assert_eq!(answer(request.bearer_auth(&viewer)).await.0, 403);
    }
    let refused = entries(&site, "outcome=refused").await;
    assert_eq!(
        Vec::from_iter(refused.iter().map(|it| &it["target"])),
        ["porpoise_person_***", "porpoise_***"]
    );
}

#[tokio::test]
async fn a_hidden_token_counts_as_a_refusal_and_a_dry_run_does_not() {
    let site = Site::new().await;
    site.apply(json!({"a": {"approval": {"approvers": ["ana"]}}})).await;
    let mark = site.call("POST", &format!("{}/tasks/a/mark", site.start().await));
    assert_eq!(answer(mark.json(&json!({"dry_run": true}))).await.0, 403);
    token(&site, "theirs", "viewer", "finance").await;
    let other = token(&site, "other", "admin", "sales").await;
    for path in ["/v1/tokens/theirs", "/v1/tokens/nobodys"] {
        assert_eq!(answer(site.anonymous("DELETE", path).bearer_auth(&other)).await.0, 404);
    }
    let refused = entries(&site, "outcome=refused").await;
    assert_eq!(Vec::from_iter(refused.iter().map(|it| &it["target"])), ["theirs"]);
    let (_, own) = answer(site.anonymous("GET", "/v1/audit?outcome=refused").bearer_auth(&other)).await;
    assert_eq!(own["items"], json!([]));
}
