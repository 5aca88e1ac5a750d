//! Making, resizing, reading and deleting pools.

use std::sync::Arc;

use futures::FutureExt;
use porpoise_schema::api::{self, MAX_POOL_LIMIT};
use porpoise_schema::{Actor, Project, keys, record::Semaphore};
use porpoise_store::{Direction, Pair};
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::scheduler::Scheduler;
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, decode_optional};
use crate::time::{Now, timestamp};

pub struct Pools {
    pub(crate) db: Db,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Pools {
    /// A smaller limit stops nothing that has its slot. A larger one lets those that wait in at once.
    pub async fn set(&self, name: &str, limit: u32, by: &Actor, now: Now) -> Result<()> {
        if limit > MAX_POOL_LIMIT {
            return Err(Error::Invalid(format!("a pool's limit is at most {MAX_POOL_LIMIT}")));
        }
        let input = (keys::pool(name), name, by);
        let set = self.scheduler.transact(now, &input, |stx, (key, name, by)| {
            async move {
                storage::projects::require(stx.tx, &Project::of(name)).await?;
                let earlier = decode_optional(stx.tx.get(key).await?).ok().flatten().unwrap_or_default();
                let semaphore = Semaphore {
                    limit: Some(limit),
                    updated_at: Some(now.wall),
                    updated_by: Some(by.name.clone()),
                    ..earlier
                };
                stx.tx.set(key.clone(), semaphore.encode_to_vec());
                audit::write(stx.tx, by, now, Change::to("pool.set", name).with(format!("limit {limit}")));
                stx.semaphore(key.clone());
                Ok(())
            }
            .boxed()
        });
        set.await
    }

    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.get(name).await?;
        let key = &keys::pool(name);
        let delete = self.db.transact(|tx| async move {
            let Some(Semaphore { held, waiting, .. }) = decode_optional(tx.get(key).await?)? else {
                return Ok(());
            };
            if held > 0 || waiting > 0 {
                return Err(Error::Conflict(format!(
                    "pool {name:?} is in use: {held} tasks hold it, and {waiting} wait"
                )));
            }
            tx.clear(key.clone());
            audit::write(&tx, by, now, Change::to("pool.delete", name));
            Ok(())
        });
        delete.await
    }

    pub async fn get(&self, name: &str) -> Result<api::Pool> {
        describe(name, &self.db.get(&keys::pool(name)).await?.ok_or_else(|| no_pool(name))?)
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Pool>> {
        let range = (
            after_key(keys::pools_in(project), after.map(|name| keys::pool(&project.qualify(name)))),
            Direction::Forward,
        );
        let pool = |(key, stored): &Pair| {
            describe(&keys::parse_pool(key).ok_or_else(|| damaged("a pool's key"))?, stored)
        };
        self.db.list(range, limit, pool, |last| last.name.clone()).await
    }
}

pub(crate) fn no_pool(name: &str) -> Error {
    Error::NotFound(format!("there is no pool {name:?}"))
}

fn describe(name: &str, stored: &[u8]) -> Result<api::Pool> {
    let Semaphore { limit, held, waiting, updated_at, updated_by } = decode(stored)?;
    Ok(api::Pool {
        name: Project::plain(name).into(),
        limit,
        in_use: held,
        waiting,
        updated_at: updated_at.map(timestamp),
        updated_by,
    })
}
