//! Deleting what is left of projects' shares once their tasks have ended.

use porpoise_schema::keys::{self, Backlog, Key, SharePart};
use porpoise_store::{KeyRange, Transaction, counter};

use crate::error::{Error, Result};
use crate::storage::{Db, is_empty};

pub(super) async fn collect(db: &Db) -> Result<()> {
    if db.get(&keys::sharing()).await?.is_none() {
        return Ok(());
    }
    for mut unread in [keys::backlogs(), keys::shares()] {
        while let Some(page) = db.next_page(&mut unread).await? {
            for (key, _) in &page {
                db.transact(|tx| async move { clear_if_unused(&tx, key).await }).await?;
            }
        }
    }
    let clear_the_rest = db.transact(|tx| async move {
        if is_empty(&tx, keys::shares()).await? && is_empty(&tx, keys::backlogs()).await? {
            if !is_empty(&tx, keys::share_clocks()).await? {
                tx.clear_range(keys::share_clocks());
            }
            if is_empty(&tx, keys::projects()).await? {
                tx.clear(keys::sharing());
            }
        }
        Ok::<_, Error>(())
    });
    clear_the_rest.await
}

async fn clear_if_unused(tx: &Transaction, key: &Key) -> Result<()> {
    let (running, queues): (Option<Key>, Option<KeyRange>) = if keys::backlogs().contains(key) {
        (
            None,
            Backlog::parse(key).map(|it| keys::ready_of_type(&it.project.qualify(&it.group), &it.task_type)),
        )
    } else {
        match SharePart::parse(key) {
            Some((_, SharePart::Running { .. })) => (Some(key.clone()), None),
            Some((project, SharePart::Due { class, group })) => {
                let queues = keys::ready(&project.qualify(&group));
                (Some(SharePart::Running { class, group }.key(&project)), Some(queues))
            }
            Some((project, SharePart::Listing { group, task_type })) => {
                (None, Some(keys::ready_of_type(&project.qualify(&group), &task_type)))
            }
            None => (None, None),
        }
    };
    if let Some(running) = running
        && counter(tx.get(&running).await?.as_deref()) != 0
    {
        return Ok(());
    }
    if let Some(queues) = queues
        && !is_empty(tx, queues).await?
    {
        return Ok(());
    }
    tx.clear(key.clone());
    Ok(())
}
