//! Metrics, and the gateway's own log.

mod projects;
mod rules;

use std::fs::File;
use std::process::Command;

use porpoise_schema::TaskState;
use porpoise_testbed::{Collector, Mode};
use serde_json::{Value, json};

use crate::harness::{Process, Scene, Site, assert_contains, wait_for, wait_until};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/alerts.yml");

#[test]
fn metrics_tell_of_runs_queues_and_workers_and_promtool_accepts_them_and_the_rules() {
    let Scene { server, site } = &Scene::new();
    let (api, odd) = (server.api(), "a \"b\\ 仓");
    site.client(server, &["pool", "set", "db", "2"]).exits(0);
    api.wait(
        &api.submit(&json!({"name": odd, "tasks": {"a": {"shell": "false"}, "b": {"noop": {}}}}).to_string())
            .id,
    );
    let stuck = api.submit(
        "name: stuck\ngroup: gpu\ntasks: { a: { noop: {}, for_each: range(40) }, b: { noop: {}, pool: db } }",
    );
    api.wait_for_task(&stuck.id, "b", TaskState::Queued);
    api.apply("name: tick\nschedule: '* * * * * *'\ntasks: { a: { approval: {} } }");
    api.submit("name: late\ndeadline: 1ms\ntasks: { a: { approval: {} } }");
    site.client(server, &["channel", "set", "ops", &server.url]).exits(0);
    let scrape = || api.get("/metrics").ok().text;
    let text = wait_for("a scheduled run", || {
        Some(scrape()).filter(|text| {
            ["schedule_delay", "runs_late", "channel_failing"].iter().all(|it| text.contains(it))
        })
    });
    for line in [
        r#"porpoise_queue_depth{group="gpu"} 41"#,
        r#"porpoise_queue_depth{group="default"} 0"#,
        r#"porpoise_pool_in_use{pool="db"} 1"#,
        r#"porpoise_workers{cicd_worker_state="available"} 1"#,
        r#"cicd_pipeline_name="a \"b\\ 仓""#,
        r#"porpoise_queue_wait_seconds_count{group="default"} 2"#,
    ] {
        assert_contains(&text, line);
    }
    let failed =
        text.lines().find(|line| line.starts_with("porpoise_tasks_total") && line.contains("failure"));
    assert!(failed.is_some_and(|line| line.contains("shell") && line.ends_with(" 1")), "{text}");
    let rules = std::fs::read_to_string(RULES).unwrap();
    for name in
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("porpoise_"))
    {
        assert!(text.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "the rules use {name}");
    }
    api.cancel(&stuck.id);
    wait_until("an empty queue", || !scrape().contains(r#"depth{group="gpu"}"#));

    let Some(promtool) = porpoise_testbed::find("promtool", "the check of metrics and rules") else { return };
    let scraped = File::open(site.write("metrics", &text)).unwrap();
    for check in [
        Command::new(&promtool).args(["check", "metrics"]).stdin(scraped),
        Command::new(&promtool).args(["check", "rules", RULES]),
    ] {
        let output = check.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn metrics_reach_a_collector_over_both_protocols() {
    for protocol in ["http/protobuf", "grpc"] {
        let (site, collector) = (Site::new(), Collector::start(Mode::Keeps).unwrap());
        let variables = [("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), ("OTEL_METRIC_EXPORT_INTERVAL", "100")];
        let mut server = site.observed("server", &collector, &variables);
        server.api().submit("name: w\ntasks: { a: { noop: {} } }");
        let names = [
            "cicd.pipeline.run.duration",
            "porpoise.queue.depth",
            "porpoise.store.commits",
            "porpoise.spans.sent",
        ];
        wait_until("the metrics", || names.iter().all(|&name| collector.metrics().contains(name)));
        assert!(!server.terminate().exits(0).stderr.contains("panicked"));
    }
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_a_failure_has_its_ids() {
    let (site, collector) = (Site::embedded(), Collector::start(Mode::Keeps).unwrap());
    site.write("w.yaml", "name: w\ntasks: { 'a \"b': { shell: exit 3 } }");
    let mut command =
        site.command(&["server", "--listen", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug"]);
    let mut server = Process::spawn(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url));
    server.wait_for_line("Listening on ");
    site.cli(&["apply", "w.yaml"]).exits(0);
    let run: Value = site.cli(&["start", "w", "--wait", "--json"]).exits(1).json();
    let lines = Vec::from_iter(
        server.terminate().stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let line = lines.iter().find(|line| line["message"] == "an attempt has ended").unwrap();
    let told = ["level", "run", "task", "attempt", "reason", "trace_id"].map(|name| &line[name]);
    assert_eq!(
        json!(told),
        json!(["INFO", run["id"], "a \"b", 1, "exit code 3", run["trace_id"].as_str().unwrap()])
    );
    assert!(lines.iter().any(|line| line["message"] == "a run has started"));
}
