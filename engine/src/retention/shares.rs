//! Deleting what is left of projects' shares once their tasks have ended.

use porpoise_schema::keys::{self, Backlog, Key, SharePart};

use super::unused::{self, Use};
use crate::error::{Error, Result};
use crate::storage::{Db, is_empty};

pub(super) async fn collect(db: &Db) -> Result<()> {
    if db.get(&keys::sharing()).await?.is_none() {
        return Ok(());
    }
    unused::clear(db, keys::backlogs(), use_of_entry).await?;
    unused::clear(db, keys::shares(), use_of_part).await?;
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

fn use_of_entry(key: &Key) -> Use {
    let queues =
        Backlog::parse(key).map(|it| keys::ready_of_type(&it.project.qualify(&it.group), &it.task_type));
    Use { counter: None, queues }
}

fn use_of_part(key: &Key) -> Use {
    match SharePart::parse(key) {
        Some((_, SharePart::Running { .. })) => Use { counter: Some(key.clone()), queues: None },
        Some((project, SharePart::Due { class, group })) => Use {
            queues: Some(keys::ready(&project.qualify(&group))),
            counter: Some(SharePart::Running { class, group }.key(&project)),
        },
        Some((project, SharePart::Listing { group, task_type })) => {
            Use { counter: None, queues: Some(keys::ready_of_type(&project.qualify(&group), &task_type)) }
        }
        None => Use::default(),
    }
}
