//! `http` tasks, against a local server.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use porpoise_schema::TaskState;
use serde_json::{Value, json};

use crate::harness::{Mock, Scene, Site, answer, assert_contains, wait_until};

#[test]
fn the_server_gets_exactly_what_was_meant_encoded_once() {
    let (scene, mock) =
        (Scene::new(), Mock::new(|_, it| answer(it, "201 Created", r#"{"id": 9007199254740993}"#)));
    let odd = "${{ 'a@b/../c?d e%20' }}";
    let request = json!({
        "url": format!("{}/in/{odd}?x={odd}", mock.url), "query": {"tag": ["é 汉", "1+1&"]}, "headers": {"X-Note": odd},
        "json": {"deep": {"n": "${{ [1, 2.5, none] }}", "text": "say \"${{ '汉\\n' }}\""}},
    });
    let broken =
        json!({"url": format!("{}/broken", mock.url), "headers": {"X-Note": "${{ 'a\\r\\nX-Other: b' }}"}});
    let run = scene.play(json!({"post": {"http": request}, "broken": {"http": broken}}));
    assert_eq!(
        run.outputs("post"),
        json!({"status": 201, "headers": {"content-length": "24", "connection": "close"}, "json": {"id": 9007199254740993_u64}, "body": r#"{"id": 9007199254740993}"#})
    );
    run.assert_failed("broken", "X-Note holds a line break");
    let [sent] = &mock.requests("")[..] else { panic!("not one request") };
    let encoded = "a%40b%2F..%2Fc%3Fd%20e%2520";
    assert_contains(
        sent,
        &format!("POST /in/{encoded}?x={encoded}&tag=%C3%A9%20%E6%B1%89&tag=1%2B1%26 HTTP/1.1\r\n"),
    );
    assert_contains(sent, "x-note: a@b/../c?d e%20\r\n");
    assert_contains(sent, "content-type: application/json\r\n");
    assert!(sent.ends_with(r#"{"deep":{"n":[1,2.5,null],"text":"say \"汉\n\""}}"#), "{sent}");
}

#[test]
fn a_form_arrives_field_by_field_and_a_body_is_never_cut_to_fit() {
    let (scene, mock) = (Scene::new(), Mock::new(|_, it| answer(it, "200 OK", "")));
    let at = |path: &str| format!("{}/{path}", mock.url);
    let form = json!({"id": 7, "a&b": "${{ 'R&D + 5%\\né=' }}", "tag": "${{ ['x', 'y z'] }}", "none": null});
    let run = scene.play(json!({
        "form": {"http": {"url": at("form"), "form": form}},
        "short": {"http": {"url": at("short"), "body": "café", "headers": {"Content-Length": 4}}},
        "part": {"http": {"url": at("part"), "headers": {"Range": "bytes=0-9"}}},
    }));
    let sent = &mock.requests("POST /form")[0];
    assert_contains(sent, "content-type: application/x-www-form-urlencoded\r\n");
    assert!(sent.ends_with("\nid=7&a%26b=R%26D%20%2B%205%25%0A%C3%A9%3D&tag=x&tag=y%20z&none="), "{sent}");
    run.assert_failed("short", "not the body's 5 bytes");
    assert_contains(&mock.requests("GET /part")[0], "accept-encoding: identity\r\n");
}

#[test]
fn a_later_task_reads_the_headers_but_for_cookies_and_credentials() {
    let head =
        "202 Accepted\r\nLocation: /jobs/42\r\nLink: <a>\r\nLink: <b>\r\nSet-Cookie: s=1\r\nX-Auth-Token: t";
    let (scene, mock) = (Scene::new(), Mock::new(|_, it| answer(it, head, "")));
    let run = scene.play(json!({
        "submit": {"http": {"url": mock.url}},
        "saved": {"http": {"url": mock.url, "into": "file"}},
        "use": {"needs": ["submit"], "env": {"JOB": "${{ tasks.submit.outputs.headers.location }}"}, "shell": "echo $JOB"},
    }));
    let headers =
        json!({"location": "/jobs/42", "link": "<a>, <b>", "content-length": "0", "connection": "close"});
    assert_eq!(run.outputs("submit")["headers"], headers);
    assert_eq!(run.outputs("saved")["headers"], headers);
    assert_eq!(run.log("use"), "/jobs/42\n");
}

#[test]
fn an_answer_is_decoded_as_its_headers_say_or_fails_the_task() {
    fn packed(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }
    let mock = Mock::new(|path, it| {
        let gzip = |bytes: &[u8]| packed(GzEncoder::new(bytes, Compression::fast()));
        let (head, body) = match path {
            "/latin" => ("content-type: text/plain; charset=ISO-8859-1", b"\"caf\xe9\"".to_vec()),
            "/marked" => ("content-type: application/json", "\u{feff}\"café\"".into()),
            "/gzip" => {
                ("content-encoding: gzip\r\ncontent-type: text/json;charset=gbk", gzip(b"\"caf\xa8\xa6\""))
            }
            "/deflate" => (
                "content-encoding: deflate",
                packed(ZlibEncoder::new("\"café\"".as_bytes(), Compression::fast())),
            ),
            "/large" => ("content-encoding: gzip", gzip(&vec![0; 2 << 20])),
            "/false" => ("content-encoding: gzip", b"this is not compressed".to_vec()),
            _ => ("content-encoding: br", b"\x0b\x00\x80a\x03".to_vec()),
        };
        answer(it, &format!("200 OK\r\n{head}"), body);
    });
    let at = |path: &str| format!("{}/{path}", mock.url);
    let paths = ["latin", "marked", "gzip", "deflate", "large", "false", "brotli"];
    let mut tasks = Value::from_iter(paths.map(|path| (path, json!({"http": {"url": at(path)}}))));
    tasks["saved"] = json!({"http": {"url": at("large"), "into": "file"}});
    let scene = Scene::new();
    let run = scene.play(tasks);
    for task in &paths[..4] {
        assert_eq!(run.outputs(task)["json"], "café", "{task}");
    }
    assert_eq!(run.outputs("saved")["size"], 2 << 20);
    run.assert_failed("large", "1 MiB");
    run.assert_failed("false", "not encoded as it says");
    run.assert_failed("brotli", "Content-Encoding is \"br\"");
}

#[test]
fn every_kind_of_answer_has_a_stated_result_and_none_is_asked_for_twice() {
    let mock = Mock::new(|path, it| match path {
        "/empty" => answer(it, "204 No Content", ""),
        "/slow" => {
            std::thread::sleep(std::time::Duration::from_secs(3));
            answer(it, "200 OK", "at last");
        }
        "/binary" => answer(it, "200 OK", b"\xff\0a"),
        "/missing" => answer(it, "404 Not Found", "no such order"),
        "/large" => answer(it, "200 OK", vec![b'x'; 3 << 20]),
        "/endless" => {
            let _ = it.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while it.write_all(&[b'x'; 1 << 16]).is_ok() {}
        }
        "/cut" => _ = it.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"),
        _ => {}
    });
    let at = |path: &str| format!("{}/{path}", mock.url);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let scene = Scene::new();
    let run = scene.play(json!({
        "empty": {"http": {"url": at("empty")}},
        "slow": {"http": {"url": at("slow")}, "timeout": "10m"},
        "binary": {"http": {"url": at("binary")}},
        "missing": {"http": {"url": at("missing")}},
        "expected": {"http": {"url": at("missing"), "expect": {"status": [200, "4xx"], "contains": "order"}}},
        "lacking": {"http": {"url": at("missing"), "expect": {"status": "any", "lacks": "no such"}}},
        "endless": {"http": {"url": at("endless")}},
        "cut": {"http": {"url": at("cut")}},
        "dropped": {"http": {"url": at("dropped"), "body": "once"}},
        "refused": {"http": {"url": format!("http://me:pass-word@{closed}/")}},
        "saved": {"http": {"url": at("large"), "into": "got/large"}, "artifacts": ["got"]},
        "sized": {"needs": ["saved"], "inputs": ["saved"], "shell": "wc -c < got/large"},
    }));
    assert_eq!(
        run.outputs("empty"),
        json!({"status": 204, "headers": {"content-length": "0", "connection": "close"}, "json": null, "body": ""})
    );
    assert_eq!(run.outputs("binary")["body"], "\u{FFFD}\0a");
    assert_eq!(run.outputs("slow")["body"], "at last");
    assert_eq!(run.outputs("expected")["status"], 404);
    assert_eq!(
        (run.outputs("saved")["size"].clone(), run.log("sized")),
        (json!(3 << 20), "3145728\n".into())
    );
    for (task, cause) in [
        ("missing", "404 Not Found"),
        ("lacking", "contains \"no such\""),
        ("endless", "1 MiB"),
        ("cut", "cut off"),
        ("dropped", "closed"),
        ("refused", "refused"),
    ] {
        run.assert_failed(task, cause);
    }
    assert_contains(&run.log("missing"), "no such order");
    assert!(!run.task("refused").reason.unwrap().contains("pass-word"));
    assert_eq!(mock.requests("POST /dropped").len(), 1);
}

#[test]
fn credentials_follow_a_redirect_only_within_their_origin() {
    let other = Mock::new(|_, it| answer(it, "200 OK", "arrived"));
    let elsewhere = other.url.clone();
    let first = Mock::new(move |path, it| match path {
        "/a" => answer(it, "307 Temporary Redirect\r\nlocation: /b", ""),
        "/b" => answer(it, &format!("307 Temporary Redirect\r\nlocation: {elsewhere}/c"), ""),
        _ => answer(it, "302 Found\r\nlocation: /loop", ""),
    });
    let (scene, url) = (Scene::new(), first.url.replace("://", "://me:pw@"));
    let run = scene.play(json!({
        "get": {"http": {"url": format!("{url}/a"), "headers": {"X-Api-Key": "k"}}},
        "post": {"http": {"url": format!("{url}/a"), "body": "private"}},
        "loop": {"http": {"url": format!("{url}/loop")}},
        "kept": {"http": {"url": format!("{url}/loop"), "expect": 302}},
    }));
    assert_eq!(
        (run.outputs("get")["body"].clone(), run.outputs("kept")["status"].clone()),
        (json!("arrived"), json!(302))
    );
    run.assert_failed("post", "another origin");
    run.assert_failed("loop", "10 redirects");
    let (same, [foreign]) = (&first.requests("GET /b")[0], &other.requests("")[..]) else {
        panic!("not one request")
    };
    assert!(
        ["x-api-key", "authorization"].iter().all(|name| same.contains(name) && !foreign.contains(name)),
        "{foreign}"
    );
}

#[test]
fn a_cancel_or_a_timeout_closes_the_connection() {
    let closed = Arc::new(AtomicUsize::new(0));
    let count = closed.clone();
    let mock = Mock::new(move |_, it| {
        let _ = it.read(&mut [0]);
        count.fetch_add(1, Ordering::SeqCst);
    });
    let scene = Scene::new();
    let run = scene.start(json!({"late": {"http": {"url": mock.url}, "timeout": "2s"}, "held": {"http": {"url": mock.url.clone() + "/held"}}}));
    run.api.wait_for_task(&run.id, "late", TaskState::Failed);
    wait_until("the other request", || !mock.requests("GET /held").is_empty());
    assert_eq!(run.task("held").state, TaskState::Running);
    run.api.cancel(&run.id);
    run.api.wait_for_task(&run.id, "held", TaskState::Cancelled);
    run.assert_failed("late", "timed out");
    wait_until("the connections to close", || closed.load(Ordering::SeqCst) == mock.requests("").len());
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let (scene, secure) = (Scene::new(), Site::embedded());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let authority = secure.write("own.pem", made.cert.pem());
    secure.write("own.key", made.signing_key.serialize_pem());
    let gateway = secure.gateway(&["--tls-cert", "own.pem", "--tls-key", "own.key"]);
    let request = json!({"url": format!("{}/healthz", gateway.url)});
    let run = scene.play(json!({"trusting": {"http": request, "env": {"SSL_CERT_FILE": authority}}, "wary": {"http": request}}));
    assert_eq!(run.outputs("trusting")["status"], 200);
    run.assert_failed("wary", "certificate");
}

#[test]
fn a_download_that_is_named_as_gzip_stays_packed() {
    let mock = Mock::new(|_, it| answer(it, "200 OK\r\nContent-Encoding: gzip", "as sent"));
    let scene = Scene::new();
    let played = scene.play(json!({
        "get": {"http": {"url": mock.url, "into": "rows.csv.GZ"}, "artifacts": ["rows.csv.GZ"]},
        "read": {"needs": ["get"], "inputs": ["get"], "shell": "cat rows.csv.GZ"},
    }));
    assert_eq!(played.log("read").trim_end(), "as sent");
}
