//! One snapshot, standing in for a whole backend.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    backend::{Backend, Commit, Snapshot},
    error::Error,
    keys::{Direction, KeyRange, Pair, Value},
};

#[derive(Clone)]
pub(crate) struct Frozen(pub(crate) Arc<dyn Snapshot>);

#[async_trait]
impl Backend for Frozen {
    async fn snapshot(&self) -> Result<Box<dyn Snapshot>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn watch(&self, _: &[u8], _: Option<&[u8]>) -> Result<(), Error> {
        std::future::pending().await
    }
}

#[async_trait]
impl Snapshot for Frozen {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        self.0.get(keys).await
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        self.0.range(range, limit, direction).await
    }

    async fn commit(self: Box<Self>, _: Commit) -> Result<(), Error> {
        Err(Error::Unavailable("a snapshot cannot be written".into()))
    }
}
