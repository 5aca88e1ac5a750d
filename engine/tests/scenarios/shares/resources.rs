//! Tasks that ask for processors, memory and GPUs, alone in their project and among others.

use std::collections::VecDeque;

use porpoise_engine::{Batch, Claim, Offer};
use porpoise_schema::resources::Resources;
use serde_json::{Value, json};

use super::wide;
use crate::rig::{Rig, assert_mentions, flow, name, names, succeeded};

fn cores(count: u64) -> Value {
    json!({"resources": {"cpu": count}})
}

impl Rig {
    async fn sized_worker(&mut self, cores: u64, gigabytes: u64, gpus: u64) -> Offer {
        let resources = Resources { millicores: cores * 1000, memory: gigabytes * 1_000_000_000, gpus };
        self.worker_with(16, |it| (it.resources, it.projects) = (Some(resources), vec!["*".into()])).await
    }

    /// Ends the oldest attempt again and again, and gives the projects of the claims that follow.
    async fn one_by_one(&mut self, worker: &Offer, mut running: VecDeque<Claim>, ends: usize) -> Vec<String> {
        let mut order = Vec::new();
        for _ in 0..ends {
            let claims = self.turn(worker, running.pop_front().iter().map(succeeded)).await;
            order.extend(claims.iter().map(|claim| claim.plan.project.to_string()));
            running.extend(claims);
        }
        order
    }
}

#[tokio::test]
async fn a_task_that_fits_nowhere_blocks_none_and_says_so() {
    let mut rig = Rig::new().await;
    let (old, worker) = (rig.worker(4).await, rig.sized_worker(4, 8, 0).await);
    let huge = (0..40).map(|it| (format!("huge{it}"), json!({"resources": {"cpu": 2, "memory": "64GB"}})));
    let run = rig.run_of(flow(huge.chain([("small".into(), cores(4)), ("plain".into(), json!({}))]))).await;
    rig.settle().await;
    assert_eq!(names(&rig.turn(&old, []).await), ["plain"]);
    assert_eq!(names(&rig.turn(&worker, []).await), ["small"]);
    assert_eq!(
        rig.reason(run, "huge0").await,
        "it asks for 2 cores and 64 GB of memory, which is more than any worker in group default has: the nearest, w2, has 8 GB of memory"
    );
}

#[tokio::test]
async fn room_is_kept_for_a_large_task_until_it_runs_or_is_cancelled() {
    for (has_projects, is_cancelled) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut rig = Rig::new().await;
        if has_projects {
            rig.set_project("other", json!({})).await;
        }
        let worker = rig.sized_worker(4, 8, 0).await;
        rig.run_of(wide(3, cores(1))).await;
        let first = rig.turn(&worker, []).await;
        let large = rig.run_of(flow([("large", cores(4))])).await;
        let others =
            [("small", cores(1)), ("beside", json!({"resources": {"memory": "1GB"}})), ("plain", json!({}))];
        let later = rig.run_of(flow(others)).await;
        assert_eq!(names(&rig.turn(&worker, first[..1].iter().map(succeeded)).await), ["beside", "plain"]);
        assert_mentions(
            rig.reason(large, "large").await,
            "w1 has only 2 cores free, and keeps what becomes free",
        );
        assert_mentions(
            rig.reason(later, "small").await,
            "w1 keeps its free room for a task that has waited for 4 cores",
        );

        rig.apply(flow([("urgent", cores(1))])).await;
        rig.start(json!({"priority": "high"})).await;
        let urgent = rig.turn(&worker, []).await;
        assert_eq!(names(&urgent), ["urgent"]);
        if is_cancelled {
            rig.cancel(large).await;
        }
        let next = rig.turn(&worker, first[1..].iter().chain(&urgent).map(succeeded)).await;
        assert_eq!(names(&next), [if is_cancelled { "small" } else { "large" }]);
    }
}

#[tokio::test]
async fn only_the_nearest_worker_is_emptied_for_one_task() {
    let mut rig = Rig::new().await;
    let workers = [rig.sized_worker(4, 8, 0).await, rig.sized_worker(4, 8, 0).await];
    for (worker, busy) in workers.iter().zip([3, 1]) {
        rig.run_of(wide(busy, cores(1))).await;
        assert_eq!(rig.turn(worker, []).await.len(), busy);
    }
    rig.run_of(flow([("large", cores(4))])).await;
    rig.run_of(wide(5, cores(1))).await;
    for expected in [vec![workers[0].session], vec![]] {
        let claims = rig.commit(&Batch { offers: workers.to_vec(), ..Batch::default() }).await.claims;
        assert_eq!(Vec::from_iter(claims.iter().map(|it| it.session)), expected);
    }
}

#[tokio::test]
async fn gpus_go_to_one_task_each() {
    let mut rig = Rig::new().await;
    let worker = rig.sized_worker(4, 8, 2).await;
    let run = rig.run_of(wide(3, json!({"resources": {"gpu": 1}}))).await;
    let first = rig.turn(&worker, []).await;
    assert_eq!(names(&first), ["0", "1"]);
    assert_mentions(
        rig.reason(run, "2").await,
        "it asks for 1 GPU, and no worker in group default can take it now: w1 has only 0 GPUs",
    );
    assert_eq!(rig.turn(&worker, [succeeded(&first[1])]).await.iter().map(name).collect::<String>(), "2");
}

/// The project with the large task holds far more slots, so it is never due first.
#[tokio::test]
async fn no_size_is_starved_by_the_tasks_of_other_projects() {
    let mut rig = Rig::new().await;
    let worker = rig.sized_worker(4, 8, 0).await;
    rig.backlog("large", json!({}), 8).await;
    assert_eq!(rig.turn(&worker, []).await.len(), 8);
    let mut running = VecDeque::new();
    for (project, size) in [("small", 1), ("medium", 3), ("large", 4)] {
        rig.set_project(project, json!({})).await;
        rig.run_in(project, wide(200, cores(size)), json!({})).await;
        running.extend(rig.turn(&worker, []).await);
    }
    let order = rig.one_by_one(&worker, running, 90).await;
    for project in ["small", "medium", "large"] {
        assert!(order.windows(15).all(|some| some.iter().any(|it| it == project)), "{project} in {order:?}");
    }
}
