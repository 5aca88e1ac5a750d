//! The embedded backend, with its threads, on a disk that fills, fails or is damaged while it runs.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::embedded::disk::simulated::{Fault, Simulated};
use crate::embedded::{Embedded, disk::Disk};
use crate::{Change, Copier, Direction, Error, Store, Transaction};

fn open(disk: &Simulated) -> Store {
    Store::new(Embedded::on(disk.shared(), None).unwrap())
}

async fn put(store: &Store, number: u32) -> Result<(), Error> {
    let body = |tx: Transaction| async move {
        tx.set(number.to_be_bytes().into(), vec![7; 30_000]);
        Ok(())
    };
    store.transact(body).await
}

async fn count(store: &Store) -> Result<usize, Error> {
    let read =
        |tx: Transaction| async move { tx.range(vec![]..vec![1], usize::MAX, Direction::Forward).await };
    Ok(store.transact(read).await?.len())
}

async fn until_healthy(store: &Store) {
    let healthy = async {
        while store.health().is_err() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(120), healthy).await.unwrap();
}

/// Returns how many were acknowledged.
async fn fill(store: &Store, first: u32) -> u32 {
    for number in first.. {
        if let Err(error) = put(store, number).await {
            assert!(matches!(error, Error::Full(_)), "{error}");
            return number - first;
        }
    }
    unreachable!()
}

#[tokio::test]
async fn a_full_store_is_read_copied_reopened_and_freed_again_and_again() {
    let disk = Simulated::new(0);
    disk.state().space = 16 << 20;
    let mut store = open(&disk);
    for round in 0..2 {
        let stored = fill(&store, 0).await as usize;
        assert!(stored > 100 && matches!(store.health(), Err(Error::Full(_))), "{stored}");
        if round == 0 {
            drop(store);
            store = open(&disk);
            assert!(matches!(store.health(), Err(Error::Full(_))));
        }
        assert_eq!(count(&store).await, Ok(stored));

        let (mut copier, mut copied) = (Copier::begin(&store, 1).await.unwrap().unwrap(), 0);
        while let Some(page) = copier.next_page().await.unwrap() {
            copied += page.iter().filter(|change| matches!(change, Change::Set(..))).count();
        }
        drop(copier);
        assert_eq!(copied, stored);

        let deleting = store.using_reserve();
        let clear = deleting.transact(|tx| async move {
            tx.clear_range(vec![]..vec![1]);
            Ok::<_, Error>(())
        });
        clear.await.unwrap();
        until_healthy(&store).await;
    }
}

#[tokio::test]
async fn a_disk_that_fails_shows_in_the_health_until_it_works_again() {
    let disk = Simulated::new(0);
    let store = open(&disk);
    put(&store, 0).await.unwrap();
    disk.state().fault = Some((0, Fault::Stop));
    assert!(matches!(put(&store, 1).await, Err(Error::Unavailable(_))));
    assert!(store.health().is_err());
    disk.restart(false);
    until_healthy(&store).await;
    put(&store, 2).await.unwrap();
    assert_eq!(count(&store).await, Ok(2));
}

#[tokio::test]
async fn damage_to_a_store_that_is_open_is_found_at_the_read_and_is_final() {
    let disk = Simulated::new(0);
    let store = open(&disk);
    // More than the tree's cache holds.
    for number in 0..600 {
        put(&store, number).await.unwrap();
    }
    drop(store);
    let store = open(&disk);
    disk.state()
        .bytes("store.redb")
        .iter_mut()
        .step_by(4096)
        .filter(|byte| **byte == 7)
        .for_each(|it| *it = 6);

    let error = count(&store).await.unwrap_err();
    assert!(error.to_string().contains("of store.redb does not match its checksum"), "{error}");
    assert_eq!(store.failed().await, error);
    assert_eq!(put(&store, 1).await, Err(error));
    drop(store);
    assert!(matches!(Embedded::on(disk.shared(), None), Err(Error::Damaged(_))));
}

#[tokio::test]
async fn a_store_takes_no_writes_until_it_has_its_reserve() {
    let disk = Simulated::new(0);
    disk.state().space = 16 << 20;
    let ballast = disk.create("ballast").unwrap();
    ballast.allocate(13 << 20).unwrap();
    let store = open(&disk);
    assert!(matches!(put(&store, 0).await, Err(Error::Full(_))));
    ballast.set_len(0).unwrap();
    until_healthy(&store).await;
    assert_eq!(disk.state().bytes("store.reserve").len(), 4 << 20);
}
