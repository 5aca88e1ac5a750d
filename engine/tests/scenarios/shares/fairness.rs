use std::collections::BTreeMap;
use std::time::Duration;

use porpoise_engine::{Batch, Claim, Offer};
use serde_json::json;

use super::{chain, count, owners, wide};
use crate::rig::{Rig, flow, name, succeeded};

/// Lets `worker` work until `end`, on tasks that take each project's `lengths`. All are in milliseconds. Gives each
/// project's percentage of the slots' time.
async fn play(rig: &mut Rig, worker: &Offer, lengths: &[(&str, u64)], end: u64) -> Vec<u64> {
    let (mut now, mut used, mut running) = (0, vec![0; lengths.len()], BTreeMap::<u64, Vec<Claim>>::new());
    while now < end {
        let ended = running.remove(&now).unwrap_or_default();
        for claim in rig.turn(worker, ended.iter().map(succeeded)).await {
            let project = lengths.iter().position(|it| it.0 == claim.plan.project.as_str()).unwrap();
            used[project] += lengths[project].1.min(end - now);
            running.entry(now + lengths[project].1).or_default().push(claim);
        }
        let next = *running.keys().next().unwrap();
        (rig.now, now) = (rig.now.after(Duration::from_millis(next - now)), next);
    }
    assert_eq!(used.iter().sum::<u64>(), end * u64::from(worker.capacity), "a slot was left empty");
    used.iter().map(|time| 100 * time / (end * u64::from(worker.capacity))).collect()
}

#[tokio::test]
async fn slots_follow_weights_however_few_they_are_and_however_long_tasks_take() {
    // Slots, the lengths of the tasks of a weight of 3 and of a weight of 1, and the time.
    let cases = [
        (1, 5, 5, 500),
        (2, 5, 5, 400),
        (3, 200, 200, 12_000),
        (500, 1000, 1000, 2000),
        (1, 100, 1000, 24_000),
        (1, 1000, 100, 48_000),
        (8, 100, 3000, 12_000),
        (8, 3000, 100, 12_000),
    ];
    for (slots, heavy, light, end) in cases {
        let mut rig = Rig::new().await;
        rig.backlog("heavy", json!({"weight": 3}), 1000).await;
        rig.run_in("default", wide(1000, json!({})), json!({"priority": "highest"})).await;
        let worker = rig.shared_worker(slots).await;
        let shares = play(&mut rig, &worker, &[("heavy", heavy), ("default", light)], end).await;
        assert!(shares[0].abs_diff(75) <= 4, "{shares:?} of {slots} slots, at {heavy} and {light} ms");
    }
}

#[tokio::test]
async fn a_successor_waits_for_its_projects_turn() {
    let mut rig = Rig::new().await;
    for project in ["a", "b"] {
        rig.set_project(project, json!({})).await;
        rig.run_in(project, chain(3), json!({})).await;
    }
    let (worker, mut order) = (rig.shared_worker(1).await, Vec::new());
    rig.drain(&worker, |claim| succeeded(order.push_mut(claim.clone()))).await;
    assert_eq!(owners(&order), "a b a b a b");
}

#[tokio::test]
async fn an_idle_project_leaves_its_share_to_others_and_gains_nothing_by_it() {
    let mut rig = Rig::new().await;
    rig.set_project("late", json!({})).await;
    rig.backlog("a", json!({}), 200).await;
    rig.backlog("b", json!({}), 200).await;
    let (worker, mut claims) = (rig.shared_worker(6).await, Vec::new());
    for _ in 0..30 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        assert_eq!((count(&claims, "a"), count(&claims, "b")), (3, 3));
    }
    rig.run_in("late", wide(50, json!({})), json!({})).await;
    let mut all = Vec::new();
    for _ in 0..10 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        all.extend(claims.clone());
    }
    assert!(count(&all, "late").abs_diff(20) <= 1, "{}", owners(&all));
}

#[tokio::test]
async fn a_newcomer_gets_each_slot_that_comes_free_until_it_has_its_share() {
    let mut rig = Rig::new().await;
    rig.run_of(wide(100, json!({}))).await;
    let worker = rig.shared_worker(8).await;
    let earlier = rig.turn(&worker, []).await;
    rig.backlog("new", json!({}), 100).await;
    let mut later = Vec::new();
    for claim in &earlier {
        later.extend(rig.turn(&worker, [succeeded(claim)]).await);
    }
    assert_eq!(owners(&later[..4]), "new new new new");
    assert_eq!(count(&later, "new"), 4);
}

#[tokio::test]
async fn more_projects_than_slots_take_turns() {
    let mut rig = Rig::new().await;
    let projects = Vec::from_iter((0..40).map(|number| format!("p{number}")));
    for project in &projects {
        rig.backlog(project, json!({"weight": if project == "p7" { 10 } else { 1 }}), 60).await;
    }
    let (worker, mut claims, mut all) = (rig.shared_worker(7).await, Vec::new(), Vec::new());
    for _ in 0..28 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        all.extend(claims.clone());
    }
    for project in &projects {
        let (fair, slack) = if project == "p7" { (40, 10) } else { (4, 1) };
        assert!(count(&all, project).abs_diff(fair) <= slack, "{project} in {}", owners(&all));
    }
}

#[tokio::test]
async fn among_many_projects_only_quick_tasks_go_in_batches_and_weights_still_hold() {
    for (projects, length, first_sizes) in [(20, 1, [3, 8, 10]), (20, 1000, [3, 3, 3]), (15, 1, [4, 4, 4])] {
        let mut rig = Rig::new().await;
        for number in 0..projects {
            let weight = if number == 7 { 3 } else { 1 };
            rig.backlog(&format!("p{number}"), json!({"weight": weight}), 150 * weight).await;
        }
        let (worker, mut claims, mut all) = (rig.shared_worker(64).await, Vec::new(), Vec::new());
        let mut sizes = Vec::new();
        while all.len() < 100 * (projects + 2) {
            rig.now = rig.now.after(Duration::from_millis(length));
            claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
            sizes.extend(Some(count(&claims, "p10")).filter(|&size| size > 0));
            all.extend(claims.clone());
        }
        assert_eq!(sizes[..3], first_sizes);
        let (most, each) = (sizes.into_iter().max().unwrap(), all.len() / (projects + 2));
        for number in 0..projects {
            let (weight, got) = (if number == 7 { 3 } else { 1 }, count(&all, &format!("p{number}")));
            assert!(got.abs_diff(each * weight) <= most * weight, "p{number} ran {got} of {length} ms");
        }
    }
}

#[tokio::test]
async fn quick_tasks_that_came_one_at_a_time_earn_only_a_small_batch() {
    let mut rig = Rig::new().await;
    let mut source = wide(40, json!({"needs": ["b"]}));
    source["tasks"]["a"] = json!({"shell": "true"});
    source["tasks"]["b"] = json!({"needs": ["a"], "shell": "true"});
    rig.set_project("chain", json!({})).await;
    rig.run_in("chain", source, json!({})).await;
    for number in 0..40 {
        rig.backlog(&format!("p{number}"), json!({}), 40).await;
    }
    let (worker, mut claims, mut sizes) = (rig.shared_worker(64).await, Vec::new(), Vec::new());
    while sizes.len() < 3 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        assert!(!claims.is_empty());
        sizes.extend(Some(count(&claims, "chain")).filter(|&size| size > 0));
    }
    assert_eq!(sizes, [1, 1, 8]);
}

#[tokio::test]
async fn the_order_of_priority_holds_within_each_project() {
    let mut rig = Rig::new().await;
    let mut source =
        flow([("low", json!({"priority": "low"})), ("one", json!({"group": "etl"})), ("two", json!({}))]);
    source["tasks"]["top"] = json!({"priority": "highest", "shell": "true"});
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for project in ["default", "a", "b"] {
        rig.set_project(project, json!({})).await;
        for priority in ["medium", "lowest", "high", "medium"] {
            let run = rig.run_in(project, source.clone(), json!({"priority": priority})).await;
            runs.entry(project).or_default().push(run);
        }
    }
    let (worker, mut order) = (rig.worker_for(5, &["*"], &["etl"]).await, Vec::new());
    rig.drain(&worker, |claim| succeeded(order.push_mut(claim.clone()))).await;
    for (project, runs) in runs {
        let own = order.iter().filter(|claim| claim.plan.project.as_str() == project);
        let expected =
            [2, 0, 3, 1].into_iter().flat_map(|run| ["top", "one", "two", "low"].map(|it| (runs[run], it)));
        assert_eq!(
            Vec::from_iter(own.map(|claim| (claim.attempt.run, name(claim)))),
            Vec::from_iter(expected)
        );
    }
}

#[tokio::test]
async fn projects_in_different_groups_share_a_worker_that_has_both() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({}), 100).await;
    rig.set_project("b", json!({"weight": 3})).await;
    rig.run_in("b", wide(100, json!({"group": "etl"})), json!({})).await;
    let worker = rig.worker_for(1, &["*"], &["etl"]).await;
    assert_eq!(play(&mut rig, &worker, &[("a", 1), ("b", 1)], 80).await, [25, 75]);
}

#[tokio::test]
async fn what_runs_on_a_projects_own_workers_does_not_count_against_its_share() {
    let mut rig = Rig::new().await;
    rig.backlog("finance", json!({"groups": ["vault"]}), 100).await;
    rig.backlog("sales", json!({}), 100).await;
    let offers = vec![rig.shared_worker(4).await, rig.worker_for(20, &[], &["vault"]).await];
    let batch = Batch { offers, ..Batch::default() };
    let claims = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims;
    assert_eq!((count(&claims, "finance"), count(&claims, "sales")), (22, 2));
}

#[tokio::test]
async fn a_task_says_when_it_waits_for_its_projects_share() {
    let mut rig = Rig::new().await;
    let run = rig.backlog("finance", json!({"weight": 3}), 9).await;
    let worker = rig.shared_worker(4).await;
    let claims = rig.turn(&worker, []).await;
    let full = "no worker in group default can take it now: w1 is full (4 of 4 slots in use)";
    assert_eq!(rig.reason(run, "8").await, full);
    rig.backlog("sales", json!({}), 9).await;
    rig.turn(&worker, [succeeded(&claims[0])]).await;
    assert_eq!(
        rig.reason(run, "8").await,
        format!(
            "{full}; project finance shares them with other projects, and has 3 of the 4 slots in use; its share \
             follows its weight of 3, which an admin raises with `porpoise project set finance --weight N`"
        )
    );
}

#[tokio::test]
async fn a_contest_in_one_group_does_not_upset_the_weights_in_another() {
    // The groups of the one slot, and how many quick turns pass while `a` has it.
    let cases: [(&[&str], usize); 3] = [(&["gpu"], 10), (&["gpu", "default"], 10), (&["gpu"], 5)];
    for (groups, length) in cases {
        let mut rig = Rig::new().await;
        for (project, weight) in [("a", 4), ("b", 1)] {
            rig.set_project(project, json!({"weight": weight})).await;
            rig.run_in(project, wide(60, json!({"group": "gpu"})), json!({})).await;
        }
        rig.backlog("c", json!({}), 500).await;
        rig.backlog("d", json!({}), 500).await;
        let groups = Vec::from_iter(groups.iter().map(|it| it.to_string()));
        let gpu = rig.worker_with(1, |it| (it.projects, it.groups) = (vec!["*".into()], groups)).await;
        let (other, mut slow, mut quick) = (rig.shared_worker(2).await, Vec::new(), Vec::new());
        let (mut used, mut all) = (0_usize, 0_usize);
        while all < 300 {
            slow = rig.turn(&gpu, slow.iter().map(succeeded)).await;
            let turns = if owners(&slow) == "a" { length } else { 10 };
            for _ in 0..turns {
                quick = rig.turn(&other, quick.iter().map(succeeded)).await;
                rig.now = rig.now.after(Duration::from_millis(100));
            }
            (used, all) = (used + turns * count(&slow, "a"), all + turns);
        }
        assert!((100 * used / all).abs_diff(80) <= 5, "{used} of {all} on {:?}", gpu.worker.groups);
    }
}

#[tokio::test]
async fn a_group_with_a_long_history_takes_turns_with_a_new_one() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({}), 200).await;
    rig.backlog("b", json!({}), 200).await;
    let worker = rig.worker_for(1, &["*"], &["etl"]).await;
    let (mut claims, mut later) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
    }
    rig.set_project("c", json!({"weight": 2})).await;
    rig.run_in("c", wide(100, json!({"group": "etl"})), json!({})).await;
    for _ in 0..40 {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        later.extend(claims.clone());
    }
    assert!(count(&later, "c").abs_diff(20) <= 2, "{}", owners(&later));
}

#[tokio::test]
async fn workers_whose_tokens_list_different_projects_are_shared_out_apart() {
    let cases: [(&[&str], _, _); 3] = [(&[], 9, (4, 1)), (&["x"], 9, (4, 1)), (&[], 3, (3, 2))];
    for (groups, tasks, expected) in cases {
        let mut rig = Rig::new().await;
        rig.backlog("c", json!({"groups": groups}), tasks).await;
        rig.backlog("e", json!({"groups": groups}), 9).await;
        let offers =
            vec![rig.worker_for(3, &["c"], groups).await, rig.worker_for(2, &["e", "c"], groups).await];
        let batch = Batch { offers, ..Batch::default() };
        let claims = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().claims;
        assert_eq!((count(&claims, "c"), count(&claims, "e")), expected);
    }
}

#[tokio::test]
async fn shares_are_blamed_only_for_the_workers_that_can_run_the_task() {
    for (first, is_blamed) in [(("a", "gpu"), false), (("a", "default"), false), (("b", "gpu"), true)] {
        let mut rig = Rig::new().await;
        let (gpu, other) = (rig.worker_for(1, &["*"], &["gpu"]).await, rig.shared_worker(2).await);
        for ((project, group), worker) in
            [(first, &gpu), (("a", "default"), &other), (("b", "default"), &other)]
        {
            rig.set_project(project, json!({})).await;
            rig.run_in(project, wide(1, json!({"group": group})), json!({})).await;
            assert_eq!(owners(&rig.turn(worker, []).await), project);
        }
        let run = rig.run_in("a", wide(1, json!({"group": "gpu"})), json!({})).await;
        let reason = rig.reason(run, "0").await;
        assert_eq!(reason.contains("shares them"), is_blamed, "{reason}");
        assert_eq!(reason.contains("has 0 of the 1 slots in use"), is_blamed, "{reason}");
    }
}
