//! `backup`, `restore` and retention.

mod wrapped;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::api::{Run, Token};
use porpoise_schema::{RunState, TaskState};
use reqwest::Method;
use serde_json::{Map, json};

use crate::harness::{Api, Site, assert_contains, wait_until};

#[test]
fn a_backup_taken_while_a_task_runs_is_finished_by_another_installation() {
    // Where the suite runs on FoundationDB, this is one machine growing into a cluster.
    move_between(&Site::embedded(), &Site::new());
}

#[test]
fn a_backup_of_a_cluster_is_restored_on_one_machine() {
    if let Some(cluster) = Site::on_cluster("the backup of a cluster") {
        move_between(&cluster, &Site::embedded());
    }
}

fn move_between(source: &Site, target: &Site) {
    let old = source.server(&[]);
    let api = old.api();
    let done = api.submit("name: loud\ntasks: { a: { shell: seq 400000 } }").id;
    assert_eq!(api.wait(&done).state, RunState::Succeeded);
    let script = r#"[ "$PORPOISE_ATTEMPT" != 1 ] || sleep 600"#;
    let tasks = json!({"a": {"shell": script}, "b": {"needs": ["a"], "noop": {}}});
    let unfinished = api.submit(&json!({"name": "slow", "tasks": tasks}).to_string()).id;
    api.wait_for_task(&unfinished, "a", TaskState::Running);
    let token: Token =
        source.client(&old, &["token", "create", "reader", "--role", "viewer", "--json"]).json();

    let path = source.path("saved");
    let file = path.to_str().unwrap();
    source.client(&old, &["backup", file]).exits(0);
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(&source.client(&old, &["restore", file]).exits(1).stderr, "the store holds workflows");
    assert_contains(&source.client(&old, &["backup", "missing/saved"]).exits(2).stderr, "cannot write");

    let new = target.gateway(&[]);
    let _worker = target.worker(&new, &[]);
    let attached = new.api().wait_for_workers(1).remove(0);
    let mut bytes = fs::read(file).unwrap();
    target.write("cut", &bytes[..bytes.len() - 1]);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    target.write("damaged", bytes);
    assert_contains(&target.client(&new, &["restore", "cut"]).exits(2).stderr, "the backup is cut off");
    assert_contains(&target.client(&new, &["restore", "damaged"]).exits(2).stderr, "the backup is damaged");
    assert!(new.api().list::<Run>("/v1/runs").is_empty());

    target.client(&new, &["restore", file]).exits(0);
    let reader = Api::new(&new.url, &token.token.unwrap());
    assert!(reader.logs(&done, "a") == api.logs(&done, "a"));
    assert_eq!(reader.wait(&unfinished).state, RunState::Succeeded);
    assert_eq!(reader.task(&unfinished, "a").attempt, 2);
    assert_eq!(reader.wait_for_workers(1)[0].started_at, attached.started_at);
    assert_eq!(api.task(&unfinished, "a").state, TaskState::Running);
}

#[test]
fn a_backup_taken_under_load_has_every_earlier_run_and_each_finishes() {
    let (source, target) = (Site::new(), Site::embedded());
    let old = source.server(&[]);
    let api = old.api();
    // A large log makes the copy take many transactions.
    api.wait(&api.submit("name: loud\ntasks: { a: { shell: seq 800000 } }").id);
    let step = |at: u32| {
        (
            format!("t{at}"),
            json!({"needs": Vec::from_iter(at.checked_sub(4).map(|it| format!("t{it}"))), "noop": {}}),
        )
    };
    api.apply(&json!({"name": "w", "tasks": Map::from_iter((0..40).map(step))}).to_string());
    let earlier = Vec::from_iter((0..10).map(|_| api.start("w", json!({})).id));

    let path = source.path("saved");
    let mut backup = source.spawn_client(&old, &["backup", path.to_str().unwrap()]);
    wait_until("the backup to end", || {
        api.start("w", json!({}));
        !backup.is_running()
    });
    backup.wait().exits(0);
    drop(old);

    let new = target.server(&[]);
    target.client(&new, &["restore", path.to_str().unwrap()]).exits(0);
    let api = new.api();
    let runs = Vec::from_iter(api.list::<Run>("/v1/runs?workflow=w").into_iter().map(|run| run.id));
    assert!(earlier.iter().all(|run| runs.contains(run)));
    for run in runs {
        assert_eq!(api.wait(&run).state, RunState::Succeeded);
        assert!(api.tasks(&run).iter().all(|task| task.state == TaskState::Succeeded));
    }
}

#[test]
fn a_server_deletes_runs_past_its_count_and_still_knows_their_keys() {
    let site = Site::new();
    let server = site.server(&["--retain-runs", "1", "--retain-for", "30d"]);
    let api = server.api();
    api.apply("name: w\ntasks: { a: { noop: {} } }");
    let start = |key: &str| -> Run {
        let request = api.request(Method::POST, "/v1/workflows/w/runs?wait=60s");
        api.send(request.header("Idempotency-Key", key)).ok().json()
    };
    let (first, second) = (start("first"), start("second"));
    wait_until("the first run to be deleted", || api.get(&format!("/v1/runs/{}", first.id)).status == 404);
    assert_eq!(start("first").id, first.id);
    assert_eq!(Vec::from_iter(api.list::<Run>("/v1/runs").into_iter().map(|run| run.id)), [second.id]);
}
