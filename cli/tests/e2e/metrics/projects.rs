//! What metrics and spans tell of projects, and to whom.

use porpoise_schema::TaskState;
use porpoise_testbed::{Collector, Mode, attribute};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Gateway, Site, assert_contains, wait_for};

/// Applies a workflow of the task `t` in a project, and gives the id of a run of it.
fn start(site: &Site, server: &Gateway, project: &str, name: &str, task: Value) -> String {
    site.write("w.json", json!({"name": name, "tasks": {"t": task}}).to_string());
    site.client(server, &["apply", "w.json", "--project", project]).exits(0);
    let run: Value = site.client(server, &["start", name, "--project", project, "--json"]).exits(0).json();
    run["id"].as_str().unwrap().into()
}

#[test]
fn a_caller_is_shown_the_series_of_its_own_projects() {
    let site = Site::new();
    let server = &site.server(&[]);
    let api = server.api();
    site.client(server, &["project", "set", "finance", "--group", "vault"]).exits(0);
    site.client(server, &["project", "set", "sales"]).exits(0);
    let _claimed = site.worker(server, &["--name", "vault-1", "--group", "vault", "--exclusive"]);
    api.wait_for_workers(2);
    for project in ["default", "finance", "sales"] {
        let [pool, group, name] = ["pool", "group", "flow"].map(|it| format!("{it}-of-{project}"));
        site.client(server, &["pool", "set", &pool, "2", "--project", project]).exits(0);
        api.wait(&start(&site, server, project, &name, json!({"noop": {}})));
        let stuck = start(&site, server, project, "stuck", json!({"noop": {}, "group": group}));
        api.wait_for_task(&stuck, "t", TaskState::Queued);
    }
    let viewer = |name: &str, projects: Value| {
        let body = json!({"name": name, "role": "viewer", "projects": projects});
        let token: Value = api.send(api.request(Method::POST, "/v1/tokens").json(&body)).ok().json();
        Api::new(&server.url, token["token"].as_str().unwrap())
    };
    let (finance, default, all) =
        (viewer("f", json!(["finance"])), viewer("d", json!(["default"])), viewer("a", json!(["*"])));

    let whole = wait_for("all queues", || {
        Some(all.get("/metrics").ok().text).filter(|it| it.contains("group-of-sales"))
    });
    for part in
        ["flow-of-default", "flow-of-finance", "pool-of-sales", "vault-1", "porpoise_store_commits_total"]
    {
        assert_contains(&whole, part);
    }
    for text in [finance.get("/metrics").ok().text, all.get("/metrics?project=finance").ok().text] {
        let mut series = text.lines().filter(|line| !line.starts_with('#') && !line.is_empty());
        assert!(series.all(|line| line.contains(r#"project="finance""#)), "{text}");
        for part in [
            r#"cicd_pipeline_name="flow-of-finance""#,
            r#"pool="pool-of-finance""#,
            r#"group="group-of-finance""#,
        ] {
            assert_contains(&text, part);
        }
        assert!(!text.contains("porpoise_store") && !text.contains("porpoise_worker"), "{text}");
    }
    let text = default.get("/metrics").ok().text;
    for part in [
        r#"porpoise_queue_depth{group="group-of-default"} 1"#,
        "porpoise_worker_slots{",
        "porpoise_store_commits_total",
    ] {
        assert_contains(&text, part);
    }
    assert!(["finance", "sales", "vault", "project="].iter().all(|word| !text.contains(word)), "{text}");
    assert_eq!(finance.get("/metrics?project=sales").status, 403);
}

#[test]
fn every_span_names_its_project_and_a_run_its_plain_workflow() {
    let (site, collector) = (Site::new(), Collector::start(Mode::Keeps).unwrap());
    let server = &site.observed("server", &collector, &[]);
    site.client(server, &["project", "set", "finance"]).exits(0);
    start(&site, server, "finance", "close", json!({"shell": "true"}));
    let spans = wait_for("the spans", || Some(collector.spans()).filter(|spans| spans.len() >= 4));
    assert!(spans.iter().any(|span| span.name == "RUN close"), "{spans:?}");
    for span in &spans {
        assert_eq!(attribute(&span.attributes, "porpoise.project").as_deref(), Some("finance"), "{span:?}");
    }
}
