//! The commands that are clients of the API, as a user runs them.

use porpoise_schema::api::{Run, Token, Worker, Workflow};
use porpoise_schema::{Priority, RunState, TaskState};
use serde_json::{Value, json};

use crate::harness::{Process, Site, assert_contains};

const GATED: &str = r#"
name: gated
tasks:
  hold:
    shell: echo before; until [ -e ~/go ]; do sleep 0.05; done; echo after
  then: { needs: [hold], noop: {} }
"#;

fn row<'a>(table: &'a str, first: &str) -> &'a str {
    table.lines().find(|line| line.starts_with(first)).unwrap_or_else(|| panic!("no {first} in:\n{table}"))
}

#[test]
fn workflows_are_applied_listed_and_deleted() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let cli = |line: &[&str]| site.client(&gateway, line);
    let source = "name: 日报 100%?\ndescription: \"Daily\\e[2J\"\nparams: { region: eu }\ntasks: { a: { noop: {} } }\n";
    site.write("w.yaml", source);
    assert_eq!(cli(&["apply", "w.yaml"]).exits(0).stdout, "日报 100%?: stored as version 1\n");
    assert_eq!(cli(&["apply", "w.yaml"]).exits(0).stdout, "日报 100%?: unchanged at version 1\n");
    site.write("w.yaml", source.replace("eu", "us"));
    let applied: Value = cli(&["apply", "w.yaml", "--json"]).exits(0).json();
    assert_eq!((&applied[0]["version"], &applied[0]["changed"]), (&json!(2), &json!(true)));

    assert_contains(row(&cli(&["workflows"]).exits(0).stdout, "日报"), r"Daily\u{1b}[2J");
    assert_contains(row(&cli(&["workflows", "日报 100%?"]).exits(0).stdout, "region"), "us");
    assert_contains(&cli(&["apply", "w.yaml", "w.yaml"]).exits(2).stderr, "two of the files");

    cli(&["delete", "日报 100%?"]).exits(0);
    assert!(cli(&["workflows", "--json"]).exits(0).json::<Vec<Workflow>>().is_empty());
    for command in ["delete", "start"] {
        assert_contains(&cli(&[command, "日报 100%?"]).exits(2).stderr, "日报");
    }
}

#[test]
fn start_sends_its_flags_and_a_key_makes_one_run() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let (api, cli) = (gateway.api(), |line: &[&str]| site.client(&gateway, line));
    api.apply(
        "name: w\ntimezone: Asia/Tokyo\nparams: { code: x, size: 1, tags: [a] }\ntasks: { a: { noop: {} } }",
    );
    let line: Vec<_> =
        r#"start w -p code=007 -p size=7 -p tags=["b"] --priority high --time 2026-03-01 --idempotency-key k"#
            .split(' ')
            .collect();
    let id = cli(&line).exits(0).stdout;
    let run = api.run(id.trim_end());
    assert_eq!(Value::from(run.params), json!({"code": "007", "size": 7, "tags": ["b"]}));
    assert_eq!((run.priority, run.time.to_string().as_str()), (Priority::High, "2026-02-28T15:00:00Z"));

    assert_eq!(cli(&line).exits(0).stdout, id);
    assert_contains(&cli(&["start", "w", "-p", "sise=1"]).exits(2).stderr, "sise");
    assert_eq!(api.list::<Run>("/v1/runs").len(), 1);
}

#[test]
fn a_run_is_inspected_followed_and_waited_for_through_a_restart() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let api = gateway.api();
    api.apply(GATED);
    let mut waiting = site.spawn_client(&gateway, &["start", "gated", "--wait"]);
    let id = waiting.wait_for_line("");

    let why = site.client(&gateway, &["why", &id]).exits(0).stdout;
    assert_contains(row(&why, "hold"), "no worker");
    assert_contains(row(&why, "then"), "hold");

    let _worker = site.worker(&gateway, &["--name", "first"]);
    api.wait_for_task(&id, "hold", TaskState::Running);
    assert_contains(row(&site.client(&gateway, &["status", &id]).exits(0).stdout, "hold"), "running");
    gateway.restart();

    let mut one = site.spawn_client(&gateway, &["logs", &id, "hold", "--follow"]);
    let mut all = site.spawn_client(&gateway, &["logs", &id, "--follow"]);
    one.wait_for_line("before");
    all.wait_for_line("hold | before");
    site.write("home/go", "");
    assert_eq!(one.wait().exits(0).stdout, "before\nafter\n");
    assert_contains(&all.wait().exits(0).stdout, "hold | after");
    let waited = waiting.wait().exits(0);
    assert_eq!(waited.stdout, format!("{id}\n"));
    assert_contains(&waited.stderr, "gated succeeded");

    let status: Value = site.client(&gateway, &["status", &id, "--json"]).exits(0).json();
    assert_eq!((&status["state"], &status["tasks"][0]["worker"]), (&json!("succeeded"), &json!("first")));
}

#[test]
fn a_failed_run_is_explained_and_each_attempt_has_its_log() {
    let site = Site::new();
    let server = site.server(&[]);
    let cli = |line: &[&str]| site.client(&server, line);
    server.api().apply(
        r#"
name: w
tasks:
  fine: { noop: {} }
  flaky:
    shell: printf '\033[1mtry %s\n' "$PORPOISE_ATTEMPT"; exit 42
    retry: { times: 1, delay: 10ms }
"#,
    );
    let id = cli(&["start", "w", "--wait", "--json"]).exits(1).json::<Run>().id;
    let why = cli(&["why", &id]).exits(0).stdout;
    assert!(row(&why, "flaky").contains("42") && !why.contains("fine"), "{why}");
    assert_contains(&cli(&["why", &id, "fine"]).exits(0).stdout, "succeeded");
    assert_eq!(cli(&["why", &id, "--json"]).exits(0).json::<Value>()["tasks"][0]["exit_code"], 42);

    assert_eq!(cli(&["logs", &id, "flaky"]).exits(0).stdout, "\x1b[1mtry 2\n", "a pipe gets the very bytes");
    let first: Value = cli(&["logs", &id, "flaky", "--attempt", "1", "--json"]).exits(0).json();
    assert_eq!(first["log"], "\x1b[1mtry 1\n");
    assert_eq!(cli(&["logs", &id]).exits(0).stdout, "flaky | try 2\n");

    assert_contains(&cli(&["cancel", &id]).exits(1).stderr, "failed");
    for line in
        [&["logs", &id, "absent"][..], &["why", &id, "absent"], &["status", "absent"], &["cancel", "absent"]]
    {
        assert_contains(&cli(line).exits(2).stderr, "absent");
    }
}

#[test]
fn runs_are_cancelled_and_listed_by_filter() {
    let site = Site::new();
    let server = site.server(&[]);
    let (api, cli) = (server.api(), |line: &[&str]| site.client(&server, line));
    assert_eq!(cli(&["runs"]).exits(0).stdout, "");
    let done = api.wait(&api.submit("name: quick\ntasks: { a: { noop: {} } }").id).id;
    let held = api.submit(GATED).id;
    api.wait_for_task(&held, "hold", TaskState::Running);
    assert_eq!(cli(&["cancel", &held, "--wait"]).exits(0).stdout, format!("{held}: cancelled\n"));
    assert_eq!(cli(&["cancel", &held, "--json"]).exits(0).json::<Run>().state, RunState::Cancelled);

    let ids = |flags: &[&str]| -> Vec<String> {
        let runs: Vec<Run> = cli(&[&["runs", "--json"], flags].concat()).exits(0).json();
        runs.into_iter().map(|run| run.id).collect()
    };
    assert_eq!(ids(&[]), [&*held, &*done]);
    assert_eq!(ids(&["--limit", "1"]), [&*held]);
    assert_eq!(ids(&["--workflow", "quick"]), [&*done]);
    assert_eq!(ids(&["--state", "cancelled"]), [&*held]);
    assert_contains(row(&cli(&["runs"]).exits(0).stdout, &done), "succeeded");
}

#[test]
fn workers_are_listed_with_what_their_flags_and_variables_say() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let _shared =
        site.worker(&gateway, &["--name", "shared", "--group", "etl", "--slots", "3", "--lease", "45s"]);
    let mut command = site.worker_command(&gateway.url, &["--name", "only"]);
    let _only = Process::spawn(command.env("PORPOISE_GROUP", "a,b").env("PORPOISE_EXCLUSIVE", "1"));
    gateway.api().wait_for_workers(2);

    let mut workers: Vec<Worker> = site.client(&gateway, &["workers", "--json"]).exits(0).json();
    workers.sort_by_key(|worker| worker.name.clone());
    assert_eq!([&workers[0].groups, &workers[1].groups], [&["a", "b"], &["default", "etl"]]);
    assert_eq!(workers[1].lease_ms, 45_000);
    assert_contains(row(&site.client(&gateway, &["workers"]).exits(0).stdout, "shared"), "0/3");
}

#[test]
fn a_token_works_within_its_role_until_it_is_revoked() {
    let site = Site::new();
    let gateway = site.gateway(&[]);
    let cli = |line: &[&str]| site.client(&gateway, line);
    let secret =
        cli(&["token", "create", "dashboard", "--role", "viewer"]).exits(0).stdout.trim_end().to_owned();
    let etl: Token =
        cli(&["token", "create", "etl", "--role", "worker", "--group", "etl", "--json"]).exits(0).json();
    assert_eq!(etl.groups, ["etl"]);

    let listed = cli(&["token", "list"]).exits(0).stdout;
    assert!(row(&listed, "dashboard").contains("viewer") && !listed.contains(&secret), "{listed}");
    cli(&["runs", "--token", &secret]).exits(0);
    cli(&["token", "list", "--token", &secret]).exits(1);
    assert_eq!(cli(&["token", "revoke", "dashboard"]).exits(0).stdout, "dashboard: revoked\n");
    assert_contains(&cli(&["runs", "--token", &secret]).exits(1).stderr, "token");
}
