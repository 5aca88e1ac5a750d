//! The shipped rules, unchanged, in a real Prometheus that tells a real Alertmanager.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use porpoise_testbed::Server;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::RULES;
use crate::harness::{Gateway, Mock, Site, answer};

const TEST: &str = "the firing of the shipped rules";
const LIMIT: Duration = Duration::from_secs(30 * 60);

fn target(gateway: &Gateway) -> Value {
    json!({"targets": [gateway.url.trim_start_matches("http://")]})
}

#[test]
#[ignore = "one rule waits for 20 minutes; needs FoundationDB, `prometheus` and `prometheus-alertmanager`"]
fn every_shipped_rule_fires_for_its_cause_and_none_before() {
    let (site, mut storeless) = (Site::on_cluster(TEST).unwrap(), Site::on_cluster(TEST).unwrap());
    storeless.token.clone_from(&site.token);
    let (receiver, down) =
        (Mock::new(|_, it| answer(it, "200 OK", "")), Mock::new(|_, it| answer(it, "400 No", "")));
    let mut command = site.command(&["gateway"]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &down.url);
    let (gateway, mut doomed, cut_off) = (site.serve(command), site.gateway(&[]), storeless.gateway(&[]));
    let mut worker = site.worker(&gateway, &[]);
    let route = json!({"receiver": "test", "group_by": ["alertname"], "group_wait": "0s"});
    let config =
        json!({"route": route, "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url}]}]});
    let alertmanager = Server::alertmanager(TEST, &config.to_string()).unwrap();
    let targets = [&gateway, &doomed, &cut_off].map(target);
    let config = json!({
        "global": {"scrape_interval": "10s", "evaluation_interval": "5s"},
        "rule_files": [RULES],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.url.trim_start_matches("http://")]}]}]},
        "scrape_configs": [{"job_name": "porpoise", "authorization": {"credentials": site.token}, "static_configs": targets}],
    });
    let _prometheus = Server::prometheus(TEST, &config.to_string()).unwrap();
    let fired = || {
        let bodies =
            receiver.requests("POST").into_iter().map(|it| it.split_once("\r\n\r\n").unwrap().1.to_owned());
        let names =
            bodies.map(|it| serde_json::from_str::<Value>(&it).unwrap()["groupLabels"]["alertname"].clone());
        BTreeSet::from_iter(names.map(|name| name.as_str().unwrap().to_owned()))
    };
    sleep(Duration::from_secs(40));
    assert_eq!(fired(), BTreeSet::new());

    doomed.kill();
    storeless.cluster().kill();
    let api = gateway.api();
    api.submit("name: stuck\ngroup: gpu\ndeadline: 1s\ntasks: {a: {noop: {}}}");
    site.client(&gateway, &["channel", "set", "ops", &down.url]).exits(0);
    site.client(&gateway, &["alert", "set", "all", "--on", "failure", "--to", "ops"]).exits(0);
    api.wait(&api.submit("name: bad\ntasks: {a: {shell: exit 1}}").id);
    worker.signal(Signal::STOP);
    let began = Instant::now();
    while !fired().contains("PorpoiseWorkerSilent") && began.elapsed() < Duration::from_secs(120) {
        sleep(Duration::from_secs(1));
    }
    worker.signal(Signal::CONT);
    api.apply("name: tick\nschedule: {cron: '*/2 * * * * *', missed: all}\ntasks: {a: {noop: {}}}");
    sleep(Duration::from_secs(20));
    site.cluster().kill();
    sleep(Duration::from_secs(100));
    site.cluster().restart().unwrap();
    let store = Pid::from_raw(site.cluster().pid() as i32).unwrap();

    let rules = std::fs::read_to_string(RULES).unwrap();
    let all = BTreeSet::from_iter(
        rules.lines().filter_map(|line| Some(line.split_once("- alert: ")?.1.to_owned())),
    );
    while fired() != all && began.elapsed() < LIMIT {
        if !fired().contains("PorpoiseCommitsSlow") {
            kill_process(store, Signal::STOP).unwrap();
            sleep(Duration::from_millis(400));
            kill_process(store, Signal::CONT).unwrap();
        }
        // Short, so that the next freeze finds a commit under way.
        sleep(Duration::from_millis(50));
    }
    assert_eq!(fired(), all);
}
