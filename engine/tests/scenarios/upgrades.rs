//! Gateways of two releases on one store. The older serves formats 3 and below, and the newer 3 and 4, since the
//! step to 4 has records to change.

use std::{io::Cursor, ops::RangeInclusive, time::Duration};

use porpoise_engine::{Engine, Error, GATEWAY_TIMEOUT, Registration, format_in_force, require_format};
use porpoise_schema::api::UpgradeState::{self, Current, Migrating, Starting, Waiting};
use porpoise_schema::{Project, backup::Decoder, keys, record::Format};
use porpoise_store::{Faults, Memory, Mode, Store};
use prost::Message;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::rig::{Rig, START, assert_mentions, flow, tester};

const OLD: RangeInclusive<u32> = 3..=3;
const NEW: RangeInclusive<u32> = 3..=4;
const POLL: Duration = Duration::from_secs(5);

async fn open(memory: &Memory, formats: RangeInclusive<u32>) -> Result<Engine, Error> {
    Engine::open_serving(Store::new(memory.clone()), "", formats).await
}

async fn start(memory: &Memory, id: u64, formats: RangeInclusive<u32>) -> (Engine, Registration) {
    let engine = open(memory, formats).await.unwrap();
    let mut registration = engine.upgrades.registration(id, format!("host-{id}"), String::new()).unwrap();
    registration.renew().await.unwrap();
    (engine, registration)
}

/// The format, the state, and how many gateways are listed.
async fn status(engine: &Engine) -> (u32, UpgradeState, usize) {
    let upgrade = engine.upgrades.status().await.unwrap();
    (upgrade.format, upgrade.state, upgrade.gateways.len())
}

async fn renew_for(time: Duration, registrations: &mut [&mut Registration]) {
    for _ in 0..time.as_secs() / POLL.as_secs() {
        sleep(POLL).await;
        for registration in &mut *registrations {
            registration.renew().await.unwrap();
        }
    }
}

/// The format to write in, and whether a feature of format 4 may be used.
async fn features(engine: &Engine) -> (u32, Result<(), Error>) {
    let ask = |tx| async move {
        Ok::<_, Error>((format_in_force(&tx).await?, require_format(&tx, 4, "a toy").await))
    };
    engine.store().transact(ask).await.unwrap()
}

async fn back_up(engine: &Engine) -> Result<Vec<u8>, Error> {
    let (file, mut pieces) = mpsc::channel(1000);
    engine.backups.begin(1, &tester(), START).await?.write(&file).await?;
    Ok(std::iter::from_fn(|| pieces.try_recv().ok()).flatten().collect())
}

#[tokio::test(start_paused = true)]
async fn the_migration_waits_for_the_last_old_gateway_to_stop() {
    let memory = Memory::new(0);
    let ((old, mut first), (_, second)) = (start(&memory, 1, OLD).await, start(&memory, 2, OLD).await);
    assert_eq!(status(&old).await, (3, Current, 2));
    let (new, mut newer) = start(&memory, 3, NEW).await;
    second.remove().await.unwrap();
    renew_for(10 * GATEWAY_TIMEOUT, &mut [&mut first, &mut newer]).await;
    assert_eq!(status(&old).await, (3, Waiting, 2));
    let (format, toy) = features(&new).await;
    assert_eq!(format, 3);
    assert_mentions(toy.unwrap_err(), "a toy must wait until the store has been upgraded to format 4");

    first.remove().await.unwrap();
    newer.renew().await.unwrap();
    assert_eq!(status(&new).await, (4, Migrating, 1));
    assert!(matches!(features(&new).await, (4, Err(Error::Conflict(_)))));
    new.upgrades.follow(POLL).await.unwrap();
    assert_eq!(status(&new).await, (4, Current, 1));
    assert_eq!(features(&new).await, (4, Ok(())));
    assert_eq!(open(&memory, OLD).await.err(), Some(Error::Format { found: 4 }));
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_was_killed_expires_but_not_through_an_outage() {
    let memory = Memory::new(0);
    start(&memory, 1, OLD).await;
    let (new, mut newer) = start(&memory, 2, NEW).await;
    renew_for(GATEWAY_TIMEOUT - POLL, &mut [&mut newer]).await;
    memory.set_faults(Faults { down: true, ..Faults::default() });
    newer.renew().await.unwrap_err();
    memory.set_faults(Faults::default());
    renew_for(GATEWAY_TIMEOUT, &mut [&mut newer]).await;
    assert_eq!(status(&new).await, (3, Waiting, 2));
    renew_for(POLL, &mut [&mut newer]).await;
    assert_eq!(status(&new).await, (4, Migrating, 1));
}

#[tokio::test(start_paused = true)]
async fn finishing_through_an_old_gateway_refuses_even_its_transaction_under_way() {
    let memory = Memory::new(0);
    let ((old, mut older), (new, newer)) = (start(&memory, 1, OLD).await, start(&memory, 2, NEW).await);
    assert_eq!(old.upgrades.finish(&tester(), START).await.unwrap().state, Starting);
    let (newer, key) = (&tokio::sync::Mutex::new(newer), &keys::pool("late"));
    let overtaken = old.store().transact(|tx| async move {
        tx.snapshot_get(key).await?;
        tx.set(key.clone(), Vec::new());
        newer.lock().await.renew().await
    });
    let outdated = Err(Error::Store(porpoise_store::Error::Outdated { format: 4 }));
    assert_eq!(overtaken.await, outdated);
    assert_eq!(new.store().transact(|tx| async move { tx.get(key).await }).await, Ok(None));
    assert_eq!(older.renew().await, outdated);
    assert_eq!(old.upgrades.follow(POLL).await, Err(Error::Format { found: 4 }));
    assert_eq!(status(&new).await, (4, Migrating, 1));
}

#[tokio::test(start_paused = true)]
async fn a_roll_back_leaves_the_format_and_drops_an_order_to_finish() {
    let memory = Memory::new(0);
    let ((old, mut older), (_, newer)) = (start(&memory, 1, OLD).await, start(&memory, 2, NEW).await);
    old.upgrades.finish(&tester(), START).await.unwrap();
    newer.remove().await.unwrap();
    renew_for(GATEWAY_TIMEOUT, &mut [&mut older]).await;
    assert_eq!(old.upgrades.finish(&tester(), START).await.unwrap().state, Current);
    start(&memory, 3, OLD).await;
    start(&memory, 4, NEW).await;
    assert_eq!(status(&old).await, (3, Waiting, 3));
}

#[tokio::test(start_paused = true)]
async fn a_migration_that_is_cut_short_keeps_its_fence_and_is_done_once() {
    let mut rig = Rig::new().await;
    rig.memory = Memory::new(0);
    let older;
    (rig.engine, older) = start(&rig.memory, 1, OLD).await;
    rig.apply(flow((0..300).map(|task| (format!("t{task}"), json!({}))))).await;
    rig.start(json!({})).await;
    // Format 3 has no such counter.
    let forget = rig.engine.store().transact(|tx| {
        tx.clear_range(keys::queue_depths());
        async { Ok::<_, Error>(()) }
    });
    forget.await.unwrap();
    older.remove().await.unwrap();
    let (new, _) = start(&rig.memory, 2, NEW).await;

    let latency = Duration::from_millis(4);
    rig.memory.set_faults(Faults { unknown: 0.3, late: 0.2, latency, ..Faults::default() });
    let mut cuts = 0;
    while status(&new).await.1 == Migrating {
        assert_eq!(open(&rig.memory, OLD).await.err(), Some(Error::Format { found: 4 }));
        cuts += u32::from(timeout(latency * 5, new.upgrades.follow(POLL)).await.is_err());
    }
    sleep(2 * POLL).await;
    assert!(cuts > 1);
    assert_eq!(new.waiting.queues(&Project::default(), None, 9).await.unwrap().items[0].depth, 300);
}

#[tokio::test(start_paused = true)]
async fn backups_and_migrations_wait_for_each_other_and_no_backup_lists_gateways() {
    let memory = Memory::new(0);
    let ((old, older), (new, mut newer)) = (start(&memory, 1, OLD).await, start(&memory, 2, NEW).await);
    let (file, mut decoder) = (back_up(&new).await.unwrap(), Decoder::default());
    let changes = decoder.push(&file).unwrap().into_iter().flat_map(|frame| frame.changes);
    let data = changes.map(|change| change.key).filter(|key| !keys::audit_log().contains(key));
    assert_eq!(Vec::from_iter(data), [keys::format()]);
    assert_eq!(decoder.end(), Ok(3));

    let backup = old.backups.begin(2, &tester(), START).await.unwrap();
    older.remove().await.unwrap();
    newer.renew().await.unwrap();
    assert_eq!(status(&new).await, (3, Starting, 1));
    let (sender, _pieces) = mpsc::channel(1000);
    backup.write(&sender).await.unwrap();
    newer.renew().await.unwrap();
    assert_mentions(back_up(&new).await.unwrap_err(), "a backup must wait");
    assert_mentions(
        new.backups.restore(Cursor::new(&file), 3, &tester(), START).await.unwrap_err(),
        "a restore must wait",
    );

    new.upgrades.follow(POLL).await.unwrap();
    assert_eq!(new.backups.restore(Cursor::new(&file), 3, &tester(), START).await.unwrap().format, 3);
    back_up(&new).await.unwrap();
    assert_eq!(status(&new).await, (4, Current, 1));
    assert!(matches!(old.ping().await, Err(Error::Store(porpoise_store::Error::Outdated { format: 4 }))));
}

#[tokio::test]
async fn a_restore_stays_in_the_format_that_old_gateways_serve() {
    let memory = Memory::new(0);
    let ((old, _), (new, _)) = (start(&memory, 1, OLD).await, start(&memory, 2, NEW).await);
    let saved =
        |format| std::fs::read(format!("{}/tests/saved/format-{format}.backup", env!("CARGO_MANIFEST_DIR")));
    let refusal = new.backups.restore(Cursor::new(saved(4).unwrap()), 1, &tester(), START).await.unwrap_err();
    assert_mentions(refusal, "must wait until the store has been upgraded to format 4");
    new.backups.restore(Cursor::new(saved(2).unwrap()), 1, &tester(), START).await.unwrap();
    assert_eq!(status(&old).await, (3, Waiting, 2));
}

#[tokio::test]
async fn a_store_without_a_fence_gets_one_even_amid_a_restore() {
    for version in 3..=keys::FORMAT_VERSION {
        let memory = Memory::new(0);
        let unfenced = Store::new(memory.clone());
        let write = unfenced.transact(|tx| {
            tx.set(keys::format(), Format { version, migrating_at: None }.encode_to_vec());
            Mode::Fence { holder: 7, closed: keys::restored() }.write(&tx);
            async { Ok::<_, Error>(()) }
        });
        write.await.unwrap();
        let engine = Engine::open(unfenced.clone(), "").await.unwrap();
        assert_eq!(features(&engine).await, (keys::FORMAT_VERSION, Ok(())));
        assert_eq!(unfenced.release(7).await, Ok(false), "the restore has lost its hold");
        assert_mentions(
            engine.runs.list(&Project::default(), None, None, None, 1).await.unwrap_err(),
            "must be run again",
        );
        let file = back_up(&Rig::new().await.engine).await.unwrap();
        engine.backups.restore(Cursor::new(file), 8, &tester(), START).await.unwrap();
        engine.runs.list(&Project::default(), None, None, None, 1).await.unwrap();
    }
}

#[tokio::test]
async fn the_embedded_store_is_migrated_as_it_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    let open =
        async |formats| Engine::open_serving(Store::embedded(folder.path()).unwrap(), "", formats).await;
    assert_eq!(status(&open(OLD).await.unwrap()).await, (3, Current, 0));
    assert_eq!(status(&open(NEW).await.unwrap()).await, (4, Current, 0));
    assert_eq!(open(OLD).await.err(), Some(Error::Format { found: 4 }));
}
