use std::time::Duration;

use futures::future::join_all;
use porpoise_engine::{BACKFILL_LIFE, Batch, SessionEnd, Shards, Signal, repair};
use porpoise_schema::{Actor, Project, keys, record::Outcome};
use porpoise_store::{Faults, Loss};
use serde_json::json;

use super::{count, distant, owners, wide};
use crate::backups::{back_up, end_lost_sessions, restore};
use crate::retention::{KEEP_NONE, all_keys, tidy_after};
use crate::rig::{Rig, assert_mentions, ended, succeeded};

#[tokio::test]
async fn a_limit_holds_tasks_back_says_so_and_leaves_the_slots_to_others() {
    for project in ["finance", "default"] {
        let mut rig = Rig::new().await;
        let run = rig.backlog(project, json!({"limit": 0, "weight": 100}), 20).await;
        rig.backlog("sales", json!({}), 4).await;
        let worker = rig.shared_worker(10).await;
        assert_eq!(owners(&rig.turn(&worker, []).await), "sales sales sales sales");
        assert_mentions(rig.reason(run, "9").await, "has a limit of 0, which holds all its tasks");

        let before = rig.engine.signals.read(Signal::Ready).await.unwrap();
        rig.set_project(project, json!({"limit": 2})).await;
        assert_ne!(rig.engine.signals.read(Signal::Ready).await.unwrap(), before, "no gateway is woken");
        let claims = rig.turn(&worker, []).await;
        assert_eq!((claims.len(), rig.counts(project).await), (2, (2, 18)));
        assert_eq!(
            rig.reason(run, "9").await,
            format!(
                "project {project} is at its limit, with 2 of 2 tasks running: \
                 an admin raises it with `porpoise project set {project} --limit N`"
            )
        );
        assert_eq!(rig.turn(&worker, [succeeded(&claims[0])]).await.len(), 1);
        rig.set_project(project, json!({})).await;
        assert_eq!(rig.turn(&worker, []).await.len(), 4);
    }
}

#[tokio::test]
async fn a_limit_counts_what_was_running_before_it_and_before_any_project() {
    let mut rig = Rig::new().await;
    rig.run_of(wide(20, json!({}))).await;
    let worker = rig.shared_worker(5).await;
    let claims = rig.turn(&worker, []).await;
    assert_eq!(rig.counts("default").await, (5, 15));
    rig.set_project("default", json!({"limit": 3})).await;
    assert_eq!(rig.turn(&worker, claims[..2].iter().map(succeeded)).await.len(), 0);
    assert_eq!(rig.turn(&worker, claims[2..].iter().map(succeeded)).await.len(), 3);
    assert_eq!(rig.counts("default").await, (3, 12));
}

#[tokio::test(start_paused = true)]
async fn gateways_that_race_keep_to_a_limit_and_do_not_conflict_without_one() {
    for (settings, most, may_conflict) in [(json!({"limit": 3}), 3, true), (json!({}), 8, false)] {
        let mut rig = Rig::new().await;
        rig.set_project("a", settings).await;
        rig.backlog("rival", json!({}), 1).await;
        let mut gateways = Vec::new();
        for group in ["g1", "g2", "g3", "g4"] {
            rig.run_in("a", wide(5, json!({"group": group})), json!({})).await;
            let offer =
                rig.worker_with(2, |it| (it.projects, it.groups) = (vec!["*".into()], vec![group.into()]));
            gateways
                .push((Batch { offers: vec![offer.await], ..Batch::default() }, rig.other_engine().await));
        }
        rig.memory.set_faults(Faults { latency: Duration::from_millis(5), ..Faults::default() });
        join_all(gateways.iter().map(|(batch, engine)| engine.scheduler.dispatch(batch, rig.now))).await;
        let conflicts: u64 = gateways.iter().map(|(_, engine)| engine.store().stats().conflicts).sum();
        assert_eq!((rig.counts("a").await.0, conflicts > 0), (most, may_conflict));
    }
}

#[tokio::test]
async fn a_place_under_a_limit_comes_back_however_an_attempt_ends() {
    for how in ["lost", "cancelled", "quarantined", "abandoned", "restored"] {
        let mut rig = Rig::new().await;
        let first = rig.backlog("a", json!({"limit": 2}), 3).await;
        let worker = rig.shared_worker(4).await;
        let claims = rig.turn(&worker, []).await;
        rig.run_in("a", wide(3, json!({})), json!({})).await;
        let full = porpoise_engine::Offer { capacity: 0, ..worker.clone() };
        if matches!(how, "quarantined" | "abandoned") {
            rig.overwrite(keys::run(first), b"\xff\xff").await;
        }
        if matches!(how, "cancelled" | "abandoned") {
            rig.cancel(first).await;
            assert_eq!(rig.counts("a").await, (2, 3), "{how}: its processes are still there");
        }
        match how {
            "lost" => _ = rig.engine.sessions.end(worker.session, SessionEnd::Dead, rig.now).await.unwrap(),
            "restored" => {
                let file = back_up(&rig.engine).await;
                rig = Rig::new().await;
                restore(&rig.engine, &file, 2).await.unwrap();
                end_lost_sessions(&rig).await;
            }
            _ => _ = rig.turn(&full, claims.iter().map(|claim| ended(claim, Outcome::Cancelled))).await,
        }
        assert_eq!(rig.counts("a").await.0, 0, "{how}");
        let other = rig.shared_worker(4).await;
        let claimed = rig.turn(&other, []).await.len() + rig.turn(&other, []).await.len();
        assert_eq!((claimed, rig.counts("a").await.0), (2, 2), "{how}");
    }
}

#[tokio::test]
async fn a_repair_keeps_limits_and_claimed_groups() {
    let claimed = keys::claimed_group("vault")..keys::claimants("vault").end;
    for (lost, still_running) in [(claimed, 2), (keys::shares(), 0), (keys::backlogs(), 0)] {
        let mut rig = Rig::new().await;
        rig.backlog("a", json!({"limit": 2, "groups": ["vault"]}), 3).await;
        let worker = rig.shared_worker(2).await;
        rig.turn(&worker, []).await;
        let clear = rig.engine.store().transact(|tx| {
            tx.clear_range(lost.clone());
            async { Ok::<_, porpoise_engine::Error>(()) }
        });
        clear.await.unwrap();
        repair(rig.engine.store().clone(), &Loss { ranges: vec![lost], ..Loss::default() }, rig.now)
            .await
            .unwrap();
        assert_eq!(rig.counts("a").await.0, still_running);

        for project in ["a", "default"] {
            rig.run_in(project, wide(3, json!({})), json!({})).await;
        }
        let own = rig.worker_for(9, &["*"], &["vault"]).await;
        let claims = rig.turn(&own, []).await;
        assert_eq!((count(&claims, "default"), rig.counts("a").await.0), (0, 2));
    }
}

#[tokio::test]
async fn retention_spares_what_waits_and_leaves_nothing_of_shares() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({"limit": 1, "groups": ["vault"]}), 5).await;
    rig.backlog("b", json!({"weight": 2}), 5).await;
    rig.set_project("c", json!({})).await;
    let unserved = rig.run_in("c", wide(5, json!({"group": "nowhere"})), json!({})).await;
    let worker = rig.shared_worker(2).await;
    let claims = rig.turn(&worker, []).await;
    tidy_after(&mut rig, Duration::ZERO, KEEP_NONE).await;
    let full = porpoise_engine::Offer { capacity: 0, ..worker.clone() };
    rig.turn(&full, claims.iter().map(succeeded)).await;
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 8);
    rig.cancel(unserved).await;

    let by = Actor::named("tester");
    for project in ["a", "b", "c"].map(Project::from_stored) {
        rig.engine.workflows.delete(&project.qualify("w"), &by, rig.now).await.unwrap();
        rig.engine.projects.delete(&project, &by, rig.now).await.unwrap();
    }
    tidy_after(&mut rig, BACKFILL_LIFE, KEEP_NONE).await;
    let ranges = [keys::sharing()..keys::claimants("vault").end, keys::queue_depths(), keys::all_ready()];
    let left = Vec::from_iter(
        all_keys(&rig).await.into_iter().filter(|key| ranges.iter().any(|it| it.contains(key))),
    );
    assert_eq!(left, Vec::<Vec<u8>>::new());
}

#[tokio::test(start_paused = true)]
async fn queuing_races_claims_only_at_the_limit_and_no_task_is_forgotten() {
    // How many of two places are taken when the slow commit begins, and when it ends.
    for (before, after, conflicts) in [(0, 1, 0), (0, 2, 0), (1, 0, 0), (2, 0, 1)] {
        let mut rig = Rig::new().await;
        rig.backlog("a", json!({"limit": 2}), 2).await;
        let worker = rig.shared_worker(2).await;
        let up_to = |capacity| porpoise_engine::Offer { capacity, ..worker.clone() };
        let claims = rig.turn(&up_to(before), []).await;
        let batch = Batch { starts: vec![rig.prepared_of("a/w").await], ..Batch::default() };
        let slow = distant::engine(&rig, Duration::from_millis(10)).await;
        // As any gateway has. With the rig's shard, its first entry in the backlog would have the same key as the rig's.
        slow.scheduler.set_shards(Shards::new(1, []));
        let meanwhile = async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            rig.turn(&up_to(after), claims.iter().map(succeeded)).await
        };
        let (started, later) = tokio::join!(slow.scheduler.dispatch(&batch, rig.now), meanwhile);
        started.unwrap();
        assert_eq!(slow.store().stats().conflicts, conflicts, "from {before} to {after}");

        rig.turn(&up_to(0), later.iter().map(succeeded)).await;
        assert_eq!(rig.drain(&worker, succeeded).await.len() as u32, 4 - before - after);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_queued_at_the_limit_during_the_last_release_is_not_forgotten() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({"limit": 1}), 1).await;
    let worker = rig.shared_worker(1).await;
    let reports = rig.turn(&worker, []).await.iter().map(succeeded).collect();
    let release = Batch { reports, offers: vec![worker.clone()], ..Batch::default() };
    let start = Batch { starts: vec![rig.prepared_of("a/w").await], ..Batch::default() };
    let slow = distant::engine(&rig, Duration::from_millis(10)).await;
    let meanwhile = async {
        tokio::time::sleep(Duration::from_millis(5)).await;
        rig.commit(&start).await
    };
    let (released, _) = tokio::join!(slow.scheduler.dispatch(&release, rig.now), meanwhile);
    assert_eq!(released.unwrap().claims.len() + rig.turn(&worker, []).await.len(), 1);
}

#[tokio::test]
async fn a_place_under_a_limit_stays_with_a_gateway_while_that_has_tasks_for_it() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({"limit": 1}), 2).await;
    let (here, there) = (rig.shared_worker(1).await, rig.worker_for(1, &["*"], &["etl"]).await);
    let first = rig.turn(&here, []).await;
    let urgent = rig.run_in("a", wide(1, json!({"group": "etl"})), json!({"priority": "high"})).await;
    let second = rig.turn(&here, first.iter().map(succeeded)).await;
    assert_eq!((second.len(), rig.turn(&there, []).await.len()), (1, 0));

    let before = rig.engine.signals.read(Signal::Ready).await.unwrap();
    rig.turn(&here, second.iter().map(succeeded)).await;
    assert_ne!(rig.engine.signals.read(Signal::Ready).await.unwrap(), before, "no gateway is woken");
    assert_eq!(rig.turn(&there, []).await[0].attempt.run, urgent);
}

#[tokio::test]
async fn setting_a_project_gives_back_the_place_of_an_attempt_whose_record_was_damaged() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({"limit": 2}), 9).await;
    let worker = rig.shared_worker(4).await;
    let claims = rig.turn(&worker, []).await;
    rig.overwrite(keys::held(worker.session, claims[0].attempt), b"\xff\xff").await;
    rig.set_project("a", json!({"limit": 2})).await;
    assert_eq!(rig.turn(&worker, []).await.len(), 0, "it is still running");
    assert_eq!(rig.turn(&worker, [succeeded(&claims[0])]).await.len(), 0);

    rig.set_project("a", json!({"limit": 2})).await;
    assert_eq!((rig.turn(&worker, []).await.len(), rig.counts("a").await.0), (1, 2));
    rig.backlog("default", json!({"limit": 1}), 9).await;
    assert_eq!(owners(&rig.turn(&worker, []).await), "default");
}
