//! Starting, finding and stopping `server` and `gateway`.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::{RunState, TaskState};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Process, Site, assert_contains, is_alive, wait_for, wait_until};

const QUICK: &str = "name: quick\ntasks: { a: { shell: echo hello } }";
const GATED: &str =
    "name: gated\ntasks:\n  a:\n    shell: echo $$ >> ~/pids; until [ -e ~/go ]; do sleep 0.05; done";

/// Starts a command with no token given, and returns its URL.
fn start(site: &Site, line: &[&str]) -> (Process, String) {
    let mut process = Process::spawn(site.command(line).env("PORPOISE_LISTEN", "127.0.0.1:0"));
    let url = process.wait_for_line("Listening on ");
    (process, url)
}

#[test]
fn local_commands_need_no_set_up_and_the_token_is_kept_private() {
    let site = Site::new();
    site.write("w.yaml", QUICK);
    assert_contains(&site.cli(&["runs"]).exits(1).stderr, "porpoise server");
    let (mut server, _) = start(&site, &["server"]);
    site.cli(&["apply", "w.yaml"]).exits(0);
    let id = site.cli(&["start", "quick", "--wait"]).exits(0).stdout;

    let (data, token_file) = ("home/.local/share/porpoise", "home/.local/share/porpoise/admin-token");
    let mode = |name| site.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(data), mode(token_file)), (0o700, 0o600));
    let token = site.read(token_file);
    assert!(!server.terminate().exits(0).stderr.contains(token.trim()));

    let _again = start(&site, &["server"]);
    assert_eq!(site.read(token_file), token);
    assert_eq!(site.cli(&["logs", id.trim(), "a"]).exits(0).stdout, "hello\n");
}

#[test]
fn one_of_several_local_gateways_is_chosen_by_folder_or_url() {
    let site = Site::new();
    site.write("w.yaml", QUICK);
    let (_one, url) = start(&site, &["gateway", "--data", "one"]);
    let (mut two, two_url) = start(&site, &["gateway", "--data", "two", "--json"]);
    assert_contains(&site.cli(&["runs"]).exits(2).stderr, "--url or --data");
    site.cli(&["apply", "w.yaml", "--data", "one"]).exits(0);
    assert_contains(&site.cli(&["workflows", "--url", &url]).exits(0).stdout, "quick");
    assert_eq!(site.cli(&["workflows", "--data", "two"]).exits(0).stdout, "");
    assert_eq!(two.terminate().exits(0).json::<Value>()["url"], two_url);

    let _worker = Process::spawn(&mut site.command(&["worker"]));
    site.cli(&["start", "quick", "--wait"]).exits(0);
}

#[test]
fn the_kept_token_goes_to_no_other_url_nor_to_a_dead_gateways_port() {
    let site = Site::new();
    let (mut gateway, url) = start(&site, &["gateway", "--data", "data"]);
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let other_url = format!("http://{}", other.local_addr().unwrap());
    for line in [&["runs"][..], &["runs", "--data", "data"], &["worker", "--url", &url]] {
        assert_contains(
            &site.cli(&[line, &["--url", &other_url]].concat()).exits(2).stderr,
            "PORPOISE_TOKEN",
        );
    }
    Process::spawn(site.command(&["runs"]).env("http_proxy", &other_url)).wait().exits(0);
    assert!(other.accept().is_err(), "nothing connected");
    site.cli(&["runs", "--data", "data", "--token", "a-token-that-is-given-is-the-one-used"]).exits(1);

    gateway.kill();
    assert_contains(&site.cli(&["runs"]).exits(1).stderr, "no gateway");
    assert_contains(&site.cli(&["runs", "--data", "data"]).exits(1).stderr, "no gateway");
}

#[test]
fn a_given_token_is_not_written_down() {
    let site = Site::new();
    let mut command = site.command(&["gateway", "--data", "data", "--listen", "127.0.0.1:0"]);
    let mut gateway = Process::spawn(command.env("PORPOISE_TOKEN", &site.token));
    gateway.wait_for_line("Listening on ");
    assert!(!site.path("data/admin-token").exists());
    assert_contains(&site.cli(&["runs"]).exits(2).stderr, "PORPOISE_TOKEN");
    site.cli(&["runs", "--data", "data", "--token", &site.token]).exits(0);
}

#[test]
fn a_short_token_gets_a_warning_that_does_not_show_it() {
    let site = Site::new();
    let mut command = site.command(&["gateway", "--data", "data", "--listen", "127.0.0.1:0"]);
    command.env("PORPOISE_WORKER_TOKEN", format!("{};hunter2:etl", site.worker_token));
    let mut gateway = Process::spawn(command.env("PORPOISE_TOKEN", "changeme"));
    gateway.wait_for_line("Listening on ");
    let said = gateway.stderr();
    let warned = ["admin", "worker-1", "worker-2"].map(|name| said.contains(&format!("{name:?} is short")));
    assert_eq!(warned, [true, false, true], "{said}");
    assert!(!said.contains("changeme") && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_second_gateway_on_one_folder_is_refused_and_harms_nothing() {
    let site = Site::new();
    let _first = start(&site, &["gateway", "--data", "data"]);
    for command in ["gateway", "server"] {
        assert_contains(
            &site.cli(&[command, "--data", "data", "--listen", "127.0.0.1:0"]).exits(1).stderr,
            "in use",
        );
    }
    site.cli(&["runs"]).exits(0);
}

#[test]
fn off_loopback_without_tls_is_refused_before_binding() {
    let site = Site::new();
    // The port is taken, so an attempt to bind would have failed with another message.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert_contains(
        &site.cli(&["gateway", "--listen", &format!("0.0.0.0:{port}")]).exits(2).stderr,
        "--plaintext",
    );
    assert_contains(
        &site.cli(&["gateway", "--listen", &format!("127.0.0.1:{port}")]).exits(1).stderr,
        "in use",
    );
}

#[test]
fn worker_tokens_and_the_public_url_come_from_flags() {
    let site = Site::new();
    let gateway = site.gateway(&[
        "--worker-token",
        &format!("{}:etl,gpu", site.worker_token),
        "--public-url",
        "https://porpoise.test/",
    ]);
    site.worker(&gateway, &["--exclusive", "--group", "other"]).wait().exits(1);
    let _worker = site.worker(&gateway, &["--exclusive", "--group", "gpu"]);
    let api = gateway.api();
    let run = api.wait(&api.submit(&format!("group: gpu\n{QUICK}")).id);
    assert_eq!(run.state, RunState::Succeeded);
    assert!(run.url.starts_with("https://porpoise.test/"), "{}", run.url);
}

#[test]
fn a_stopping_server_lets_its_task_finish_and_records_it() {
    let site = Site::new();
    let mut server = site.server(&["--drain-grace", "10m"]);
    let api = server.api();
    let id = api.submit(GATED).id;
    wait_until("the task to start", || site.path("home/pids").exists());
    server.signal(Signal::TERM);
    wait_until("the drain", || api.workers()[0].capacity == 0);
    site.write("home/go", "");
    server.wait().exits(0);

    let gateway = site.gateway(&[]);
    let task = gateway.api().task(&id, "a");
    assert_eq!((task.state, task.attempt), (TaskState::Succeeded, 1));
}

#[test]
fn a_second_signal_cuts_the_drain_short_and_the_task_runs_again_later() {
    let site = Site::new();
    let mut server = site.server(&["--drain-grace", "10m", "--lease", "10m"]);
    let api = server.api();
    let id = api.submit(GATED).id;
    let pid = wait_for("the task to start", || site.read("home/pids").trim().parse().ok());
    server.signal(Signal::INT);
    wait_until("the drain", || api.workers()[0].capacity == 0);
    server.terminate().exits(0);
    assert!(!is_alive(pid));

    site.write("home/go", "");
    server.restart();
    assert_eq!(api.wait(&id).state, RunState::Succeeded);
    assert_eq!(api.task(&id, "a").attempt, 2);
}

#[test]
fn a_gateway_stops_cleanly_under_a_worker_and_a_waiting_client() {
    let site = Site::new();
    let mut gateway = site.gateway(&[]);
    let _worker = site.worker(&gateway, &[]);
    let api = gateway.api();
    api.apply(GATED);
    let mut waiting = site.spawn_client(&gateway, &["start", "gated", "--wait"]);
    wait_until("the task to start", || site.path("home/pids").exists());
    gateway.terminate().exits(0);

    gateway.restart();
    site.write("home/go", "");
    waiting.wait().exits(0);
    assert_eq!(site.read("home/pids").lines().count(), 1);
}

#[test]
fn a_server_whose_worker_cannot_start_says_why_and_stops() {
    let outcome = Site::new().cli(&["server", "--listen", "127.0.0.1:0", "--task-user", "no-such-user"]);
    assert_contains(&outcome.exits(2).stderr, "no-such-user");
}
