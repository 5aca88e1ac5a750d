//! Grants, sign-ins and tokens that expire. The browser's tests have the provider, so here the engine signs people in.

use std::time::Duration;

use porpoise_engine::{Engine, Identity, NewSignIn, Now};
use porpoise_schema::Digest;
use porpoise_store::Store;
use serde_json::{Value, json};
use tonic::Code;

use crate::site::{ISSUER, Site, answer, hello};

pub const DAY: Duration = Duration::from_secs(86_400);

pub async fn sign_in(site: &Site, name: &str, groups: &[&str], lasts: Duration) -> String {
    let secret = format!("porpoise_person_{}", rand::random::<u128>());
    let groups = groups.iter().map(ToString::to_string).collect();
    let who = Identity {
        issuer: ISSUER.clone(),
        subject: name.into(),
        claim: String::new(),
        name: name.into(),
        groups,
    };
    let new =
        NewSignIn { who, secret: Digest::of(secret.as_bytes()), lasts, address: None, is_command: false };
    let (engine, wall) =
        (Engine::open(Store::new(site.memory.clone()), "").await, jiff::Timestamp::now().as_microsecond());
    engine.unwrap().sign_ins.create(&new, |_| false, Now { wall, steady: wall }).await.unwrap();
    secret
}

async fn send(site: &Site, secret: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
    answer(site.anonymous(method, path).bearer_auth(secret).json(&body)).await
}

async fn admin(site: &Site, method: &str, path: &str, body: Value) -> Value {
    let (status, body) = answer(site.call(method, path).json(&body)).await;
    assert!(status < 300, "{method} {path}: {body}");
    body
}

#[tokio::test]
async fn grants_add_up_hold_at_once_everywhere_and_go_with_their_project() {
    let site = Site::new().await;
    let (other, person) =
        (Site::on(site.memory.clone()).await, sign_in(&site, "clerk", &["/ops"], DAY).await);
    let me = async || send(&other, &person, "GET", "/v1/me", json!({})).await.1;
    assert_eq!((&me().await["name"], &me().await["role"]), (&json!("clerk"), &Value::Null));
    let (status, problem) = send(&other, &person, "GET", "/v1/workflows", json!({})).await;
    assert!(status == 403 && problem["detail"].as_str().unwrap().contains("porpoise grant"), "{problem}");

    admin(&site, "PUT", "/v1/projects/finance", json!({})).await;
    admin(&site, "PUT", "/v1/grants?project=finance", json!({"role": "runner", "user": "clerk"})).await;
    admin(&site, "PUT", "/v1/grants?project=finance", json!({"role": "operator", "group": "/ops"})).await;
    admin(&site, "PUT", "/v1/grants/all", json!({"role": "viewer", "group": "/ops"})).await;
    admin(&site, "PUT", "/v1/grants", json!({"role": "admin", "group": "clerk"})).await;
    assert_eq!(me().await["projects"], json!({"*": "viewer", "finance": "operator"}));

    let (mut listed, mut cursor) = (Vec::new(), json!(""));
    while let Some(after) = cursor.as_str() {
        let (_, page) = answer(site.call("GET", "/v1/grants/all?limit=1").query(&[("cursor", after)])).await;
        listed.push(page["items"][0]["role"].clone());
        cursor = page["next"].clone();
    }
    assert_eq!(listed, ["viewer", "admin", "runner", "operator"]);

    admin(&site, "DELETE", "/v1/grants?project=finance&group=/ops", json!({})).await;
    assert_eq!(me().await["projects"]["finance"], "runner");
    admin(&site, "DELETE", "/v1/projects/finance", json!({})).await;
    admin(&site, "PUT", "/v1/projects/finance", json!({})).await;
    assert_eq!(me().await["projects"], json!({"*": "viewer"}));
    assert_eq!(site.get("/v1/grants?project=finance").await["items"], json!([]));
}

#[tokio::test]
async fn a_projects_admin_grants_only_there_and_a_token_gets_nothing_by_its_name() {
    let site = Site::new().await;
    admin(&site, "PUT", "/v1/projects/finance", json!({})).await;
    admin(&site, "PUT", "/v1/grants?project=finance", json!({"role": "admin", "user": "cfo"})).await;
    let token = site.token("ci", "viewer", &[]).await;
    admin(&site, "PUT", "/v1/grants", json!({"role": "admin", "user": "ci"})).await;
    let (cfo, grant) = (sign_in(&site, "cfo", &[], DAY).await, json!({"role": "admin", "user": "clerk"}));
    for (method, path, body, expected) in [
        ("PUT", "/v1/grants?project=finance", grant.clone(), 200),
        ("PUT", "/v1/grants", grant.clone(), 403),
        ("PUT", "/v1/grants/all?project=finance", grant.clone(), 403),
        ("PUT", "/v1/grants?project=*", grant, 400),
        ("PUT", "/v1/grants?project=finance", json!({"role": "worker", "user": "clerk"}), 400),
        ("PUT", "/v1/grants?project=finance", json!({"role": "viewer"}), 400),
        ("GET", "/v1/grants?project=finance&cursor=default/a/", json!({}), 400),
        ("DELETE", "/v1/grants?project=finance&user=ci", json!({}), 404),
        ("GET", "/v1/sign-ins", json!({}), 403),
        ("POST", "/v1/tokens?project=finance", json!({"name": "cfo", "role": "viewer"}), 409),
        ("POST", "/v1/tokens?project=finance", json!({"name": "admin", "role": "viewer"}), 403),
        ("POST", "/v1/tokens?project=finance", json!({"name": "schedule", "role": "viewer"}), 403),
        ("POST", "/v1/tokens?project=finance", json!({"name": "for ever", "role": "viewer"}), 201),
    ] {
        assert_eq!(send(&site, &cfo, method, path, body).await.0, expected, "{method} {path}");
    }
    assert_eq!(send(&site, &token, "GET", "/v1/me", json!({})).await.1["role"], "viewer");
}

#[tokio::test]
async fn what_a_person_has_under_way_ends_with_their_sign_in_or_their_role() {
    let site = Site::new().await;
    let other = Site::on(site.memory.clone()).await;
    site.apply(json!({"a": {"noop": {}}})).await;
    let log = format!("{}/tasks/a/logs?follow=true", site.start().await);
    for (name, method, path, by_admin, then) in [
        ("a", "POST", "/v1/logout", false, 401),
        ("b", "DELETE", "/v1/people/b/sign-ins", true, 401),
        ("c", "DELETE", "/v1/people/c", true, 401),
        ("d", "DELETE", "/v1/grants?user=d", true, 403),
    ] {
        admin(&site, "PUT", "/v1/grants", json!({"role": "viewer", "user": name})).await;
        let secret = sign_in(&site, name, &[], DAY).await;
        let followed = site.anonymous("GET", &log).bearer_auth(&secret).send().await.unwrap();
        assert_eq!(followed.status(), 200);
        let by = if by_admin { crate::site::ADMIN } else { &secret };
        assert_eq!(send(&other, by, method, path, json!({})).await.0, 204);
        assert!(!followed.text().await.unwrap_err().is_timeout(), "{path}");
        assert_eq!(send(&site, &secret, "GET", "/v1/runs", json!({})).await.0, then, "{path}");
    }
}

#[tokio::test]
async fn what_has_expired_is_told_so_and_what_it_has_under_way_ends() {
    let site = Site::new().await;
    site.apply(json!({"a": {"group": "none", "noop": {}}})).await;
    admin(&site, "PUT", "/v1/grants", json!({"role": "viewer", "user": "clerk"})).await;
    let wait = format!("{}?wait=10m", site.start().await);
    let made =
        admin(&site, "POST", "/v1/tokens", json!({"name": "brief", "role": "admin", "expires_in": 2})).await;
    let (token, person) =
        (made["token"].as_str().unwrap(), sign_in(&site, "clerk", &[], Duration::from_secs(2)).await);
    // On a slow machine it has expired already, and the words are the same.
    let stream = async { site.attach(token, hello(1, &["default"])).await?.news().await };
    let (stream, of_token, of_person) = tokio::join!(
        stream,
        send(&site, token, "GET", &wait, json!({})),
        send(&site, &person, "GET", &wait, json!({}))
    );
    let stream = stream.unwrap_err();
    assert!(stream.code() == Code::Unauthenticated && stream.message().contains("expired"), "{stream}");
    let later = async |secret| send(&site, secret, "GET", "/v1/me", json!({})).await;
    for (status, problem) in [of_token, of_person, later(token).await, later(&person).await] {
        assert!(status == 401 && problem["detail"].as_str().unwrap().contains("expired"), "{problem}");
    }
    assert_eq!(site.get("/v1/tokens").await["items"][0]["expires_at"], made["expires_at"]);
}

#[tokio::test]
async fn a_token_makes_none_that_outlives_it_and_shows_its_last_use() {
    let site = Site::new().await;
    let made =
        admin(&site, "POST", "/v1/tokens", json!({"name": "a", "role": "admin", "expires_in": "30d"})).await;
    let last_use = async || site.get("/v1/tokens").await["items"][0]["last_used_at"].clone();
    assert!(last_use().await.is_null());
    let make = async |expires_in| {
        let new = json!({"name": "b", "role": "viewer", "expires_in": expires_in});
        send(&site, made["token"].as_str().unwrap(), "POST", "/v1/tokens", new).await.0
    };
    assert_eq!([make(Value::Null).await, make(json!("31d")).await], [403, 403]);
    assert!(last_use().await.is_string());
    for bad in [json!(0), json!(-1), json!(1e30), json!("soon"), json!("0s"), json!(true)] {
        assert_eq!(make(bad).await, 400);
    }
    assert_eq!(make(json!("29d")).await, 201);
    let listed = &site.get("/v1/tokens").await["items"];
    assert_eq!([&listed[0]["created_by"], &listed[1]["created_by"]], ["admin", "a"]);
}

#[tokio::test]
async fn no_token_takes_a_name_that_is_or_will_be_a_persons() {
    let site = Site::new().await;
    for (user, role) in [("lead", "admin"), ("clerk", "viewer"), ("cfo@example.com", "viewer")] {
        admin(&site, "PUT", "/v1/grants", json!({"role": role, "user": user})).await;
    }
    let lead = sign_in(&site, "lead", &[], DAY).await;
    sign_in(&site, "guest@example.com", &[], DAY).await;
    site.token("Robot@example.com", "viewer", &[]).await;
    site.token("ci", "viewer", &[]).await;
    let make = async |by: &str, name: &str| {
        let (status, body) =
            send(&site, by, "POST", "/v1/tokens", json!({"name": name, "role": "viewer"})).await;
        (status, body["detail"].as_str().unwrap_or_default().replace(name, "NAME"))
    };
    let refusal = make(&lead, "unseen@example.com").await;
    assert_eq!((refusal.0, &refusal), (403, &make(&lead, "guest@example.com").await));
    let taken = (409, "the name \"NAME\" is already taken".to_owned());
    for name in ["ci", "lead", "clerk"] {
        assert_eq!(make(&lead, name).await, taken, "{name}");
    }
    for name in ["Guest@example.com", "CFO@example.com", "robot@example.com"] {
        assert_eq!(make(crate::site::ADMIN, name).await, taken, "{name}");
    }
}

#[tokio::test]
async fn a_sign_in_holds_only_while_its_provider_is_the_gateways() {
    let site = Site::new().await;
    let person = sign_in(&site, "clerk", &[], DAY).await;
    assert_eq!(send(&site, &person, "GET", "/v1/me", json!({})).await.0, 200);
    for issuer in [None, Some(format!("{}/other", *ISSUER))] {
        let changed = Site::with_issuer(site.memory.clone(), issuer.as_deref()).await;
        let (status, problem) = send(&changed, &person, "GET", "/v1/me", json!({})).await;
        assert!(
            status == 401 && problem["detail"].as_str().unwrap().contains("porpoise logout"),
            "{problem}"
        );
    }
}

#[tokio::test]
async fn strangers_who_go_on_beginning_sign_ins_are_told_to_wait() {
    let site = Site::new().await;
    let begin = async || answer(site.anonymous("POST", "/v1/login").json(&json!({}))).await.0;
    for _ in 0..100 {
        let statuses = futures::future::join_all((0..50).map(|_| begin())).await;
        assert!(statuses.iter().all(|status| matches!(status, 502 | 429)), "{statuses:?}");
        if statuses.contains(&429) {
            return;
        }
    }
    panic!("none was refused");
}
