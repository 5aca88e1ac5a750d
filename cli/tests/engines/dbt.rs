//! dbt, with DuckDB.

use porpoise_schema::RunState;
use serde_json::{Value, json};

use crate::harness::{Scene, assert_contains, wait_for};

const TESTS: &str = "
models:
  - name: cleaned
    columns: [{name: id, data_tests: [unique]}]
  - name: checked
    columns: [{name: amount, data_tests: [not_null]}]
";

#[test]
fn each_node_is_a_task_and_a_retry_builds_only_what_failed() {
    let Scene { server, site } = &Scene::new();
    let (database, amounts) = (site.path("shop.duckdb"), site.write("amounts.csv", "id,amount\n1,5\n2,\n"));
    let profile =
        json!({"shop": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": database}}}});
    for (path, text) in [
        ("dbt_project.yml", "{name: shop, profile: shop}"),
        ("profiles.yml", &profile.to_string()),
        ("seeds/orders.csv", "id\n1\n2\n"),
        ("models/inner.sql", "{{ config(materialized='ephemeral') }} select * from {{ ref('orders') }}"),
        ("models/cleaned.sql", "select id, '{{ var(\"day\") }}' as day from {{ ref('inner') }}"),
        (
            "models/checked.sql",
            &format!("select * from {{{{ ref('cleaned') }}}} join '{}' using (id)", amounts.display()),
        ),
        ("models/total.sql", "select max(day) as day, sum(amount) as amount from {{ ref('checked') }}"),
        ("models/unwanted.sql", "select nonsense"),
        ("models/tests.yml", TESTS),
        ("tests/right.sql", "select * from {{ ref('total') }} where (day, amount) <> ('2030-01-02', 12)"),
    ] {
        site.write(&format!("shop/{path}"), text);
    }
    let dbt = json!({"project": "shop", "exclude": "unwanted", "vars": {"day": "${{ run.time | date }}"}});
    site.write("w.json", json!({"name": "w", "tasks": {"marts": {"dbt": dbt}}}).to_string());
    let client = |words: &[&str]| site.client(server, words).exits(0);
    client(&["apply", "w.json"]);
    let api = server.api();
    let run = api.start("w", json!({"time": "2030-01-02T00:00:00Z"})).id;
    let nodes = || {
        let part = |run: &str, task| wait_for("the group", || api.task(run, task).child_run);
        let build = part(&part(&run, "marts"), "dbt build");
        (0..4).for_each(|_| drop(api.get(&format!("/v1/runs/{build}?wait=25s"))));
        let state = api.wait(&run).state;
        (state, Value::from_iter(api.tasks(&build).iter().map(|it| json!([it.name, it.state, it.attempt]))))
    };

    let failed = json!([
        ["orders", "succeeded", 1],
        ["cleaned", "succeeded", 1],
        ["checked", "failed", 1],
        ["total", "upstream_failed", 0]
    ]);
    assert_eq!(nodes(), (RunState::Failed, failed), "{}", client(&["logs", &run]).stdout);
    assert_contains(
        &client(&["logs", &run, "marts/dbt build/checked"]).stdout,
        "not_null_checked_amount: Got 1 result",
    );

    site.write("amounts.csv", "id,amount\n1,5\n2,7\n");
    client(&["retry", &run]);
    let mended = json!([
        ["orders", "succeeded", 1],
        ["cleaned", "succeeded", 1],
        ["checked", "succeeded", 2],
        ["total", "succeeded", 1]
    ]);
    assert_eq!(nodes(), (RunState::Succeeded, mended), "{}", client(&["logs", &run]).stdout);
    assert_contains(&client(&["logs", &run, "marts/dbt build/total"]).stdout, "PASS right");
}
