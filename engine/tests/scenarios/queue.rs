use std::time::Duration;

use porpoise_engine::{Batch, Offer};
use porpoise_schema::{Project, api::NewProject};
use serde_json::json;

use crate::rig::{Rig, flow, name, names, succeeded, tester};

#[tokio::test]
async fn claims_follow_run_priority_then_age_then_task_priority_then_order() {
    let mut rig = Rig::new().await;
    let mut source =
        flow([("low", json!({"priority": "low"})), ("one", json!({"group": "etl"})), ("two", json!({}))]);
    source["tasks"]["top"] = json!({"priority": "highest", "shell": "true"});
    rig.apply(source).await;
    let mut runs = Vec::new();
    for priority in ["medium", "lowest", "high", "medium", "highest"] {
        runs.push(rig.start(json!({"priority": priority})).await);
    }
    let worker = rig.worker_with(3, |worker| worker.groups.push("etl".into())).await;
    let mut order = Vec::new();
    rig.drain(&worker, |claim| {
        order.push((claim.attempt.run, name(claim).to_owned()));
        succeeded(claim)
    })
    .await;
    let expected = [4, 2, 0, 3, 1]
        .into_iter()
        .flat_map(|run| ["top", "one", "two", "low"].map(|task| (runs[run], task.to_owned())));
    assert_eq!(order, expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn a_successor_does_not_pass_what_outranks_it_in_the_queue() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.run_of(flow([("a", json!({})), ("b", json!({"needs": ["a"]}))])).await;
    let a = rig.turn(&worker, []).await;
    let urgent = rig.start(json!({"priority": "high"})).await;
    assert_eq!(rig.turn(&worker, a.iter().map(succeeded)).await[0].attempt.run, urgent);
}

#[tokio::test]
async fn a_fan_out_of_several_pages_queues_its_most_urgent_task_first() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.run_of(flow((0..5000).map(|n| (n, json!({"priority": if n == 4999 { "high" } else { "medium" }})))))
        .await;
    assert_eq!(names(&rig.turn(&worker, []).await), ["4999"]);
}

#[tokio::test]
async fn tasks_that_no_worker_can_run_hold_up_no_others_and_say_why() {
    let mut rig = Rig::new().await;
    let worker = rig.worker_with(1, |worker| worker.task_types = vec!["shell".into(), "noop".into()]).await;
    let mut source = flow((0..1500).map(|n| (n, json!({"group": "gpu"}))));
    (0..1500).for_each(|n| source["tasks"][format!("py{n}")] = json!({"python": "pass"}));
    source["tasks"]["call"] = json!({"function": "etl:f"});
    source["tasks"]["needy"] = json!({"python": "pass", "interpreter": ["python3"], "requirements": ["a"]});
    source["tasks"]["plain"] = json!({"shell": "true", "priority": "lowest"});
    let run = rig.run_of(source).await;
    rig.settle().await;

    let before = rig.engine.store().stats();
    assert_eq!(names(&rig.turn(&worker, []).await), ["plain"]);
    assert!((rig.engine.store().stats() - before).keys_read < 20, "the blocked ones are not read");
    assert_eq!(rig.reason(run, "7").await, "no worker serves group gpu");
    assert_eq!(
        rig.reason(run, "py7").await,
        "no worker in group default runs python tasks: none has python3 on its PATH"
    );
    let lack = "none has both python3 on its PATH and a release of Porpoise that runs them";
    for (task, kind) in [("call", "function tasks"), ("needy", "python tasks with `requirements`")] {
        assert_eq!(rig.reason(run, task).await, format!("no worker in group default runs {kind}: {lack}"));
    }
}

#[tokio::test]
async fn a_queued_task_says_what_keeps_each_worker_from_it() {
    let mut rig = Rig::new().await;
    let run = rig.run_of(flow([("a", json!({})), ("b", json!({})), ("c", json!({"delay": "90s"}))])).await;
    rig.worker(1).await;
    rig.pass(Duration::from_secs(20)).await;
    let full = rig.worker(1).await;
    assert_eq!(
        rig.reason(run, "b").await,
        "worker w2 has a free slot and is taking tasks in order of priority"
    );
    rig.turn(&full, []).await;
    rig.worker_with(8, |worker| {
        (worker.status.capacity, worker.status.limited_by) = (0, "load average 9.1 is over 4.0".into())
    })
    .await;
    assert_eq!(
        rig.reason(run, "b").await,
        "no worker in group default can take it now: \
         w1 has not been heard from since 2030-01-01T00:00:00Z, and counts as lost after 1m; \
         w2 is full (1 of 1 slots in use); \
         w3 is held back, load average 9.1 is over 4.0 (0 of 8 slots in use)"
    );
    assert_eq!(rig.reason(run, "c").await, "delayed until 2030-01-01T00:01:30.000Z");
    assert_eq!(rig.task(run, "a").await.reason, None);
}

#[tokio::test]
async fn work_is_spread_over_the_workers_with_the_most_room() {
    let mut rig = Rig::new().await;
    let offers = vec![rig.worker(4).await, rig.worker(4).await, rig.worker(1).await];
    rig.run_of(flow((0..6).map(|n| (n, json!({}))))).await;
    let claims = rig
        .engine
        .scheduler
        .dispatch(&Batch { offers: offers.clone(), ..Batch::default() }, rig.now)
        .await
        .unwrap()
        .claims;
    let count =
        |offer: &porpoise_engine::Offer| claims.iter().filter(|claim| claim.session == offer.session).count();
    assert_eq!(offers.iter().map(count).collect::<Vec<_>>(), [3, 3, 0]);
}

#[tokio::test]
async fn a_wide_run_does_not_use_up_the_budget_of_an_urgent_one_in_its_batch() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(flow((0..3000).map(|n| (n, json!({}))))).await;
    let starts = vec![
        rig.prepared(json!({"priority": "lowest"}), None).await,
        rig.prepared(json!({"priority": "highest"}), None).await,
    ];
    let batch = Batch { starts, reports: vec![], offers: vec![worker], ..Batch::default() };
    assert_eq!(
        rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims[0].attempt.run,
        batch.starts[1].id
    );
}

#[tokio::test]
async fn slots_that_a_gateway_took_to_be_full_go_to_the_best_tasks_too() {
    for has_projects in [false, true] {
        let mut rig = Rig::new().await;
        if has_projects {
            let (other, settings) = (Project::from_stored("other"), NewProject::default());
            rig.engine.projects.set(&other, &settings, &tester(), rig.now).await.unwrap();
        }
        let queued = rig.run_of(flow((0..3).map(|task| (task, json!({}))))).await;
        let worker = rig.worker(3).await;
        let (start, stale) =
            (rig.prepared(json!({"priority": "low"}), None).await, Offer { held: 2, ..worker.clone() });
        let first = rig.commit(&Batch { starts: vec![start], offers: vec![stale], ..Batch::default() }).await;
        assert!(first.more);
        let claims = [first.claims, rig.turn(&worker, []).await].concat();
        assert_eq!(Vec::from_iter(claims.iter().map(|claim| claim.attempt.run)), [queued; 3]);
    }
}
