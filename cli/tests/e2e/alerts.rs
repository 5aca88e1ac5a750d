//! Alerts, from a task's failure to mailpit, and to mocks of the other services.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use porpoise_schema::api::Channel;
use porpoise_testbed::{PASSWORD, Server};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Gateway, Mock, Scene, Site, answer, assert_contains, wait_for, wait_until};

fn channel(gateway: &Gateway, name: &str) -> Channel {
    gateway.api().get(&format!("/v1/channels/{name}")).ok().json()
}

fn body(request: &str) -> Value {
    serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn an_alert_outlives_an_outage_and_a_crash_and_shows_the_masked_end_of_the_log() {
    let (mut scene, is_up) = (Scene::new(), Arc::new(AtomicBool::new(false)));
    let mock = Mock::new({
        let is_up = is_up.clone();
        move |_, connection| answer(connection, if is_up.load(Relaxed) { "200 OK" } else { "503 Down" }, "")
    });
    let client = |args: &[&str]| scene.site.client(&scene.server, args);
    scene.secret("key", "hunter2-hunter2");
    client(&["channel", "set", "ops", &format!("{}/private-path", mock.url)]).exits(0);
    assert_contains(&client(&["channel", "test", "ops"]).exits(1).stderr, "503");
    client(&["alert", "set", "all", "--on", "failure,recovered", "--to", "ops"]).exits(0);
    let run = scene.play(
        json!({"a": {"shell": "seq 100; echo key $KEY; exit 3", "env": {"KEY": "${{ secrets.key }}"}}}),
    );
    wait_until("a failed try", || channel(&scene.server, "ops").error.is_some());
    let listed = client(&["channel", "list"]).exits(0).stdout;
    assert!(listed.contains("503") && !listed.contains("private-path"), "{listed}");
    assert_contains(&client(&["channel", "delete", "ops"]).exits(1).stderr, "\"all\" sends to");

    scene.server.kill();
    is_up.store(true, Relaxed);
    scene.server.restart();
    // Setting it again ends the pause between tries.
    scene.site.client(&scene.server, &["channel", "set", "ops", &mock.url]).exits(0);
    wait_until("the alert", || channel(&scene.server, "ops").sent == 1);
    let tries = Vec::from_iter(mock.requests("POST").iter().skip(1).map(|it| body(it)));
    let alert = &tries[0];
    assert!(tries.len() > 1 && tries.iter().all(|it| it == alert), "{tries:?}");
    assert_eq!([&alert["title"], &alert["reason"]], ["w failed", "task a failed: exit code 3"]);
    let log = alert["log"].as_str().unwrap();
    assert!(log.starts_with("82\n") && log.ends_with("100\nkey ***"), "{log}");
    assert!(alert["url"].as_str().unwrap().ends_with(&run.id));
}

#[test]
fn each_service_gets_its_own_body_and_an_error_in_a_success_is_a_failure() {
    let scene = &Scene::new();
    let mock = Mock::new(|path, connection| {
        let (status, body) = match path.split('?').next().unwrap() {
            "/slack" => ("200 OK", "ok"),
            "/dingtalk" | "/wecom" => ("200 OK", r#"{"errcode": 0}"#),
            "/feishu" => ("200 OK", r#"{"code": 0}"#),
            "/teams" | "/pagerduty" => ("202 Accepted", ""),
            _ => ("200 OK", r#"{"errcode": 310000, "code": 19021, "errmsg": "bad sign", "msg": "bad sign"}"#),
        };
        answer(connection, status, body);
    });
    let client = |args: &[&str]| scene.site.client(&scene.server, args);
    let kinds = [
        ("slack", "text"),
        ("teams", "attachments"),
        ("dingtalk", "msgtype"),
        ("feishu", "msg_type"),
        ("wecom", "msgtype"),
        ("pagerduty", "routing_key"),
    ];
    for (kind, _) in kinds {
        let secret =
            if kind == "pagerduty" { &["--secret", "0123456789abcdef0123456789abcdef"][..] } else { &[] };
        client(
            &[&["channel", "set", kind, &format!("{}/{kind}", mock.url), "--kind", kind], secret].concat(),
        )
        .exits(0);
        client(&["alert", "set", kind, "--on", "failure", "--to", kind]).exits(0);
    }
    scene.play(json!({"a": {"shell": "echo '<!channel> <at user_id=\"all\"></at> <@all>'; false"}}));
    for (kind, key) in kinds {
        wait_until(kind, || channel(&scene.server, kind).sent == 1);
        let [request] = &mock.requests(&format!("POST /{kind}"))[..] else { panic!("{kind} got several") };
        let text = body(request).to_string();
        assert!(
            body(request).get(key).is_some() && text.contains("w failed") && text.contains("channel"),
            "{text}"
        );
        assert!(
            kind == "pagerduty" || ["<!channel>", "<at ", "<@all>"].iter().all(|it| !text.contains(it)),
            "{text}"
        );
    }
    for kind in ["dingtalk", "feishu", "wecom"] {
        client(&["channel", "set", "wrong", &format!("{}/wrong", mock.url), "--kind", kind]).exits(0);
        assert_contains(&client(&["channel", "test", "wrong"]).exits(1).stderr, "bad sign");
    }
}

#[test]
fn mail_goes_over_starttls_with_a_password_and_through_temporary_failures() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let identity = [made.cert.pem(), made.signing_key.serialize_pem()];
    let Some((mailpit, port)) = Server::mailpit("alerts by e-mail", [&identity[0], &identity[1]]) else {
        return;
    };
    let (site, inbox) = (Site::new(), Api::new(&mailpit.url, ""));
    let mut command = site.command(&["server"]);
    command.env("SSL_CERT_FILE", site.write("ca.pem", &identity[0]));
    let server = &site.serve(command);
    let set = |password| {
        let url =
            format!("smtp://app@127.0.0.1:{port}?from=jobs@example.com&to=ops@example.com,data@example.com");
        site.client(server, &["channel", "set", "mail", &url, "--secret", password]).exits(0);
    };
    set("not-the-password");
    assert_contains(&site.client(server, &["channel", "test", "mail"]).exits(1).stderr, "535");
    set(PASSWORD);
    site.client(server, &["alert", "set", "all", "--on", "failure", "--to", "mail"]).exits(0);
    let fail = |percent| {
        let chaos = json!({"Recipient": {"ErrorCode": 451, "Probability": percent}});
        inbox.send(inbox.request(Method::PUT, "/api/v1/chaos").json(&chaos)).ok();
    };
    fail(100);
    let (name, script) =
        ("销售 =?x?= Bcc: a@example.com", r"printf 'first\r\n.\r\nBcc: b@example.com\n'; false");
    let run = server.api().submit(&json!({"name": name, "tasks": {"a": {"shell": script}}}).to_string());
    assert_contains(&wait_for("a failed try", || channel(server, "mail").error), "451");
    fail(0);
    wait_until("the mail", || channel(server, "mail").sent == 1);

    assert_eq!(inbox.get("/api/v1/messages").json::<Value>()["total"], 1);
    let mail: Value = inbox.get("/api/v1/message/latest").json();
    // A space of no width keeps a mail reader from decoding what looks like an encoded word.
    assert_eq!(mail["Subject"], format!("{name} failed").replace("=?", "=\u{200b}?"));
    assert_eq!([&mail["To"], &mail["Bcc"]].map(|it| it.as_array().unwrap().len()), [2, 0]);
    for part in ["exit code 1", "\n.\r\nBcc: b@example.com", &run.id] {
        assert_contains(mail["Text"].as_str().unwrap(), part);
    }
}
