use std::{collections::BTreeMap, time::Duration};

use porpoise_engine::{Batch, Claim, Report, TimerIndex};
use porpoise_schema::TaskState::{self, Failed, Skipped, Succeeded, UpstreamFailed};
use porpoise_schema::{RunState, record::Outcome, workflow::Body};
use porpoise_store::Faults;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use crate::rig::{Rig, ended, flow, name, names, succeeded};

fn failing<'a>(tasks: &'a [&str]) -> impl Fn(&Claim) -> Report + 'a {
    |claim| ended(claim, if tasks.contains(&name(claim)) { Outcome::Failed } else { Outcome::Succeeded })
}

#[tokio::test]
async fn the_commit_that_records_a_result_claims_its_successors() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(4).await;
    let needs = |needs: &[&str]| json!({"needs": needs});
    let run = rig
        .run_of(flow([
            ("a", needs(&[])),
            ("b", needs(&["a"])),
            ("c", needs(&["a"])),
            ("d", needs(&["b", "c"])),
        ]))
        .await;

    let a = rig.turn(&worker, []).await;
    let middle = rig.turn(&worker, a.iter().map(succeeded)).await;
    assert_eq!(names(&middle), ["b", "c"]);
    assert_eq!(rig.reason(run, "d").await, "waiting for b, c");
    assert!(rig.turn(&worker, [succeeded(&middle[1])]).await.is_empty());
    assert_eq!(rig.reason(run, "d").await, "waiting for b");
    let d = rig.turn(&worker, [succeeded(&middle[0])]).await;
    assert_eq!(rig.run(run).await.state, RunState::Running);
    rig.turn(&worker, d.iter().map(succeeded)).await;
    assert_eq!(rig.run(run).await.state, RunState::Succeeded);
    rig.assert_at_rest().await;
}

#[tokio::test]
async fn a_failure_spares_unrelated_branches_and_an_allowed_one_spares_the_run() {
    for (allow, state) in [(false, RunState::Failed), (true, RunState::Succeeded)] {
        let mut rig = Rig::new().await;
        let worker = rig.worker(1).await;
        let tasks = [
            ("bad", json!({"allow_failure": allow})),
            ("after", json!({"needs": ["bad"]})),
            ("far", json!({"needs": ["after"], "when": "failure"})),
            ("mend", json!({"needs": ["bad"], "when": "failure"})),
            ("other", json!({})),
            ("tidy", json!({"needs": ["after"], "when": "always"})),
        ];
        let run = rig.run_of(flow(tasks)).await;
        rig.drain(&worker, failing(&["bad"])).await;
        assert_eq!(
            rig.summary(run).await,
            "after=upstream_failed bad=failed far=skipped mend=succeeded other=succeeded tidy=succeeded"
        );
        assert_eq!(rig.reason(run, "after").await, "it needs bad, which failed");
        let run = rig.run(run).await;
        assert_eq!(
            (run.state, run.reason.as_deref()),
            (state, (!allow).then_some("task bad failed: it said so"))
        );
    }
}

#[tokio::test]
async fn a_condition_reads_outputs_and_only_a_success_publishes_them() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(4).await;
    let tasks = [
        ("count", json!({"retry": {"times": 1, "delay": "0s"}})),
        ("many", json!({"needs": ["count"], "if": "tasks.count.outputs.rows | int > 5"})),
        ("few", json!({"needs": ["count"], "if": "tasks.count.outputs.rows | int <= 5"})),
        (
            "stale",
            json!({"needs": ["count"], "if": "tasks.count.outputs.first == 'x'", "allow_failure": true}),
        ),
    ];
    let run = rig.run_of(flow(tasks)).await;
    rig.drain(&worker, |claim| match (name(claim), claim.attempt.number) {
        ("count", 1) => {
            Report { outputs: br#"{"first":"x","rows":"1"}"#.into(), ..ended(claim, Outcome::Failed) }
        }
        _ => Report { outputs: br#"{"rows":"7"}"#.into(), ..succeeded(claim) },
    })
    .await;
    assert_eq!(rig.summary(run).await, "count=succeeded few=skipped many=succeeded stale=failed");
    assert_eq!(Value::from(rig.task(run, "count").await.outputs), json!({"rows": "7"}));
    assert!(rig.reason(run, "stale").await.starts_with("its `if` cannot be evaluated"));
}

#[tokio::test]
async fn a_join_is_given_each_need_s_own_outputs_up_to_a_limit() {
    for (width, fits) in [(8, true), (40, false)] {
        let mut rig = Rig::new().await;
        let worker = rig.worker(1).await;
        let parts: Vec<_> = (0..width).map(|n| format!("p{n}")).collect();
        let mut source = flow(parts.iter().map(|part| (part, json!({}))));
        source["tasks"]["join"] = json!({"needs": parts, "shell": "true"});
        rig.run_of(source).await;
        let mut claims = rig.turn(&worker, []).await;
        while name(&claims[0]) != "join" {
            let outputs = json!({"same": name(&claims[0]), "pad": "x".repeat(1_000_000)}).to_string().into();
            claims = rig.turn(&worker, [Report { outputs, ..succeeded(&claims[0]) }]).await;
        }
        let Body::Shell(script) = &claims[0].plan.task(claims[0].attempt.task).body else { unreachable!() };
        match rig.engine.launcher.launch(&claims[0], script).await {
            Ok(launch) => {
                let input: Value = serde_json::from_slice(&launch.unwrap().input).unwrap();
                assert!(fits && parts.iter().all(|part| input["tasks"][part]["outputs"]["same"] == **part));
            }
            Err(error) => assert!(!fits && error.to_string().contains("over the limit of 32 MiB"), "{error}"),
        }
    }
}

#[tokio::test]
async fn a_deep_chain_of_skipped_tasks_ends_in_pages() {
    let mut rig = Rig::new().await;
    let link =
        |n: u32| (n, if n == 0 { json!({"if": "false"}) } else { json!({"needs": [(n - 1).to_string()]}) });
    let run = rig.run_of(flow((0..5000).map(link))).await;
    assert_eq!(rig.run(run).await.state, RunState::Running, "one transaction does not do it all");
    rig.settle().await;
    assert_eq!(rig.run(run).await.state, RunState::Succeeded);
    assert!(rig.states(run).await.values().all(|&state| state == Skipped));
}

#[tokio::test]
async fn other_gateways_can_see_that_a_long_join_gets_further() {
    let mut rig = Rig::new().await;
    let run = rig.run_of(flow((0..5000).map(|task| (task, json!({}))))).await;
    rig.settle().await;
    let worker = rig.worker(500).await;
    let (mut claims, mut pages) = (rig.turn(&worker, []).await, 0);
    while !claims.is_empty() {
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
    }
    while let Some(timer) = rig.engine.signals.first_timer(TimerIndex::Jobs, rig.now).await.unwrap() {
        rig.engine.scheduler.fire_timers(rig.now).await.unwrap();
        assert!(!rig.engine.signals.is_set(&timer).await.unwrap());
        pages += 1;
    }
    assert!(pages > 1);
    assert_eq!(rig.state(run).await, RunState::Succeeded);
}

#[derive(Clone)]
struct Node {
    needs: Vec<usize>,
    when: &'static str,
    enabled: bool,
    condition: bool,
    fails: bool,
}

/// The rules as the manual states them, applied in the plainest way.
fn expected(nodes: &[Node]) -> Vec<(TaskState, bool)> {
    let mut ends: Vec<(TaskState, bool)> = Vec::new();
    for node in nodes {
        let seen = || node.needs.iter().map(|&need| if ends[need].1 { Succeeded } else { ends[need].0 });
        let end = match node.when {
            "success" if seen().any(|state| matches!(state, Failed | UpstreamFailed)) => {
                (UpstreamFailed, false)
            }
            "success" if !node.needs.is_empty() && seen().all(|state| state == Skipped) => (Skipped, false),
            "failure" if !seen().any(|state| state == Failed) => (Skipped, false),
            _ if !node.enabled => (Skipped, true),
            _ if !node.condition => (Skipped, false),
            _ => (if node.fails { Failed } else { Succeeded }, false),
        };
        ends.push(end);
    }
    ends
}

/// Two gateways race on a store that conflicts and loses answers, and results come in any order.
#[tokio::test(start_paused = true)]
async fn random_graphs_end_as_the_rules_say_and_each_task_is_claimed_once() {
    for seed in 0..150 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let node = |n: usize| Node {
            needs: (0..n).filter(|_| random.random_bool(if seed % 2 == 0 { 0.15 } else { 0.6 })).collect(),
            when: ["success", "success", "success", "failure", "always"][random.random_range(0..5)],
            enabled: random.random_bool(0.9),
            condition: random.random_bool(0.85),
            fails: random.random_bool(0.1),
        };
        let mut nodes: Vec<Node> = (0..14).map(node).collect();
        nodes.iter_mut().filter(|node| node.needs.is_empty()).for_each(|node| node.when = "success");
        let task = |(n, node): (usize, &Node)| {
            let needs: Vec<_> = node.needs.iter().map(|need| format!("t{need:02}")).collect();
            let priority = ["high", "medium", "low"][n % 3];
            let keys = json!({"needs": needs, "when": node.when, "enabled": node.enabled, "if": node.condition.to_string(), "priority": priority});
            (format!("t{n:02}"), keys)
        };

        let mut rig = Rig::seeded(seed).await;
        let (engines, workers) =
            ([rig.engine.clone(), rig.other_engine().await], [rig.worker(2).await, rig.worker(3).await]);
        rig.apply(flow(nodes.iter().enumerate().map(task))).await;
        rig.memory.set_faults(Faults {
            conflict: 0.1,
            unknown: 0.1,
            late: 0.05,
            latency: Duration::from_millis(5),
            down: false,
        });
        let run = rig.start(json!({})).await;

        let (mut attempts, mut turns) = (BTreeMap::new(), 0);
        while !rig.run(run).await.state.has_ended() {
            let mut batches = Vec::new();
            for worker in &workers {
                let held = rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap();
                assert!(held.len() <= worker.capacity as usize, "seed {seed}");
                let mut reports = Vec::new();
                for (attempt, _) in held {
                    assert_eq!(
                        *attempts.entry(attempt.task).or_insert((attempt, worker.session)),
                        (attempt, worker.session)
                    );
                    let outcome =
                        if nodes[attempt.task as usize].fails { Outcome::Failed } else { Outcome::Succeeded };
                    reports.extend(
                        random
                            .random_bool(0.6)
                            .then(|| Report::bare(worker.session, attempt, outcome, "x".into())),
                    );
                }
                batches.push(Batch {
                    starts: vec![],
                    reports,
                    offers: vec![worker.clone()],
                    ..Batch::default()
                });
            }
            tokio::try_join!(
                engines[0].scheduler.dispatch(&batches[0], rig.now),
                engines[1].scheduler.dispatch(&batches[1], rig.now)
            )
            .unwrap();
            turns += 1;
            assert!(turns < 300, "seed {seed} is stuck: {}", rig.summary(run).await);
        }

        let ends: Vec<_> = expected(&nodes).into_iter().map(|(state, _)| state).collect();
        assert_eq!(rig.states(run).await.into_values().collect::<Vec<_>>(), ends, "seed {seed}");
        assert_eq!(
            attempts.len(),
            ends.iter().filter(|state| matches!(state, Succeeded | Failed)).count(),
            "seed {seed}"
        );
        assert_eq!(rig.run(run).await.state == RunState::Failed, ends.contains(&Failed), "seed {seed}");
        tokio::time::sleep(Duration::from_secs(6)).await;
        rig.assert_at_rest().await;
    }
}
