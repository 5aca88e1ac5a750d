use std::{collections::BTreeSet, time::Duration};

use porpoise_engine::{
    BLOB_GRACE, Batch, Error, IDEMPOTENCY_LIFE, MIN_RUN_AGE, Prepared, Report, Retention, StartRequest,
    Started,
};
use porpoise_schema::{Actor, Digest, Project, RunId, RunState, keys, record, workflow};
use porpoise_store::{Direction, Faults, Mode, Pair, Store, Transaction};
use serde_json::json;

use crate::rig::{Rig, ended, flow, name, succeeded};

pub const HOUR: Duration = Duration::from_secs(3600);
const KEEP_ALL: Retention = Retention { age: None, runs: None };
pub const KEEP_NONE: Retention = Retention { age: Some(Duration::ZERO), runs: None };

/// Without the key of the store's format and mode, while that holds no more than the format.
pub async fn everything(store: &Store) -> Vec<Pair> {
    let all = |tx: Transaction| async move {
        let is_plain = Mode::read(&tx).await? == Mode::Plain;
        let mut pairs = tx.snapshot_range(vec![]..vec![0xff], usize::MAX, Direction::Forward).await?;
        pairs.retain(|(key, _)| !(is_plain && *key == [0xfe, 0]));
        Ok::<_, Error>(pairs)
    };
    store.transact(all).await.unwrap()
}

/// Every key but the audit log, and the shared signals, which are made when they first move.
pub async fn all_keys(rig: &Rig) -> BTreeSet<Vec<u8>> {
    let keys = everything(rig.engine.store()).await.into_iter().map(|(key, _)| key);
    keys.filter(|key| !keys::audit_log().contains(key))
        .filter(|key| {
            ![keys::ready_signal(), keys::timer_signal(), keys::worker_signal(), keys::schedule_signal()]
                .contains(key)
        })
        .collect()
}

pub async fn tidy_after(rig: &mut Rig, time: Duration, retention: Retention) {
    rig.now = rig.now.after(time);
    rig.engine.retention.delete_due(&retention, rig.now).await.unwrap();
}

/// Deletes the workflow `w`, lets retention take all that it may, and checks that nothing is left of it.
pub async fn assert_leaves_nothing(rig: &mut Rig) {
    rig.assert_at_rest().await;
    rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    for (session, _) in rig.engine.sessions.all().await.unwrap() {
        rig.engine.sessions.end(session, porpoise_engine::SessionEnd::Left, rig.now).await.unwrap();
    }
    for _ in 0..2 {
        tidy_after(rig, porpoise_engine::BACKFILL_LIFE + HOUR, KEEP_NONE).await;
    }
    assert_eq!(all_keys(rig).await, BTreeSet::from([keys::format(), keys::last_version("w")]));
}

async fn kept(rig: &Rig) -> Vec<RunId> {
    let runs = rig.engine.runs.list(&Project::default(), None, None, None, 1000).await.unwrap().items;
    runs.iter().rev().map(|run| run.id.parse().unwrap()).collect()
}

/// Starts a run whose id holds the rig's time, as a gateway's does.
async fn start_now(rig: &mut Rig, workflow: &str) -> RunId {
    rig.now = rig.now.after(Duration::from_millis(1));
    let id = RunId::after(None, rig.now.wall as u64 / 1000, [0; 10]);
    let request =
        StartRequest { id, workflow, body: &Default::default(), idempotency_key: None, by: "tester" };
    let Ok(Prepared::Start(start)) = rig.engine.starts.prepare(&request, rig.now).await else { panic!() };
    rig.engine
        .scheduler
        .dispatch(&Batch { starts: vec![*start], ..Batch::default() }, rig.now)
        .await
        .unwrap();
    id
}

async fn apply_with_file(rig: &Rig, contents: &[u8]) -> Result<u32, Error> {
    let source = b"name: w\nfiles: [f]\ntasks: {a: {noop: {}}}";
    let (digest, size) = (Digest::of(contents).0.to_vec(), contents.len() as u64);
    let files = vec![record::File { path: "f".into(), digest, size, executable: false }];
    let applied = rig
        .engine
        .workflows
        .apply(
            &Project::default(),
            workflow::parse(source).unwrap(),
            source,
            files,
            &Actor::named("tester"),
            rig.now,
        )
        .await;
    Ok(applied?.workflow.version)
}

#[tokio::test(start_paused = true)]
async fn interrupted_retention_on_two_gateways_leaves_no_key_behind() {
    for seed in 0..3 {
        let mut rig = Rig::seeded(seed).await;
        let worker = rig.worker(64).await;
        let mut expected = all_keys(&rig).await;

        let mut source =
            flow((0..150).map(|task| (format!("t{task}"), json!({"retry": {"times": 1, "delay": "0s"}}))));
        (source["params"], source["timeout"]) = (json!({"day": "monday"}), json!("1h"));
        rig.run_of(&source).await;
        rig.drain(&worker, |claim| {
            let fails = name(claim) == "t3";
            let report = if fails { ended(claim, record::Outcome::Failed) } else { succeeded(claim) };
            Report { outputs: br#"{"n":1}"#.into(), log_tail: vec![b'x'; 40_000], ..report }
        })
        .await;
        rig.upload(b"named").await;
        rig.engine.blobs.put(&vec![1; 3 << 20], rig.now).await.unwrap();
        assert_eq!(apply_with_file(&rig, b"named").await, Ok(2));
        for key in 0..140 {
            let starts = vec![rig.prepared(json!({}), Some(&key.to_string())).await];
            rig.engine.scheduler.dispatch(&Batch { starts, ..Batch::default() }, rig.now).await.unwrap();
        }
        rig.drain(&worker, succeeded).await;
        // This one ends before its sweep's timer fires, and is deleted with that timer still set.
        let cancelled = rig.start(json!({})).await;
        let claims = rig.turn(&worker, []).await;
        rig.engine.control.cancel(cancelled, &Actor::named("tester"), rig.now).await.unwrap();
        rig.turn(&worker, claims.iter().map(succeeded)).await;
        rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();

        let other = rig.other_engine().await;
        let latency = Duration::from_millis(2);
        rig.memory.set_faults(Faults { conflict: 0.1, unknown: 0.2, late: 0.1, latency, down: false });
        for time in [HOUR, IDEMPOTENCY_LIFE] {
            rig.now = rig.now.after(time);
            for cut in 1..12 {
                let both = async {
                    tokio::join!(biased; rig.engine.retention.delete_due(&KEEP_NONE, rig.now), other.retention.delete_due(&KEEP_NONE, rig.now))
                };
                let _ = tokio::time::timeout(Duration::from_millis(cut * 7), both).await;
            }
            tidy_after(&mut rig, Duration::ZERO, KEEP_NONE).await;
        }
        rig.assert_at_rest().await;
        expected.insert(keys::last_version("w"));
        assert_eq!(all_keys(&rig).await, expected, "seed {seed}");
        assert_eq!(rig.apply(&source).await.workflow.version, 3);
    }
}

#[tokio::test]
async fn age_counts_from_a_runs_end_and_spares_what_has_not_ended() {
    let mut rig = Rig::new().await;
    let (worker, retention) = (rig.worker(3).await, Retention { age: Some(HOUR), runs: None });
    rig.apply(flow([("a", json!({}))])).await;
    let runs =
        [start_now(&mut rig, "w").await, start_now(&mut rig, "w").await, start_now(&mut rig, "w").await];
    let claims = rig.turn(&worker, []).await;
    rig.turn(&worker, [succeeded(&claims[1])]).await;
    rig.apply(flow([("b", json!({}))])).await;

    tidy_after(&mut rig, HOUR - Duration::from_micros(1), retention).await;
    assert_eq!(kept(&rig).await, runs);
    rig.turn(&worker, [succeeded(&claims[0])]).await;
    tidy_after(&mut rig, Duration::from_micros(1), retention).await;
    assert_eq!(kept(&rig).await, [runs[0], runs[2]]);
    tidy_after(&mut rig, 100 * HOUR, KEEP_ALL).await;
    assert_eq!(kept(&rig).await, [runs[0], runs[2]]);
    tidy_after(&mut rig, Duration::ZERO, retention).await;
    tidy_after(&mut rig, BLOB_GRACE, retention).await;
    assert_eq!(kept(&rig).await, [runs[2]]);
    assert_eq!(rig.other_engine().await.workflows.get("w", Some(1)).await.unwrap().task_count, 1);

    rig.turn(&worker, [succeeded(&claims[2])]).await;
    tidy_after(&mut rig, HOUR, retention).await;
    assert!(matches!(rig.engine.workflows.get("w", Some(1)).await, Err(Error::NotFound(_))));
    assert_eq!(rig.engine.workflows.get("w", None).await.unwrap().version, 2);
}

#[tokio::test]
async fn count_keeps_the_newest_of_each_workflow_and_costs_the_same_for_any_history() {
    let mut reads = Vec::new();
    for history in [3, 200] {
        let mut rig = Rig::new().await;
        let worker = rig.worker(64).await;
        rig.apply(flow([("a", json!({}))])).await;
        rig.apply("name: other\ntasks: {a: {noop: {}}}").await;
        let mut runs = vec![start_now(&mut rig, "other").await];
        for _ in 0..history {
            runs.push(start_now(&mut rig, "w").await);
        }
        rig.drain(&worker, |claim| match claim.attempt.run.0[5] % 2 {
            0 => succeeded(claim),
            _ => ended(claim, record::Outcome::Failed),
        })
        .await;
        runs.push(start_now(&mut rig, "w").await);

        let before = rig.engine.store().stats();
        tidy_after(&mut rig, HOUR, Retention { age: Some(2 * HOUR), runs: Some(200) }).await;
        let after = rig.engine.store().stats();
        reads.push((after.keys_read - before.keys_read, after.commits - before.commits));

        tidy_after(&mut rig, Duration::ZERO, Retention { age: None, runs: Some(2) }).await;
        runs.drain(1..history - 1);
        assert_eq!(kept(&rig).await, runs);
    }
    assert_eq!(reads[0], reads[1]);
}

#[tokio::test]
async fn an_idempotency_key_keeps_exactly_seven_days_whatever_becomes_of_its_run() {
    let mut rig = Rig::new().await;
    let worker = rig.worker(1).await;
    rig.apply(flow([("a", json!({}))])).await;
    let first = rig.prepared(json!({}), Some("k")).await;
    rig.engine
        .scheduler
        .dispatch(&Batch { starts: vec![first.clone()], ..Batch::default() }, rig.now)
        .await
        .unwrap();
    rig.drain(&worker, succeeded).await;

    tidy_after(&mut rig, IDEMPOTENCY_LIFE - Duration::from_micros(1), KEEP_NONE).await;
    assert_eq!(kept(&rig).await, []);
    assert!(matches!(rig.prepare(json!({}), Some("k")).await, Ok(Prepared::Repeat(id)) if id == first.id));
    let left = rig.engine.runs.repeated(first.id).await.unwrap();
    assert_eq!((left.id, left.state), (first.id.to_string(), RunState::Succeeded));

    // The key is free before its record is deleted, and that deletion spares the new record.
    rig.now = rig.now.after(Duration::from_micros(1));
    let second = rig.prepared(json!({}), Some("k")).await;
    let batch = Batch { starts: vec![second.clone()], ..Batch::default() };
    assert_eq!(rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().starts, [Ok(Started::New)]);
    tidy_after(&mut rig, HOUR, KEEP_ALL).await;
    assert!(matches!(rig.prepare(json!({}), Some("k")).await, Ok(Prepared::Repeat(id)) if id == second.id));
    assert!(rig.engine.runs.repeated(first.id).await.is_err());
}

#[tokio::test]
async fn a_start_whose_version_was_deleted_meanwhile_is_refused() {
    let mut rig = Rig::new().await;
    rig.apply(flow([("a", json!({}))])).await;
    let batch = Batch { starts: vec![rig.prepared(json!({}), None).await], ..Batch::default() };
    rig.apply(flow([("b", json!({}))])).await;
    tidy_after(&mut rig, MIN_RUN_AGE, KEEP_NONE).await;
    let starts = rig.engine.scheduler.dispatch(&batch, rig.now).await.unwrap().starts;
    assert!(matches!(starts[..], [Err(Error::Conflict(_))]));
    assert_eq!(kept(&rig).await, []);
}

#[tokio::test(start_paused = true)]
async fn an_upload_stays_for_its_grace_and_a_named_one_for_good() {
    let mut rig = Rig::new().await;
    let empty = all_keys(&rig).await;
    rig.memory.set_faults(Faults { latency: Duration::from_millis(10), ..Faults::default() });
    let large = vec![1; 16 << 20];
    tokio::time::timeout(Duration::from_millis(80), rig.engine.blobs.put(&large, rig.now)).await.unwrap_err();
    assert!(all_keys(&rig).await.contains(&keys::blob_chunk(Digest::of(&large), 0)));
    tidy_after(&mut rig, BLOB_GRACE, KEEP_ALL).await;
    assert_eq!(all_keys(&rig).await, empty);

    let asked = rig.upload(b"asked for").await;
    rig.engine.blobs.put(b"forgotten", rig.now).await.unwrap();
    tidy_after(&mut rig, BLOB_GRACE - HOUR, KEEP_ALL).await;
    assert_eq!(rig.engine.blobs.hold(asked, rig.now).await, Ok(Some(9)));
    tidy_after(&mut rig, HOUR, KEEP_ALL).await;
    assert!(apply_with_file(&rig, b"forgotten").await.is_err());
    assert_eq!(apply_with_file(&rig, b"asked for").await, Ok(1));
    tidy_after(&mut rig, 2 * BLOB_GRACE, KEEP_NONE).await;
    assert_eq!(rig.engine.blobs.read(asked).await.unwrap(), b"asked for");
}

#[tokio::test(start_paused = true)]
async fn an_apply_that_races_with_the_deletion_of_its_file_has_it_or_is_refused() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..40 {
        let mut rig = Rig::seeded(seed).await;
        let file = rig.upload(b"late").await;
        rig.now = rig.now.after(BLOB_GRACE);
        rig.memory.set_faults(Faults { latency: Duration::from_millis(10), ..Faults::default() });
        let tidying = async {
            tokio::time::sleep(Duration::from_millis(seed * 3)).await;
            rig.engine.retention.delete_due(&KEEP_ALL, rig.now).await.unwrap();
        };
        // Retention has other things to read before it comes to files.
        let applying = async {
            tokio::time::sleep(Duration::from_millis(80)).await;
            apply_with_file(&rig, b"late").await
        };
        let (applied, ()) = tokio::join!(biased; applying, tidying);
        assert_eq!(applied.is_ok(), rig.engine.blobs.read(file).await.is_ok(), "seed {seed}");
        outcomes.insert(applied.is_ok());
    }
    assert_eq!(outcomes.len(), 2);
}
