//! What a token has under way when it is revoked.

use porpoise_schema::Digest;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::site::{Site, answer};

/// Through another gateway.
async fn revoke(site: &Site, name: &str) {
    let other = Site::on(site.memory.clone()).await;
    assert_eq!(answer(other.call("DELETE", &format!("/v1/tokens/{name}"))).await.0, 204);
}

#[tokio::test]
async fn followed_logs_and_waits_end_and_a_start_still_names_its_run() {
    let site = Site::new().await;
    site.apply(json!({"a": {"noop": {}}})).await;
    let (run, token) = (site.start().await, site.token("t", "operator", &[]).await);
    let call = |method, path: &str| site.anonymous(method, path).bearer_auth(&token);
    let followed = call("GET", &format!("{run}/tasks/a/logs?follow=true")).send().await.unwrap();
    let waiting = tokio::spawn(answer(call("GET", &format!("{run}?wait=10m"))));
    let starting = tokio::spawn(answer(call("POST", "/v1/workflows/w/runs?wait=10m")));
    while site.get("/v1/runs").await["items"].as_array().unwrap().len() < 2 {}

    revoke(&site, "t").await;

    assert!(!followed.text().await.unwrap_err().is_timeout());
    assert_eq!(waiting.await.unwrap().0, 401);
    let (status, started) = starting.await.unwrap();
    assert_eq!((status, &started["id"]), (201, &site.get("/v1/runs").await["items"][0]["id"]));
}

#[tokio::test]
async fn downloads_backups_and_uploads_break_off() {
    let site = Site::new().await;
    let blob = site.upload(&vec![7; 16 << 20]).await;
    let token = site.token("t", "admin", &[]).await;
    let get = async |path: &str| site.anonymous("GET", path).bearer_auth(&token).send().await.unwrap();
    let downloads = [get(&format!("/v1/blobs/{blob}")).await, get("/v1/backup").await];
    let mut upload = tokio::net::TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
    let head = format!("PUT /v1/blobs/{} HTTP/1.1\r\nhost: x\r\ncontent-length: 2", Digest::of(b"ab"));
    let head = format!("{head}\r\nexpect: 100-continue\r\nauthorization: Bearer {token}\r\n\r\n");
    upload.write_all(head.as_bytes()).await.unwrap();
    upload.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();

    revoke(&site, "t").await;

    let mut reply = String::new();
    upload.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("the token has been revoked"), "{reply}");
    for download in downloads {
        assert_eq!(download.status(), 200);
        assert!(!download.bytes().await.map(|bytes| bytes.len()).unwrap_err().is_timeout());
    }
}
