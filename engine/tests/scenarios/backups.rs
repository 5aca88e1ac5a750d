use std::{collections::BTreeSet, io::Cursor, time::Duration};

use porpoise_engine::{BackupWatch, Engine, Error, IDEMPOTENCY_LIFE, Retention, SessionEnd};
use porpoise_schema::backup::{Action, Decoder, Encoder};
use porpoise_schema::keys::{self, FORMAT_VERSION};
use porpoise_schema::{Actor, AttemptId, Digest, Project, Role, RunId, RunState, api};
use porpoise_store::Faults;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};

use crate::retention::{all_keys, everything, tidy_after};
use crate::rig::{Rig, START, flow, succeeded, tester};
use crate::searches::{found, with_param};

pub async fn back_up(engine: &Engine) -> Vec<u8> {
    let (file, mut pieces) = mpsc::channel(1000);
    engine.backups.begin(1, &tester(), START).await.unwrap().write(&file).await.unwrap();
    std::iter::from_fn(|| pieces.try_recv().ok()).flatten().collect()
}

pub async fn restore(engine: &Engine, file: &[u8], holder: u64) -> Result<api::Restored, Error> {
    engine.backups.restore(Cursor::new(file), holder, &tester(), START).await
}

/// Each holds two versions of `saved`, a token, and runs that succeeded, failed and are under way.
fn saved(format: u32) -> Vec<u8> {
    std::fs::read(format!("{}/tests/saved/format-{format}.backup", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Ends the sessions that a gateway's next look would.
pub async fn end_lost_sessions(rig: &Rig) {
    for (session, _) in
        rig.engine.sessions.all().await.unwrap().into_iter().filter(|(_, worker)| worker.ended)
    {
        rig.engine.sessions.end(session, SessionEnd::Dead, rig.now).await.unwrap();
    }
}

async fn assert_saved_store_works(mut rig: Rig) {
    let runs = rig.engine.runs.list(&Project::default(), Some("saved"), None, None, 10).await.unwrap().items;
    let states: Vec<_> = runs.iter().map(|run| (run.state, run.version)).collect();
    assert_eq!(states, [(RunState::Running, 2), (RunState::Failed, 2), (RunState::Succeeded, 1)]);
    let [unfinished, failed, done]: [RunId; 3] = std::array::from_fn(|at| runs[at].id.parse().unwrap());
    assert_eq!(runs[1].params["region"], "bad");
    assert_eq!(found(&rig, &with_param("region", "bad")).await, [failed]);
    assert_eq!(rig.summary(failed).await, "first=succeeded last=upstream_failed second=failed");
    assert_eq!(json!(rig.task(done, "first").await.outputs), json!({"rows": "3"}));
    let log = rig.engine.logs.read(AttemptId { run: done, task: 0, number: 1 }, 0).await.unwrap();
    assert_eq!(log.data, b"from a file\n");
    assert_eq!(rig.engine.tokens.list(|_| true, None, 10).await.unwrap().items[0].name, "reader");

    for (session, _) in rig.engine.sessions.all().await.unwrap() {
        rig.engine.sessions.end(session, SessionEnd::Dead, rig.now).await.unwrap();
    }
    let worker = rig.worker(1).await;
    assert_eq!(rig.drain(&worker, succeeded).await, ["second", "last"]);
    assert_eq!(rig.run(unfinished).await.state, RunState::Succeeded);

    // What retention relies on must be right too, however old the store.
    tidy_after(&mut rig, Duration::from_secs(60), Retention { age: None, runs: Some(2) }).await;
    tidy_after(&mut rig, IDEMPOTENCY_LIFE, Retention { age: None, runs: Some(2) }).await;
    assert_eq!(rig.engine.runs.list(&Project::default(), None, None, None, 10).await.unwrap().items.len(), 2);
    let file = &rig.other_engine().await.workflows.get("saved", None).await.unwrap().files.unwrap()[0];
    assert_eq!(rig.engine.blobs.read(file.sha256.parse().unwrap()).await.unwrap(), b"echo from a file\n");
    rig.engine.workflows.delete("saved", &Actor::named("tester"), rig.now).await.unwrap();
    rig.engine.tokens.revoke("reader", |_| true, &Actor::named("tester"), rig.now).await.unwrap();
    rig.engine.sessions.end(worker.session, SessionEnd::Dead, rig.now).await.unwrap();
    for _ in 0..2 {
        tidy_after(&mut rig, IDEMPOTENCY_LIFE, Retention { age: Some(Duration::ZERO), runs: None }).await;
    }
    assert_eq!(all_keys(&rig).await, BTreeSet::from([keys::format(), keys::last_version("saved")]));
}

#[tokio::test(start_paused = true)]
async fn a_saved_store_of_each_format_opens_even_if_its_migration_is_cut_short() {
    for format in 1..=FORMAT_VERSION {
        let rig = Rig::new().await;
        let mut decoder = Decoder::default();
        for change in decoder.push(&saved(format)).unwrap().into_iter().flat_map(|frame| frame.changes) {
            assert_eq!(change.action(), Action::Set, "it was saved at rest");
            rig.overwrite(change.key, &change.value).await;
        }
        assert_eq!(decoder.end(), Ok(format));

        let latency = Duration::from_millis(4);
        rig.memory.set_faults(Faults { unknown: 0.3, late: 0.2, latency, ..Faults::default() });
        let mut patience = latency;
        while tokio::time::timeout(patience, rig.other_engine()).await.is_err() {
            patience += latency;
        }
        sleep(Duration::from_secs(10)).await;
        rig.memory.set_faults(Faults::default());
        assert_saved_store_works(rig).await;
    }
}

#[tokio::test]
async fn a_backup_of_each_format_is_restored() {
    for format in 1..=FORMAT_VERSION {
        let rig = Rig::new().await;
        assert_eq!(restore(&rig.engine, &saved(format), 1).await.unwrap().format, format);
        assert_saved_store_works(rig).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_run_of_a_backup_taken_under_load_finishes() {
    let mut rig = Rig::new().await;
    let (worker, engine) = (rig.worker(3).await, rig.engine.clone());
    rig.apply(flow([("a", json!({})), ("b", json!({})), ("c", json!({"needs": ["a", "b"]}))])).await;
    rig.engine.blobs.put(&vec![1; 20 << 20], rig.now).await.unwrap();
    let mut early = Vec::new();
    for _ in 0..100 {
        early.push(rig.start(json!({})).await);
    }
    rig.memory.set_faults(Faults { latency: Duration::from_millis(5), ..Faults::default() });
    let load = async {
        let mut claims = Vec::new();
        loop {
            claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
            rig.start(json!({})).await;
        }
    };
    let file = tokio::select! {
        biased;
        file = async { sleep(Duration::from_millis(200)).await; back_up(&engine).await } => file,
        never = load => never,
    };

    let mut target = Rig::new().await;
    // Each rig gives its first worker the same session id.
    let first = target.worker(0).await;
    target.engine.sessions.end(first.session, SessionEnd::Dead, target.now).await.unwrap();
    let worker = target.worker(16).await;
    restore(&target.engine, &file, 1).await.unwrap();
    end_lost_sessions(&target).await;
    target.drain(&worker, succeeded).await;
    target.assert_at_rest().await;
    let runs = target.engine.runs.list(&Project::default(), None, None, None, 1000).await.unwrap().items;
    assert!(runs.len() > early.len() && runs.iter().all(|run| run.state == RunState::Succeeded));
    for run in early {
        assert_eq!(target.summary(run).await, "a=succeeded b=succeeded c=succeeded");
    }
}

#[tokio::test]
async fn a_bad_backup_or_a_store_with_data_is_refused_and_nothing_changes() {
    let (mut rig, file) = (Rig::new().await, saved(FORMAT_VERSION));
    let before = everything(rig.engine.store()).await;
    let (encoder, header) = Encoder::begin(FORMAT_VERSION + 1);
    let mut bad = vec![[header, encoder.end()].concat(), [&file[..], b"\n"].concat(), b"name: w".to_vec()];
    for at in (0..40).chain((40..file.len()).step_by(37)).chain(file.len() - 40..file.len()) {
        let mut flipped = file.clone();
        flipped[at] ^= 1;
        bad.extend([file[..at].to_vec(), flipped]);
    }
    for file in bad {
        assert!(matches!(restore(&rig.engine, &file, 1).await, Err(Error::Invalid(_))));
    }
    assert_eq!(everything(rig.engine.store()).await, before);

    rig.run_of(flow([("a", json!({}))])).await;
    for what in ["workflows", "runs"] {
        let before = everything(rig.engine.store()).await;
        let refusal = restore(&rig.engine, &file, 1).await.unwrap_err();
        assert!(matches!(refusal, Error::Conflict(why) if why.contains(what)));
        assert_eq!(everything(rig.engine.store()).await, before);
        let _ = rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_dies_is_invisible_and_can_be_tried_again() {
    let mut fenced = 0;
    for cut in 1..50 {
        let mut rig = Rig::seeded(cut).await;
        let worker = rig.worker(1).await;
        let latency = Duration::from_millis(4);
        rig.memory.set_faults(Faults { unknown: 0.2, late: 0.2, latency, ..Faults::default() });
        let _ = tokio::time::timeout(latency * cut as u32, restore(&rig.engine, &saved(1), 1)).await;
        sleep(Duration::from_secs(10)).await;

        let restarted = rig.other_engine().await;
        restarted.sessions.renew(worker.session, worker.epoch, &worker.worker.status).await.unwrap();
        match restarted.runs.list(&Project::default(), None, None, None, 10).await {
            Ok(runs) if !runs.items.is_empty() => {
                tidy_after(&mut rig, Duration::ZERO, Retention::default()).await
            }
            Ok(_) => drop(restore(&restarted, &saved(1), 2).await.unwrap()),
            Err(error) => {
                assert!(error.to_string().contains("a restore is under way"), "{error}");
                assert!(restarted.scheduler.fire_timers(rig.now).await.is_err());
                assert!(restarted.blobs.put(b"early", rig.now).await.is_err());
                assert_eq!(restarted.sessions.all().await.unwrap().len(), 1);
                restore(&restarted, &saved(2), 2).await.unwrap();
                fenced += 1;
            }
        }
        rig.memory.set_faults(Faults::default());
        assert_saved_store_works(rig).await;
    }
    assert!(fenced > 10);
}

#[tokio::test]
async fn tokens_are_merged_and_the_stores_own_keeps_a_shared_name() {
    let (source, target) = (Rig::new().await, Rig::new().await);
    let secret = |text: &str| Digest::of(text.as_bytes());
    for (rig, name, text) in [(&source, "both", "1"), (&source, "old", "2"), (&target, "both", "3")] {
        let token = api::TokenRequest {
            name: name.into(),
            role: Role::Viewer,
            groups: Vec::new(),
            projects: Vec::new(),
            expires_in: None,
        };
        rig.engine.tokens.create(token, secret(text), &Actor::named("tester"), rig.now).await.unwrap();
    }
    restore(&target.engine, &back_up(&source.engine).await, 1).await.unwrap();
    for (text, works) in [("1", false), ("2", true), ("3", true)] {
        assert_eq!(target.engine.tokens.find(secret(text)).await.unwrap().is_some(), works);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_whose_reader_or_gateway_has_gone_leaves_no_journal() {
    let rig = Rig::new().await;
    let store = rig.engine.store();
    let has_journal = async || everything(store).await.iter().any(|(key, _)| key[0] == 0xfe);
    let watch_for = async |seconds: u64| {
        let mut watch = BackupWatch::default();
        for _ in 0..seconds / 5 {
            watch.check(store).await.unwrap();
            sleep(Duration::from_secs(5)).await;
        }
        has_journal().await
    };
    let (stalled, _unread) = mpsc::channel(1);
    let backup = rig.engine.backups.begin(1, &tester(), START).await.unwrap();
    let (written, is_spared) = tokio::join!(backup.write(&stalled), watch_for(50));
    assert!(written.is_err() && is_spared && !has_journal().await);

    drop(rig.engine.backups.begin(2, &tester(), START).await.unwrap());
    rig.apply(flow([("a", json!({}))])).await;
    assert!(matches!(rig.engine.backups.begin(3, &tester(), START).await, Err(Error::Conflict(_))));
    assert!(!watch_for(30).await);
}
