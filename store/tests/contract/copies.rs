//! Copies of a store that is being written, and fences.

use std::{collections::BTreeMap, time::Duration};

use porpoise_store::{Change, Copier, Direction, Error, Faults, Memory, Mode, Pair, Store, counter};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const ACCOUNTS: u16 = 1500;

fn account(number: u16) -> Vec<u8> {
    [&b"a"[..], &number.to_be_bytes()].concat()
}

async fn everything(store: &Store) -> Vec<Pair> {
    let all = |tx: porpoise_store::Transaction| async move {
        tx.snapshot_range(vec![]..vec![0xff], usize::MAX, Direction::Forward).await
    };
    store.transact(all).await.unwrap()
}

/// Empties a run of accounts into another, for ever, so that the total never changes.
async fn shuffle(store: &Store, seed: u64) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    loop {
        let (from, to) = (random.random_range(0..ACCOUNTS), random.random_range(0..ACCOUNTS));
        let transfer = store.transact(|tx| async move {
            let range = account(from)..account(from + 3);
            let taken = tx.range(range.clone(), 3, Direction::Forward).await?;
            if to % 2 == 0 {
                tx.clear_range(range);
            } else {
                taken.iter().for_each(|(key, _)| tx.clear(key.clone()));
            }
            tx.add(account(to), taken.iter().map(|(_, value)| counter(Some(value))).sum());
            Ok::<_, Error>(())
        });
        transfer.await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_taken_under_writes_and_faults_is_one_moment_of_the_store() {
    for seed in 0..6 {
        let memory = Memory::new(seed);
        let store = &Store::new(memory.clone());
        let fill = store.transact(|tx| async move {
            let padded = [&7i64.to_le_bytes()[..], &[0; 2000]].concat();
            (0..ACCOUNTS).for_each(|number| tx.set(account(number), padded.clone()));
            Ok::<_, Error>(())
        });
        fill.await.unwrap();
        let latency = Duration::from_millis(4);
        memory.set_faults(Faults { conflict: 0.05, unknown: 0.1, late: 0.1, latency, down: false });

        let copying = async {
            let mut copier = Copier::begin(store, 1).await.unwrap().unwrap();
            assert!(Copier::begin(store, 2).await.unwrap().is_none());
            let (mut copy, mut pages) = (BTreeMap::new(), 0);
            while let Some(changes) = copier.next_page().await.unwrap() {
                for change in changes {
                    match change {
                        Change::Set(key, value) => drop(copy.insert(key, value)),
                        Change::Clear(key) => drop(copy.remove(&key)),
                        Change::ClearRange(range) => copy.extract_if(range, |_, _| true).for_each(drop),
                    }
                }
                // On odd seeds a slow reader lets the journal grow past what one round takes.
                pages += 1;
                let pause = if seed % 2 == 1 && pages == 1 { 8000 } else { 50 };
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            copy
        };
        let writers = futures::future::join_all((0..4).map(|writer| shuffle(store, seed * 4 + writer)));
        let copy = tokio::select! {
            biased;
            copy = copying => copy,
            _ = writers => unreachable!(),
        };
        let total: i64 = copy.values().map(|value| counter(Some(value))).sum();
        assert_eq!(total, 7 * i64::from(ACCOUNTS), "seed {seed}");
        assert!(copy.len() < ACCOUNTS.into(), "nothing was written during the copy");

        assert!(store.release(1).await.unwrap());
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert!(everything(store).await.iter().all(|(key, _)| key[0] == b'a'), "the journal is left");
    }
}

#[tokio::test]
async fn a_copier_that_was_given_up_fails_instead_of_missing_writes() {
    let store = &Store::new(Memory::new(0));
    let mut copier = Copier::begin(store, 1).await.unwrap().unwrap();
    copier.next_page().await.unwrap();
    store.release(1).await.unwrap();
    Copier::begin(store, 2).await.unwrap().unwrap();
    assert!(matches!(copier.next_page().await, Err(Error::Unavailable(_))));
    assert!(!store.release(1).await.unwrap());
}

#[tokio::test]
async fn a_fence_closes_its_ranges_to_all_but_its_holder() {
    let store = &Store::new(Memory::new(0));
    let fence = store.transact(|tx| async move {
        Mode::Fence { holder: 1, closed: vec![account(0)..account(9)] }.write(&tx);
        Ok::<_, Error>(())
    });
    fence.await.unwrap();
    let may = async |store: &Store, number: u16| {
        let write = store.transact(|tx| async move {
            tx.add(account(number), 1);
            Ok::<_, Error>(())
        });
        let get = store.transact(|tx| async move { tx.get(&account(number)).await });
        let range = store.transact(|tx| async move {
            tx.range(account(number)..account(number + 1), 1, Direction::Forward).await
        });
        [write.await.is_ok(), get.await.is_ok(), range.await.is_ok()]
    };
    assert_eq!(may(store, 8).await, [false; 3]);
    assert_eq!(may(store, 9).await, [true; 3]);
    assert_eq!(may(&store.held_by(1), 8).await, [true; 3]);
    assert_eq!(may(&store.held_by(2), 8).await, [false; 3]);
    store.release(1).await.unwrap();
    assert_eq!(may(store, 8).await, [true; 3]);
}
