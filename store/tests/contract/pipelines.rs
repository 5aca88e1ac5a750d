//! What a pipeline promises, whichever way its backend overlaps transactions.

use std::time::Duration;

use porpoise_store::{
    Committing, Direction::Forward, Error, Faults, Memory, Pipeline, Pipelining, Store, Transaction, counter,
};

use crate::conformance::{all, key, read, write};

async fn stage(pipeline: &Pipeline, body: impl AsyncFnOnce(&Transaction)) -> Result<Committing, Error> {
    let staged = pipeline.stage(|tx| async move {
        body(&tx).await;
        Ok(())
    });
    staged.await.map(|((), committing)| committing)
}

/// Adds one to `count` by reading it.
async fn rewrite(tx: &Transaction) {
    let count = counter(tx.snapshot_get(b"count").await.unwrap().as_deref());
    tx.conflict_on_guarded(key("count"), key("guard"));
    tx.set(key("count"), (count + 1).to_le_bytes().into());
}

async fn count(store: &Store) -> i64 {
    counter(read(store, b"count").await.as_deref())
}

/// Three that rewrite a key. The second cannot be sent before it is awaited unless the backend orders commits, so the
/// third surely begins while that is under way. Nothing if the second has failed, as it may when the first is quick.
async fn overlapping(pipeline: &Pipeline) -> Option<[Committing; 2]> {
    let first = stage(pipeline, rewrite).await.unwrap();
    let second = stage(pipeline, rewrite).await.unwrap();
    first.await.unwrap();
    Some([second, stage(pipeline, rewrite).await.ok()?])
}

pub async fn a_staged_transaction_sees_those_before_it_once(store: Store) {
    write(&store, |tx| ["a", "b", "c", "d"].into_iter().for_each(|name| tx.set(key(name), key(name))))
        .await
        .unwrap();
    let pipeline = Pipeline::new(store.clone());
    let first = stage(&pipeline, async |tx| {
        tx.clear(key("a"));
        tx.clear_range(key("b")..key("c"));
        tx.add(key("sum"), 2);
    });
    let (first, mut seen) = (first.await.unwrap(), Vec::new());
    let second = stage(&pipeline, async |tx| {
        seen = tx.snapshot_range(all(), 3, Forward).await.unwrap();
        tx.set(key("e"), Vec::new());
    });
    let second = second.await.unwrap();
    first.await.unwrap();
    match second.await {
        Ok(()) => {
            let sum = (key("sum"), 2i64.to_le_bytes().into());
            assert_eq!(seen, [(key("c"), key("c")), (key("d"), key("d")), sum]);
        }
        // Its snapshot held the first before the pipeline knew.
        Err(error) => {
            assert_eq!((error, pipeline.pipelining()), (Error::Conflict, Pipelining::Independent));
            assert_eq!(read(&store, b"e").await, None);
        }
    }
}

pub async fn no_rewrite_is_lost_to_a_pipeline_or_by_it(store: Store) {
    let (pipeline, mut expected, mut overlapped) = (Pipeline::new(store.clone()), 0, 0);
    for round in 0..30 {
        let later = overlapping(&pipeline).await.into_iter().flatten();
        expected += 1;
        if round % 3 == 0 {
            let other = store.transact(|tx| async move {
                rewrite(&tx).await;
                tx.clear(key("guard"));
                Ok::<_, Error>(())
            });
            other.await.unwrap();
            expected += 1;
        }
        for committing in later {
            let landed = i64::from(committing.await.is_ok());
            (expected, overlapped) = (expected + landed, overlapped + landed);
        }
        assert_eq!(count(&store).await, expected);
    }
    assert!(overlapped >= 10, "only {overlapped} transactions have overlapped others");
}

#[tokio::test(start_paused = true)]
async fn a_guarded_commit_that_is_in_doubt_cannot_land_after_the_next() {
    let memory = Memory::new(1);
    let store = Store::new(memory.clone());
    let pipeline = Pipeline::new(store.clone());
    memory.set_faults(Faults { latency: Duration::from_millis(5), ..Faults::default() });
    let (first, second) =
        (stage(&pipeline, rewrite).await.unwrap(), stage(&pipeline, rewrite).await.unwrap());
    first.await.unwrap();
    memory.set_faults(Faults { late: 1.0, ..Faults::default() });
    assert_eq!(second.await, Err(Error::Unknown));
    memory.set_faults(Faults::default());
    for _ in 0..2 {
        stage(&pipeline, rewrite).await.unwrap().await.unwrap();
    }
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(count(&store).await, 3);
}

pub async fn what_follows_a_refused_commit_is_refused(store: Store) {
    let pipeline = Pipeline::new(store.clone());
    let first = stage(&pipeline, async |tx| {
        tx.get(b"read").await.unwrap();
        write(&store, |tx| tx.set(key("read"), Vec::new())).await.unwrap();
        tx.set(key("first"), Vec::new());
    });
    let (first, mut has_seen_it) = (first.await.unwrap(), false);
    let second = stage(&pipeline, async |tx| {
        has_seen_it = tx.snapshot_get(b"first").await.unwrap().is_some();
        tx.set(key("second"), Vec::new());
    });
    let second = second.await.unwrap();
    assert_eq!(first.await, Err(Error::Conflict));
    assert_eq!(second.await.is_err(), has_seen_it);
    assert_eq!(read(&store, b"second").await.is_none(), has_seen_it);
}

pub async fn what_is_read_ahead_is_not_read_again(store: Store) {
    write(&store, |tx| ["a", "b", "c"].into_iter().for_each(|name| tx.set(key(name), key(name))))
        .await
        .unwrap();
    let (before, early) = (store.stats(), || key("a")..key("x"));
    let read = store.transact(|tx| async move {
        tx.read_ahead(["a", "aa", "c", "z"].map(key).into(), vec![(early(), 2)]).await?;
        tx.set(key("a"), key("new"));
        assert_eq!(
            tx.snapshot_get_many(&["a", "aa", "c", "z"]).await?,
            [Some(key("new")), None, Some(key("c")), None]
        );
        assert_eq!(tx.snapshot_range(early(), 1, Forward).await?, [(key("a"), key("new"))]);
        assert_eq!(tx.snapshot_range(early(), 3, Forward).await?.len(), 3);
        Ok::<_, Error>(())
    });
    read.await.unwrap();
    assert_eq!((store.stats() - before).keys_read, (1 + 2) + 1 + 3);
}

pub async fn neighbours_that_were_read_ahead_are_cleared_together(store: Store) {
    let stored = ["a", "b", "c", "d", "e", "f", "g", "x", "y"];
    write(&store, |tx| stored.into_iter().for_each(|name| tx.set(key(name), Vec::new()))).await.unwrap();
    let before = store.stats();
    let cleared = store.transact(|tx| async move {
        // The first page ends at `f`, and the second is outside the range.
        tx.read_ahead([].into(), vec![(key("a")..key("w"), 6), (key("x")..key("z"), 6)]).await?;
        ["a", "b", "c", "e", "f", "g", "x", "y"].into_iter().for_each(|name| tx.clear(key(name)));
        tx.set(key("bb"), Vec::new());
        tx.merge_clears(&(key("a")..key("w")));
        assert_eq!(tx.snapshot_get_many(&["b", "bb"]).await?, [None, Some(Vec::new())]);
        Ok::<_, Error>(())
    });
    cleared.await.unwrap();
    assert_eq!((store.stats() - before).keys_written, 2 + 4);
    let left = store.transact(|tx| async move { tx.snapshot_range(all(), 9, Forward).await }).await.unwrap();
    assert_eq!(left, ["bb", "d"].map(|name| (key(name), Vec::new())));
}
