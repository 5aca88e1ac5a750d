//! The audit log has each change once, whatever becomes of the commit, the run or the store.

use std::time::Duration;

use porpoise_engine::{AuditFilter, Batch, DEFAULT_AUDIT_LIFE, Retention};
use porpoise_schema::{Project, api};
use porpoise_store::Faults;
use serde_json::json;

use crate::backups::{back_up, restore};
use crate::retention::tidy_after;
use crate::rig::{Rig, flow, tester};

fn of(projects: &[&str]) -> AuditFilter {
    AuditFilter {
        projects: Some(projects.iter().map(|it| Project::from_stored(it)).collect()),
        ..Default::default()
    }
}

async fn read(rig: &Rig, filter: &AuditFilter, limit: usize) -> Vec<api::AuditEntry> {
    let (mut all, mut cursor) = (Vec::new(), None);
    loop {
        let page = rig.engine.audit.list(filter, cursor, limit).await.unwrap();
        all.extend(page.items);
        let Some(next) = page.next else { return all };
        cursor = Some(next.parse().unwrap());
    }
}

/// Oldest first.
pub async fn actions(rig: &Rig) -> Vec<String> {
    read(rig, &AuditFilter::default(), 100).await.into_iter().rev().map(|it| it.action).collect()
}

async fn with_projects(names: &[&str]) -> Rig {
    let mut rig = Rig::new().await;
    for name in names {
        let (new, now) = (serde_json::from_value(json!({})).unwrap(), rig.tick());
        rig.engine.projects.set(&Project::from_stored(name), &new, &tester(), now).await.unwrap();
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_retried_or_lands_late_leaves_one_entry() {
    for seed in 0..20 {
        let mut rig = Rig::seeded(seed).await;
        rig.memory.set_faults(Faults { conflict: 0.2, unknown: 0.3, late: 0.2, ..Faults::default() });
        let file = json!({"name": "w", "tasks": {"a": {"approval": {"required": 2}}}});
        for _ in 0..2 {
            rig.tick();
            rig.apply(&file).await;
        }
        let starts = vec![rig.prepared(json!({}), None).await, rig.prepared(json!({}), Some("key")).await];
        let (run, batch) = (starts[0].id, Batch { starts, ..Batch::default() });
        for _ in 0..2 {
            let now = rig.tick();
            rig.engine.scheduler.dispatch(&batch, now).await.unwrap();
        }
        let now = rig.tick();
        rig.engine
            .control
            .answer_approval(run, 0, true, &tester(), &api::Verdict::default(), now)
            .await
            .unwrap();
        rig.set_paused(run, true).await;
        rig.set_paused(run, true).await;
        rig.cancel(run).await;
        rig.retry(run, json!({"dry_run": true})).await.unwrap();
        rig.retry(run, json!({})).await.unwrap();
        tokio::time::sleep(Duration::from_secs(60)).await;
        rig.memory.set_faults(Faults::default());
        let expected = "workflow.apply run.start run.start task.approve run.pause run.cancel run.retry";
        assert_eq!(actions(&rig).await.join(" "), expected, "seed {seed}");
    }
}

#[tokio::test]
async fn pages_of_any_size_give_each_entry_once_and_newest_first() {
    let mut rig = with_projects(&["a", "b", "c"]).await;
    rig.tick();
    rig.apply(flow([("t", json!({}))])).await;
    let mut batch = Batch::default();
    for _ in 0..70 {
        batch.starts.push(rig.prepared(json!({}), None).await);
    }
    let now = rig.tick();
    rig.engine.scheduler.dispatch(&batch, now).await.unwrap();
    for n in 0..300 {
        rig.tick();
        rig.set_pool(&format!("{}/p{n}", ["a", "a", "a", "b", "c"][n % 5]), 1).await;
    }

    let all = read(&rig, &AuditFilter::default(), 1000).await;
    assert!(all.len() == 374 && all.is_sorted_by(|newer, older| newer.at >= older.at));
    let some = Vec::from_iter(all.iter().filter(|it| it.project.as_deref() != Some("c")).cloned());
    for limit in [1, 7, 1000] {
        assert_eq!(read(&rig, &AuditFilter::default(), limit).await, all);
        assert_eq!(read(&rig, &of(&["a", "b", "default"]), limit).await, some);
    }
    let (since, until) = (Some(all[20].at.as_microsecond()), Some(all[9].at.as_microsecond()));
    assert_eq!(read(&rig, &AuditFilter { since, until, ..Default::default() }, 3).await, all[10..=20]);
    for (action, count) in [("run", 70), ("run.start", 70), ("ru", 0)] {
        let filter = AuditFilter { action: Some(action.into()), ..Default::default() };
        assert_eq!(read(&rig, &filter, 9).await.len(), count);
    }
}

#[tokio::test]
async fn an_entry_says_which_tasks_a_start_skipped_and_a_retry_chose() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({})), ("b", json!({}))])).await;
    let run = rig.start(json!({"skip": ["a"]})).await;
    rig.cancel(run).await;
    rig.retry(run, json!({"from": ["b"]})).await.unwrap();
    let filter = AuditFilter { target: Some(run.to_string()), ..Default::default() };
    let details = Vec::from_iter(read(&rig, &filter, 10).await.into_iter().filter_map(|it| it.detail));
    assert_eq!(details, ["from b, on version 1", "w, skipping a"]);
}

#[tokio::test]
async fn a_projects_page_costs_the_same_whatever_others_have_done() {
    let mut rig = with_projects(&["quiet"]).await;
    let mut costs = Vec::new();
    for _ in 0..2 {
        let before = rig.engine.store().stats();
        assert_eq!(read(&rig, &of(&["quiet"]), 100).await.len(), 1);
        costs.push((rig.engine.store().stats() - before).keys_read);
        for _ in 0..500 {
            rig.tick();
            rig.set_pool("busy", 1).await;
        }
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn entries_outlive_their_runs_and_workflows_and_go_at_their_own_age() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("t", json!({}))])).await;
    rig.tick();
    let run = rig.start(json!({})).await;
    rig.cancel(run).await;
    tidy_after(&mut rig, DEFAULT_AUDIT_LIFE, Retention { age: Some(Duration::ZERO), runs: None }).await;
    rig.engine.workflows.delete("w", &tester(), rig.now).await.unwrap();
    assert!(rig.engine.runs.get(run).await.is_err());
    assert_eq!(actions(&rig).await, ["workflow.apply", "run.start", "run.cancel", "workflow.delete"]);

    rig.engine.retention.delete_old_entries(DEFAULT_AUDIT_LIFE, rig.now).await.unwrap();
    assert_eq!(actions(&rig).await, ["run.cancel", "workflow.delete"]);
    assert_eq!(read(&rig, &of(&["default"]), 10).await.len(), 2);
}

#[tokio::test]
async fn a_restore_adds_the_backups_entries_to_the_stores_own_and_doubles_none() {
    let mut saved = Rig::new().await;
    saved.tick();
    saved.set_pool("old", 1).await;
    let file = back_up(&saved.engine).await;

    let mut rig = Rig::new().await;
    rig.pass(Duration::from_secs(1)).await;
    rig.set_pool("own", 1).await;
    for holder in [1, 2] {
        restore(&rig.engine, &file, holder).await.unwrap();
    }
    let mut found = actions(&rig).await;
    found.sort();
    assert_eq!(found, ["pool.set", "pool.set", "store.backup", "store.restore"]);
}

#[tokio::test]
async fn reading_many_projects_costs_no_more_than_their_entries_and_their_number() {
    let names = Vec::from_iter((0..200).map(|n| format!("p{n}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut rig = with_projects(&names).await;
    for n in 0..400 {
        rig.tick();
        rig.set_pool(&format!("p{}/db", n % 200), 1).await;
    }
    let before = rig.engine.store().stats();
    let found = read(&rig, &of(&names), 1000).await;
    let cost = rig.engine.store().stats() - before;
    assert_eq!(found, read(&rig, &AuditFilter::default(), 1000).await);
    assert!(found.len() == 600 && cost.keys_read <= 2 * 600, "{cost:?}");
}
