//! Every example runs, and gives the results that its data implies.

mod pipelines;

use std::env;
use std::io::{self, Write};
use std::path::Path;

use porpoise_testbed::Server;
use serde_json::{Value, json};

use crate::harness::{Outcome, Process, Scene, Site, assert_contains};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

fn run(example: &str, flags: &[&str]) -> Outcome {
    Site::new().cli(&[&["run", &format!("{EXAMPLES}/{example}")], flags].concat())
}

fn task<'a>(run: &'a Value, name: &str) -> &'a Value {
    run["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name).unwrap()
}

fn states(run: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| task(run, name)["state"].clone()).collect()
}

#[test]
fn no_example_is_without_a_test() {
    let entries = Path::new(EXAMPLES).read_dir().unwrap();
    let mut found: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    found.sort();
    let tested = "approval.yaml artifacts.yaml child.yaml cluster conditions.yaml customers.py dataframes.py dependent.yaml elt for-each.yaml functions github.yaml handlers.yaml http.yaml month-end params.yaml procedure.yaml python.yaml sales schedule.yaml sql.yaml";
    assert_eq!(found, Vec::from_iter(tested.split(' ')));
}

#[test]
fn schedule_previews_a_change_of_the_clocks_whatever_the_hosts_zone() {
    let (site, file) = (Site::new(), format!("{EXAMPLES}/schedule.yaml"));
    let mut preview =
        site.command(&["schedule", "preview", &file, "--after", "2030-03-30T12:00:00Z", "--count", "2"]);
    let shown = Process::spawn(preview.env("TZ", "America/New_York")).wait().exits(0).stdout;
    assert_eq!(shown, "Sun 2030-03-31T03:00:00+02:00\nMon 2030-04-01T02:30:00+02:00\n");
    assert_contains(&run("schedule.yaml", &["--time", "2030-04-01T02:30"]).exits(0).stdout, "for 2030-03-31");
}

#[test]
fn dependent_names_its_missing_days_until_a_backfill_brings_them() {
    let Scene { server, site } = &Scene::new();
    let client = |line: &str| site.client(server, &Vec::from_iter(line.split(' '))).exits(0);
    let applied = client(&format!("apply {EXAMPLES}/dependent.yaml {EXAMPLES}/schedule.yaml"));
    assert_eq!(applied.stderr, "", "the second file is the first one's upstream");
    let id = client("start three-day-summary --time 2026-03-04").stdout.trim().to_owned();
    assert_contains(&client(&format!("why {id}")).stdout, "nightly (2026-03-01, 2026-03-02, 2026-03-03)");
    let range = "backfill nightly --from 2026-03-01 --to 2026-03-03";
    assert_contains(&client(&format!("{range} --dry-run")).stdout, "Tue 2026-03-03T02:30:00+01:00\n");
    assert_contains(&client(&format!("{range} --wait")).stderr, "3 instants: 3 succeeded");
    assert_eq!(server.api().wait(&id).state.as_str(), "succeeded");
    assert_contains(&client(range).stderr, "3 needed no run");
}

#[test]
fn functions_pass_their_results_on() {
    let run: Value = run("functions/functions.yaml", &["--json"]).exits(0).json();
    assert_eq!(task(&run, "total")["outputs"], json!({"result": 42.5}));
}

#[test]
fn handlers_tell_of_a_failure() {
    let shown = run("handlers.yaml", &["-p", "broken=true"]).exits(1).stdout;
    assert_contains(&shown, "eu needs a look: task load failed");
    assert!(!run("handlers.yaml", &[]).exits(0).stdout.contains("handlers["));
}

/// `tests/engines` runs them.
#[test]
fn the_cluster_jobs_are_valid() {
    let [spark, flink, mr] = ["spark", "flink", "mr"].map(|name| format!("{EXAMPLES}/cluster/{name}.yaml"));
    Site::new().cli(&["check", &spark, &flink, &mr]).exits(0);
}

#[test]
fn items_children_and_artifacts_pass_their_results_on() {
    assert_contains(&run("for-each.yaml", &[]).exits(0).stdout, "| 17 letters");
    assert_contains(&run("artifacts.yaml", &[]).exits(0).stdout, "| 100 lines");
    assert_contains(
        &run("child.yaml", &["--with", &format!("{EXAMPLES}/params.yaml")]).exits(0).stdout,
        " is done",
    );
}

#[test]
fn approval_can_be_answered_by_the_command_that_it_prints() {
    let site = Site::new();
    let mut running = Process::spawn(&mut site.command(&["run", &format!("{EXAMPLES}/approval.yaml")]));
    let command = running.wait_for_line("To answer an approval: porpoise ");
    running.wait_for_line("waiting for approval: Publish the figures of ");
    site.cli(&Vec::from_iter(command.split(' '))).exits(0);
    assert_contains(&running.wait().exits(0).stdout, "published for admin");
}

#[test]
fn http_counts_a_servers_workers() {
    let Scene { server, site } = &Scene::new();
    server.api().wait_for_workers(1);
    let flags = ["-p", &format!("api={}", server.url), "--secret", &format!("token={}", site.token)];
    assert_contains(&run("http.yaml", &flags).exits(0).stdout, "workers at work, 1");
}

#[test]
fn sql_runs_on_every_database_and_procedure_on_postgres() {
    let site = Site::new();
    let (postgres, mariadb) =
        (Server::postgres("the SQL examples", None), Server::mariadb("the SQL example", None));
    let served = postgres.iter().chain(&mariadb).map(|server| server.url.clone());
    for url in served.chain([format!("sqlite://{}", site.path("shop.db").display())]) {
        let shown = run("sql.yaml", &["--secret", &format!("shop={url}")]).exits(0).stdout;
        assert!(shown.contains("asia has 1") && shown.contains("europe has 2"), "{shown}");
    }
    if let Some(Server { url, .. }) = &postgres {
        assert_contains(
            &run("procedure.yaml", &["--secret", &format!("shop={url}")]).exits(0).stdout,
            "gross 12.4950",
        );
    }
}

#[test]
fn sales_retries_fans_out_and_joins() {
    let run: Value = run("sales/sales.yaml", &["--json"]).exits(0).json();
    assert_eq!(task(&run, "rates")["attempt"], 2);
    assert_eq!(task(&run, "europe")["outputs"], json!({"orders": "17", "eur": "1463.74"}));
    assert_eq!(task(&run, "report")["outputs"], json!({"eur": "4775.09"}));
}

#[test]
fn sales_shows_its_story_in_order() {
    let shown = run("sales/sales.yaml", &["-p", "status=refunded"]).exits(0).stdout;
    let story =
        ["service is down", "attempt 1 failed", "to_eur=", "| total", "eur=720.29", "sales succeeded"];
    let places = story.map(|part| shown.find(part).unwrap_or_else(|| panic!("no {part:?} in:\n{shown}")));
    assert!(places.is_sorted(), "{shown}");
    assert_eq!(shown.matches("service is down").count(), 1, "{shown}");
}

#[test]
fn conditions_take_one_branch_and_handle_a_failure() {
    let names = ["full", "incremental", "warm_cache", "publish", "alert", "clean_up"];
    let small = run("conditions.yaml", &["--json"]).exits(0).json();
    assert_eq!(
        states(&small, &names),
        json!(["skipped", "succeeded", "failed", "succeeded", "skipped", "succeeded"])
    );
    let broken = run("conditions.yaml", &["--json", "-p", "rows=5000", "-p", "broken=true"]).exits(1).json();
    assert_eq!(
        states(&broken, &names),
        json!(["succeeded", "skipped", "failed", "failed", "succeeded", "succeeded"])
    );
}

#[test]
fn params_follow_the_flags_and_the_logical_time() {
    let flags = ["-p", "who=Ops team", "-p", "times=2", "-p", "tone=loud", "--time", "2026-03-01"];
    let shown = run("params.yaml", &flags).exits(0).stdout;
    assert_eq!(shown.matches("HELLO, OPS TEAM. HERE IS THE REPORT FOR 2026-02-28.").count(), 2, "{shown}");
}

#[test]
fn dataframes_pass_through_a_fan_out() {
    let (site, file) = (Site::new(), format!("{EXAMPLES}/dataframes.py"));
    assert_contains(&site.cli(&["check", &file]).exits(0).stdout, "ok (dataframes, 4 tasks)");
    if env::var_os("PORPOISE_TEST_PYPI").is_none() {
        let why = "it installs pandas, and PORPOISE_TEST_PYPI is not set";
        return writeln!(io::stderr(), "\n*** NOT RUN: dataframes.py: {why} ***").unwrap();
    }
    // The user's own settings say where the index is.
    let settings = env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PORPOISE_"));
    let mut command = site.command(&["run", &file, "--json", "-p", "orders=8"]);
    let run: Value =
        Process::spawn(command.envs(settings).env("TMPDIR", site.path("tmp"))).wait().exits(0).json();
    let totals = json!({"africa": 348, "americas": 422, "asia": 496, "europe": 570});
    assert_eq!(task(&run, "report")["outputs"]["result"], totals);
    assert!(task(&run, "daily[3]")["outputs"]["result"]["$artifact"].is_string());
}

#[test]
fn python_finds_the_outlier() {
    let shown = run("python.yaml", &[]).exits(0).stdout;
    assert_contains(&shown, "value=13");
    assert_contains(&shown, "more than twice the median: [48]");
}
