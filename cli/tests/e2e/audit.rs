//! Restricted approvals and the audit log, as users of the command line meet them.

use porpoise_schema::{RunState, api::AuditEntry};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Process, Scene, Site, assert_contains, wait_until};

fn close_of_month() -> Value {
    let inputs = json!({"rate": {"type": "number", "required": true}, "memo": ""});
    let approval =
        json!({"approvers": ["ana", "ben", "admin"], "required": 2, "not_starter": true, "inputs": inputs});
    json!({
        "sign_off": {"approval": approval},
        "close": {"needs": ["sign_off"], "shell": "echo closed at ${{ tasks.sign_off.outputs.inputs.rate }}"},
    })
}

#[test]
fn two_people_approve_one_value_and_the_log_has_who_tried_what() {
    let site = Site::new();
    let scene = Scene { server: site.server(&[]), site };
    let run = scene.start(close_of_month());
    let client = |args: &[&str]| scene.site.client(&scene.server, args);
    let [ana, ben] =
        ["ana", "ben"].map(|name| client(&["token", "create", name, "--role", "runner"]).exits(0).stdout);
    let approve = |token: &str, rate: &str| {
        client(&["approve", &run.id, "--token", token.trim(), "--input", rate, "--input", "memo=007"])
    };

    assert_contains(&client(&["approve", &run.id]).exits(1).stderr, "admin started this run");
    assert_contains(&approve(&ana, "rate=high").exits(2).stderr, "input `rate` is of type number");
    assert_contains(&approve(&ana, "rate=1.5").exits(0).stdout, "1 of 2 approvals, by ana");
    assert_contains(&approve(&ana, "rate=1.5").exits(1).stderr, "counts once");
    assert_contains(&client(&["why", &run.id]).exits(0).stdout, "1 missing, from ben, but not admin");
    assert_contains(&approve(&ben, "rate=2").exits(1).stderr, "ana approved rate=1.5");
    approve(&ben, "rate=1.5").exits(0);
    assert_eq!(run.api.wait(&run.id).state, RunState::Succeeded);
    assert_eq!(run.api.logs(&run.id, "close"), "closed at 1.5\n");
    assert_eq!(run.outputs("sign_off")["inputs"], json!({"rate": 1.5, "memo": "007"}));

    let entries: Vec<AuditEntry> =
        client(&["audit", "--since", "30d", "--action", "task", "--json"]).exits(0).json();
    assert_eq!(Vec::from_iter(entries.iter().map(|it| &*it.by)), ["ben", "ana", "admin"]);
    assert_contains(
        &client(&["audit", "--refused", "--target", &run.id]).exits(0).stdout,
        "task.approve (refused)",
    );
    assert_contains(&client(&["audit", "--since", "yesterday"]).exits(2).stderr, "such as 30d");
}

#[test]
fn run_on_one_machine_says_how_to_approve_under_other_names() {
    let site = Site::embedded();
    site.write("w.json", json!({"name": "w", "tasks": close_of_month()}).to_string());
    let mut running = Process::spawn(&mut site.command(&["run", "w.json"]));
    let line = running.wait_for_line("  porpoise approve --data ");
    let (data, run) = line.split_once(" --token TOKEN ").unwrap();
    for name in ["ana", "ben"] {
        let token = site.cli(&["token", "create", name, "--role", "runner", "--data", data]).exits(0).stdout;
        site.cli(&["approve", "--data", data, "--token", token.trim(), run, "--input", "rate=2"]).exits(0);
    }
    assert_contains(&running.wait().exits(0).stdout, "closed at 2");
}

#[test]
fn a_trusted_proxy_names_the_client_and_text_stays_text_until_its_entry_is_too_old() {
    let site = Site::new();
    let mut gateway = site.gateway(&["--trusted-proxy", "127.0.0.1,10.0.0.0/8"]);
    let api = gateway.api();
    let request = api.request(Method::PUT, "/v1/pools/a%E2%80%AEb").json(&json!({"limit": 1}));
    api.send(request.header("x-forwarded-for", "203.0.113.9, 198.51.100.7, 10.0.0.2")).ok();
    let shown = site.client(&gateway, &["audit"]).exits(0).stdout;
    assert_contains(&shown, "198.51.100.7  default  pool.set  a\\u{202e}b");

    gateway.terminate().exits(0);
    let gateway = site.gateway(&["--retain-audit-for", "1ms"]);
    wait_until("the entry is deleted", || gateway.api().list::<AuditEntry>("/v1/audit").is_empty());
}
