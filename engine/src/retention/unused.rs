//! Deleting keys that say nothing unless something else is there, such as the count of an empty queue.

use futures::future::try_join_all;
use porpoise_schema::keys::Key;
use porpoise_store::{Direction, KeyRange, Transaction, counter};

use crate::error::{Error, Result};
use crate::storage::Db;

/// After this many conflicts, each try takes half as much of its page.
const TRIES_OF_ALL: u32 = 2;

/// What keeps a key in use: a counter that is not 0, or any task in some queues.
#[derive(Default)]
pub(super) struct Use {
    pub counter: Option<Key>,
    pub queues: Option<KeyRange>,
}

/// Clears the keys of `unread` that are not in use, with one commit for each page.
pub(super) async fn clear(db: &Db, mut unread: KeyRange, use_of: impl Fn(&Key) -> Use + Sync) -> Result<()> {
    while let Some(page) = db.next_page(&mut unread).await? {
        let (mut tries, use_of) = (0u32, &use_of);
        let clear = db.transact(|tx| {
            // Keys that keep coming into use are left to a later pass.
            let part = &page[..page.len().checked_shr(tries.saturating_sub(TRIES_OF_ALL)).unwrap_or(0)];
            tries += 1;
            async move {
                try_join_all(part.iter().map(|(key, _)| clear_unless(&tx, key, use_of(key)))).await?;
                Ok::<_, Error>(())
            }
        });
        clear.await?;
    }
    Ok(())
}

/// It conflicts only if it clears, so that what is busy does not abort the page.
async fn clear_unless(tx: &Transaction, key: &Key, Use { counter: count, queues }: Use) -> Result<()> {
    if let Some(count) = &count
        && counter(tx.snapshot_get(count).await?.as_deref()) != 0
    {
        return Ok(());
    }
    if let Some(queues) = &queues
        && !tx.snapshot_range(queues.clone(), 1, Direction::Forward).await?.is_empty()
    {
        return Ok(());
    }
    count.into_iter().for_each(|count| tx.conflict_on(count));
    queues.into_iter().for_each(|queues| tx.conflict_on_range(queues));
    tx.clear(key.clone());
    Ok(())
}
