//! Making, resizing, reading and deleting pools.

use futures::FutureExt;
use porpoise_schema::{
    api::{self, MAX_POOL_LIMIT},
    keys,
    record::Gate,
};
use porpoise_store::{Direction, key_after};
use prost::Message;

use crate::{
    Engine, Error, Now,
    error::{decode, decode_optional},
    now::timestamp,
    view::page_of,
};

pub(crate) fn no_pool(name: &str) -> Error {
    Error::NotFound(format!("there is no pool {name:?}"))
}

impl Engine {
    /// A smaller limit stops nothing that has its place. A larger one lets those that wait in at once.
    pub async fn set_pool(&self, name: &str, limit: u32, by: &str, now: Now) -> Result<(), Error> {
        if limit > MAX_POOL_LIMIT {
            return Err(Error::Invalid(format!("a pool's limit is at most {MAX_POOL_LIMIT}")));
        }
        let input = (keys::pool(name), by);
        let set = self.step(now, &input, |step, (key, by)| {
            async move {
                let earlier = decode_optional(step.tx.get(key).await?).ok().flatten().unwrap_or_default();
                let gate = Gate {
                    limit: Some(limit),
                    updated_at: Some(now.wall),
                    updated_by: Some(by.to_string()),
                    ..earlier
                };
                step.tx.set(key.clone(), gate.encode_to_vec());
                step.visit_gate(key.clone());
                Ok(())
            }
            .boxed()
        });
        set.await
    }

    pub async fn delete_pool(&self, name: &str) -> Result<(), Error> {
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.pool(name).await?;
        let key = &keys::pool(name);
        let delete = self.store.transact(|tx| async move {
            let Gate { held, waiting, .. } = decode_optional(tx.get(key).await?)?.unwrap_or_default();
            if held > 0 || waiting > 0 {
                return Err(Error::Conflict(format!(
                    "pool {name:?} is in use: {held} tasks hold it, and {waiting} wait"
                )));
            }
            tx.clear(key.clone());
            Ok(())
        });
        delete.await
    }

    pub async fn pool(&self, name: &str) -> Result<api::Pool, Error> {
        describe(name.into(), &self.peek(&keys::pool(name)).await?.ok_or_else(|| no_pool(name))?)
    }

    /// In the order of their names.
    pub async fn pools(&self, after: Option<&str>, limit: usize) -> Result<api::Page<api::Pool>, Error> {
        let all = keys::pools();
        let range = &(after.map_or(all.start, |name| key_after(&keys::pool(name)))..all.end);
        let read = self.store.transact(|tx| async move {
            tx.snapshot_range(range.clone(), limit + 1, Direction::Forward).await
        });
        let stored = read.await?;
        let items = stored.iter().filter_map(|(key, gate)| Some(describe(keys::parse_pool(key)?, gate)));
        Ok(page_of(items.collect::<Result<_, _>>()?, limit, |last: &api::Pool| last.name.clone()))
    }
}

fn describe(name: String, stored: &[u8]) -> Result<api::Pool, Error> {
    let Gate { limit, held, waiting, updated_at, updated_by } = decode(stored)?;
    Ok(api::Pool { name, limit, in_use: held, waiting, updated_at: updated_at.map(timestamp), updated_by })
}
