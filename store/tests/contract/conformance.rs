//! What every backend must do. Each scenario runs unchanged on all of them.

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use porpoise_store::Direction::{Backward, Forward};
use porpoise_store::{
    Copier, Error, Excerpt, Faults, Key, KeyRange, MAX_AGE, MAX_KEY_BYTES, MAX_VALUE_BYTES, Memory, Mode,
    Store, Transaction, Value, counter,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::pipelines::*;

macro_rules! on_every_backend {
    ($($scenario:ident),+ $(,)?) => {
        mod memory {
            $(#[tokio::test(start_paused = true)]
            async fn $scenario() {
                super::$scenario(super::Store::new(super::Memory::new(0))).await;
            })+
        }

        mod embedded {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $scenario() {
                let folder = tempfile::tempdir().unwrap();
                super::$scenario(super::Store::embedded(folder.path()).unwrap()).await;
            })+
        }

        /// One test, because the client library starts and stops once in a process. Each scenario has
        /// a prefix of its own, so they also show that installs do not see each other's keys.
        #[test]
        fn foundationdb() {
            if porpoise_testbed::can_run("the conformance suite", cfg!(feature = "fdb")) {
                #[cfg(feature = "fdb")]
                {
                    let folder = tempfile::tempdir().unwrap();
                    let cluster = porpoise_testbed::Cluster::start_in(folder.path()).unwrap();
                    tokio::runtime::Runtime::new().unwrap().block_on(async {
                        let mut prefixes = (1..).map(|length| "p".repeat(porpoise_store::MAX_PREFIX_BYTES - 1 - length));
                        $($scenario(Store::foundationdb(&cluster.file(), &prefixes.next().unwrap()).await.unwrap()).await;)+
                    });
                    porpoise_store::stop_foundationdb();
                }
            }
        }
    };
}

on_every_backend!(
    an_excerpt_answers_as_the_store_would_or_leaves_it_to_the_store,
    random_operations_agree_with_a_map,
    a_failed_body_writes_nothing,
    reads_see_one_snapshot,
    only_what_was_read_conflicts,
    racing_increments_all_count,
    limits_hold_to_the_byte,
    a_long_range_comes_whole,
    an_old_transaction_is_tried_again,
    a_watch_wakes_on_each_kind_of_write,
    a_newer_format_refuses_a_transaction_that_began_before_it,
    the_format_outlasts_every_mode,
    a_newer_format_ends_a_copy_and_a_restore,
    a_staged_transaction_sees_those_before_it_once,
    no_rewrite_is_lost_to_a_pipeline_or_by_it,
    what_follows_a_refused_commit_is_refused,
    what_is_read_ahead_is_not_read_again,
    neighbours_that_were_read_ahead_are_cleared_together,
);

const NEVER: Duration = Duration::from_secs(3600);

pub fn key(text: &str) -> Key {
    text.into()
}

pub fn all() -> KeyRange {
    vec![]..vec![0xff]
}

pub async fn write(store: &Store, body: impl Fn(&Transaction)) -> Result<(), Error> {
    store
        .transact(|tx| {
            body(&tx);
            async { Ok(()) }
        })
        .await
}

pub async fn read(store: &Store, key: &[u8]) -> Option<Value> {
    store.transact(|tx| async move { tx.get(key).await }).await.unwrap()
}

async fn random_operations_agree_with_a_map(store: Store) {
    let mut model = BTreeMap::<Key, Value>::new();
    for seed in 0..60 {
        let before = &model;
        model = store
            .transact(|tx| async move {
                let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
                let mut model = before.clone();
                for _ in 0..30 {
                    let mut any_key =
                        || (0..random.random_range(1..3)).map(|_| random.random_range(0..5)).collect();
                    let (a, b): (Key, Key) = (any_key(), any_key());
                    match random.random_range(0..12) {
                        0..4 => {
                            tx.set(a.clone(), b.clone());
                            model.insert(a, b);
                        }
                        4 => {
                            model.remove(&a);
                            tx.clear(a);
                        }
                        5 => {
                            model.retain(|key, _| !(&a..&b).contains(&key));
                            tx.clear_range(a..b);
                        }
                        6 | 7 => {
                            let sum = counter(model.get(&a).map(Vec::as_slice)) - 3;
                            model.insert(a.clone(), sum.to_le_bytes().to_vec());
                            tx.add(a, -3);
                        }
                        8 => assert_eq!(tx.get(&a).await?.as_ref(), model.get(&a)),
                        _ => {
                            let limit = random.random_range(0..6);
                            let inside = model.clone().into_iter().filter(|(key, _)| (&a..&b).contains(&key));
                            let first: Vec<_> = inside.collect();
                            let last: Vec<_> = first.iter().rev().take(limit).cloned().collect();
                            assert_eq!(
                                tx.range(a.clone()..b.clone(), limit, Forward).await?,
                                first[..limit.min(first.len())]
                            );
                            assert_eq!(tx.snapshot_range(a..b, limit, Backward).await?, last);
                        }
                    }
                }
                Ok::<_, Error>(model)
            })
            .await
            .unwrap();
        let stored = store.transact(|tx| async move { tx.range(all(), 1000, Forward).await }).await.unwrap();
        assert_eq!(stored, Vec::from_iter(model.clone()), "after seed {seed}");
    }
}

async fn a_failed_body_writes_nothing(store: Store) {
    let refusal = Error::Full("refused by the body".into());
    let result: Result<(), _> = store
        .transact(|tx| {
            tx.set(key("a"), key("1"));
            std::future::ready(Err(refusal.clone()))
        })
        .await;
    assert_eq!(result, Err(refusal));
    assert_eq!(read(&store, b"a").await, None);
}

async fn reads_see_one_snapshot(store: Store) {
    let store = &store;
    let seen = store.transact(|tx| async move {
        let first = tx.get(b"a").await?;
        write(store, |other| ["a", "b"].into_iter().for_each(|name| other.set(key(name), key("new"))))
            .await?;
        Ok::<_, Error>((first, tx.get(b"b").await?, tx.range(all(), 9, Forward).await?))
    });
    assert_eq!(seen.await, Ok((None, None, vec![])));
    assert_eq!(read(store, b"b").await, Some(key("new")));
}

/// Whether a transaction that does `mine` is run again when `theirs` commits in the middle of it.
async fn conflicts(store: &Store, mine: impl AsyncFn(&Transaction), theirs: impl Fn(&Transaction)) -> bool {
    write(store, |tx| {
        tx.clear_range(all());
        ["b", "d", "f"].into_iter().for_each(|name| tx.set(key(name), key("old")));
    })
    .await
    .unwrap();
    let (mut tries, mine, theirs) = (0, &mine, &theirs);
    let done = store.transact(|tx| {
        tries += 1;
        let first = tries == 1;
        async move {
            mine(&tx).await;
            tx.set(key("z"), key("mine"));
            if first { write(store, theirs).await } else { Ok(()) }
        }
    });
    done.await.unwrap();
    tries > 1
}

async fn only_what_was_read_conflicts(store: Store) {
    let set = |name: &'static str| move |tx: &Transaction| tx.set(key(name), key("theirs"));
    let get = |name: &'static str| async move |tx: &Transaction| drop(tx.get(name.as_bytes()).await.unwrap());
    let two = |direction| {
        async move |tx: &Transaction| drop(tx.range(key("a")..key("g"), 2, direction).await.unwrap())
    };

    assert!(conflicts(&store, get("b"), set("b")).await);
    assert!(conflicts(&store, get("c"), set("c")).await, "an absent key was read too");
    assert!(conflicts(&store, get("b"), |tx| tx.add(key("b"), 1)).await);
    assert!(conflicts(&store, get("d"), |tx| tx.clear_range(key("c")..key("e"))).await);
    assert!(!conflicts(&store, get("d"), |tx| tx.clear_range(key("a")..key("d"))).await);
    assert!(!conflicts(&store, get("b"), set("d")).await);

    assert!(conflicts(&store, two(Forward), set("c")).await, "a key appeared inside what was read");
    assert!(conflicts(&store, two(Forward), set("d")).await);
    assert!(!conflicts(&store, two(Forward), set("e")).await, "past the limit nothing was read");
    assert!(conflicts(&store, two(Backward), set("d")).await);
    assert!(!conflicts(&store, two(Backward), set("c")).await);

    assert!(!conflicts(&store, async |tx| drop(tx.snapshot_get(b"b").await), set("b")).await);
    assert!(!conflicts(&store, async |tx| drop(tx.snapshot_range(all(), 9, Forward).await), set("c")).await);
    assert!(conflicts(&store, async |tx| tx.conflict_on(key("c")), set("c")).await);
    assert!(conflicts(&store, async |tx| tx.conflict_on_range(key("a")..key("d")), set("c")).await);
    assert!(!conflicts(&store, async |tx| tx.set(key("b"), key("mine")), set("b")).await);
    assert!(!conflicts(&store, async |tx| tx.add(key("n"), 2), |tx| tx.add(key("n"), 3)).await);
    assert_eq!(counter(read(&store, b"n").await.as_deref()), 5);
}

async fn increment(store: &Store) -> Result<(), Error> {
    store
        .transact(|tx| async move {
            let next = counter(tx.get(b"n").await?.as_deref()) + 1;
            tokio::task::yield_now().await;
            tx.set(key("n"), next.to_le_bytes().to_vec());
            Ok(())
        })
        .await
}

async fn racing_increments_all_count(store: Store) {
    for _ in 0..5 {
        assert!(join_all((0..8).map(|_| increment(&store))).await.iter().all(Result::is_ok));
    }
    assert_eq!(counter(read(&store, b"n").await.as_deref()), 40);
    assert!(store.stats().conflicts > 0, "the increments did race");
}

async fn limits_hold_to_the_byte(store: Store) {
    let refused = |result| match result {
        Err(Error::TooLarge { what, .. }) => what,
        other => panic!("expected a refusal, got {other:?}"),
    };
    let values = |count: u8| {
        move |tx: &Transaction| (0..count).for_each(|n| tx.set(vec![2, n], vec![n; MAX_VALUE_BYTES]))
    };

    assert_eq!(refused(write(&store, |tx| tx.set(vec![1; MAX_KEY_BYTES + 1], vec![])).await), "key");
    assert_eq!(refused(write(&store, |tx| tx.set(vec![1], vec![0; MAX_VALUE_BYTES + 1])).await), "value");
    assert_eq!(refused(write(&store, values(100)).await), "transaction");
    assert_eq!(read(&store, &[2, 0]).await, None);

    write(&store, |tx| tx.set(vec![1; MAX_KEY_BYTES], vec![7])).await.unwrap();
    assert_eq!(read(&store, &[1; MAX_KEY_BYTES]).await, Some(vec![7]));
    write(&store, values(99)).await.unwrap();
    assert_eq!(read(&store, &[2, 98]).await, Some(vec![98; MAX_VALUE_BYTES]));
}

async fn a_long_range_comes_whole(store: Store) {
    let pairs: Vec<_> = (0..3000u32).map(|n| (n.to_be_bytes().to_vec(), vec![n as u8; 1000])).collect();
    write(&store, |tx| pairs.iter().cloned().for_each(|(key, value)| tx.set(key, value))).await.unwrap();
    let read =
        |limit, direction| store.transact(move |tx| async move { tx.range(all(), limit, direction).await });
    assert!(read(5000, Forward).await.unwrap() == pairs);
    assert!(read(2500, Backward).await.unwrap().iter().eq(pairs.iter().rev().take(2500)));
}

async fn an_old_transaction_is_tried_again(store: Store) {
    let mut tries = 0u8;
    let done = store.transact(|tx| {
        tries += 1;
        let number = tries;
        async move {
            tx.get(b"a").await?;
            if number == 1 {
                tokio::time::sleep(MAX_AGE + Duration::from_millis(10)).await;
            }
            tx.set(vec![number], vec![]);
            Ok::<_, Error>(())
        }
    });
    // On a slow machine the second try may run out of patience; the first must be refused either way.
    let _ = done.await;
    assert_eq!(read(&store, &[1]).await, None);
    assert!(tries >= 2);
}

async fn a_watch_wakes_on_each_kind_of_write(store: Store) {
    let writes: [&dyn Fn(&Transaction); 5] = [
        &|tx| tx.set(key("w"), key("1")),
        &|tx| tx.add(key("w"), 1),
        &|tx| tx.clear(key("w")),
        &|tx| tx.set(key("w"), key("2")),
        &|tx| tx.clear_range(key("v")..key("x")),
    ];
    for change in writes {
        let seen = read(&store, b"w").await;
        let mut watch = Box::pin(store.watch(b"w", seen.as_deref(), NEVER));
        assert!((&mut watch).now_or_never().is_none());
        write(&store, |tx| tx.set(key("other"), key("1"))).await.unwrap();
        assert!((&mut watch).now_or_never().is_none(), "another key does not wake it");
        write(&store, change).await.unwrap();
        tokio::time::timeout(NEVER / 60, watch).await.expect("the write wakes it");
    }
    let behind = store.watch(b"w", Some(b"long gone"), NEVER);
    tokio::time::timeout(NEVER / 60, behind).await.expect("a value already changed wakes it");
}

async fn raise_format(store: &Store, format: u32) {
    store.transact(|tx| async move { Mode::raise_format(&tx, format).await }).await.unwrap();
}

async fn format_and_mode(store: &Store) -> (u32, Mode) {
    let read = |tx| async move { Ok::<_, Error>((Mode::format(&tx).await?, Mode::read(&tx).await?)) };
    store.transact(read).await.unwrap()
}

async fn a_newer_format_refuses_a_transaction_that_began_before_it(store: Store) {
    let store = &store;
    // The first only writes, and so reads the format as it commits.
    for (format, reads) in [(6, false), (7, true)] {
        let old = store.up_to_format(format - 1);
        write(&old, |tx| tx.set(key("a"), key("before"))).await.unwrap();
        let overtaken = old.transact(|tx| async move {
            if reads {
                tx.snapshot_get(b"a").await?;
            }
            tx.set(key("a"), key("after"));
            raise_format(store, format).await;
            Ok(())
        });
        let outdated = Err(Error::Outdated { format });
        assert_eq!(overtaken.await, outdated);
        assert_eq!(read(&store.up_to_format(format), b"a").await, Some(key("before")));
        assert_eq!(old.transact(|tx| async move { tx.get(b"a").await.map(drop) }).await, outdated);
        assert_eq!(
            old.transact(|tx| async move { tx.range(all(), 1, Forward).await.map(drop) }).await,
            outdated
        );
        assert_eq!(write(&old, |tx| Mode::Plain.write(tx)).await, outdated);
    }
}

async fn the_format_outlasts_every_mode(store: Store) {
    raise_format(&store, 6).await;
    for mode in [Mode::Journal { holder: 1 }, Mode::Fence { holder: 1, closed: vec![key("a")..key("b")] }] {
        write(&store, |tx| mode.write(tx)).await.unwrap();
        raise_format(&store, 5).await;
        assert_eq!(format_and_mode(&store).await, (6, mode));
        assert_eq!(store.release(1).await, Ok(true));
        assert_eq!(format_and_mode(&store).await, (6, Mode::Plain));
    }
    write(&store, |tx| tx.clear_range(all())).await.unwrap();
    assert_eq!(format_and_mode(&store).await, (6, Mode::Plain));
}

async fn a_newer_format_ends_a_copy_and_a_restore(store: Store) {
    let mut copier = Copier::begin(&store, 1).await.unwrap().unwrap();
    raise_format(&store, 5).await;
    assert!(matches!(copier.next_page().await, Err(Error::Unavailable(_))));
    assert_eq!(format_and_mode(&store).await, (5, Mode::Plain));

    write(&store, |tx| Mode::Fence { holder: 2, closed: vec![key("a")..key("b")] }.write(tx)).await.unwrap();
    raise_format(&store, 6).await;
    for handle in [&store, &store.held_by(2)] {
        assert!(matches!(write(handle, |tx| tx.set(key("a"), key("1"))).await, Err(Error::Unavailable(_))));
    }
    assert_eq!(store.release(2).await, Ok(false));
}

#[tokio::test]
async fn the_embedded_store_keeps_its_data_and_admits_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::embedded(folder.path()).unwrap();
    write(&store, |tx| tx.set(key("a"), key("kept"))).await.unwrap();
    assert_eq!(Store::embedded(folder.path()).err(), Some(Error::InUse(folder.path().into())));
    drop(store);
    assert_eq!(read(&Store::embedded(folder.path()).unwrap(), b"a").await, Some(key("kept")));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_commit_may_have_happened() {
    let memory = Memory::new(1);
    memory.set_faults(Faults { unknown: 0.5, ..Faults::default() });
    let store = Store::new(memory);
    for _ in 0..50 {
        increment(&store).await.unwrap();
    }
    assert!(counter(read(&store, b"n").await.as_deref()) > 50, "some tries were applied and repeated");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_away_is_reported_as_unavailable() {
    let memory = Memory::new(1);
    memory.set_faults(Faults { down: true, ..Faults::default() });
    assert!(matches!(increment(&Store::new(memory)).await, Err(Error::Unavailable(_))));
}

async fn an_excerpt_answers_as_the_store_would_or_leaves_it_to_the_store(store: Store) {
    let (mut random, mut answered) = (Xoshiro256PlusPlus::seed_from_u64(0), [0, 0]);
    for round in 0..20 {
        let mut key = || vec![random.random_range(0..12)];
        let (set, cleared, keys) = (&[key(), key()], &key(), &[key(), key(), key(), key()]);
        let ranges = &Vec::from_iter([1, 2, usize::MAX].map(|limit| (key()..key(), limit)));
        let excerpt = store.transact(|tx| async move {
            set.iter().for_each(|key| tx.set(key.clone(), vec![round]));
            tx.clear(cleared.clone());
            let mut excerpt = Excerpt::new(if round % 4 == 0 { 400 } else { 4000 });
            excerpt.copy(&tx, keys.clone(), ranges.clone()).await.map(|()| Arc::new(excerpt))
        });
        let excerpt = excerpt.await.unwrap();
        for start in ranges.iter().map(|(range, _)| &range.start) {
            for (end, limit, direction) in
                [(12, 1, Forward), (12, 3, Forward), (start[0] + 2, 9, Forward), (12, 1, Backward)]
            {
                let tries = Cell::new(0);
                let read = |tx: Transaction| {
                    tries.set(tries.get() + 1);
                    async move {
                        let pairs = tx.snapshot_range(start.clone()..vec![end], limit, direction).await?;
                        Ok::<_, Error>((pairs, tx.snapshot_get_many(keys).await?))
                    }
                };
                let through = store.read_through(Some(&excerpt), read).await.unwrap();
                answered[usize::from(tries.get() > 1)] += 1;
                assert_eq!(through, store.transact(read).await.unwrap());
            }
        }
    }
    assert!(answered.iter().all(|&count| count > 10), "{answered:?}");
}
