//! Enforcing the mode on every read and commit.

use std::sync::OnceLock;

use async_trait::async_trait;

use super::{HOLDER_COMMITS, MODE, Mode, journal};
use crate::{
    backend::{Commit, Snapshot},
    error::Error,
    keys::{Direction, Key, KeyRange, Pair, Value},
    writes::Write,
};

/// A backend's snapshot, which refuses what the mode forbids.
pub(crate) struct FencedSnapshot {
    inner: Box<dyn Snapshot>,
    caller: Option<u64>,
    mode: OnceLock<Mode>,
}

impl FencedSnapshot {
    pub(crate) fn new(inner: Box<dyn Snapshot>, caller: Option<u64>) -> Self {
        Self { inner, caller, mode: OnceLock::new() }
    }

    async fn mode(&self) -> Result<&Mode, Error> {
        match self.mode.get() {
            Some(mode) => Ok(mode),
            None => self.remember(self.inner.get(&[MODE]).await?.pop().flatten()),
        }
    }

    fn remember(&self, value: Option<Value>) -> Result<&Mode, Error> {
        let mode = Mode::decode(value)?;
        Ok(self.mode.get_or_init(|| mode))
    }
}

#[async_trait]
impl Snapshot for FencedSnapshot {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let (mode, values) = match self.mode.get() {
            Some(mode) => (mode, self.inner.get(keys).await?),
            None => {
                let mut values = self.inner.get(&[keys, &[MODE]].concat()).await?;
                (self.remember(values.pop().flatten())?, values)
            }
        };
        let holds = |range: &KeyRange, key: &[u8]| *range.start <= *key && *key < *range.end;
        mode.admit(self.caller, |closed| keys.iter().any(|key| holds(closed, key)))?;
        Ok(values)
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        let (mode, pairs) =
            futures::future::try_join(self.mode(), self.inner.range(range, limit, direction)).await?;
        mode.admit(self.caller, |closed| closed.start < range.end && range.start < closed.end)?;
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, mut commit: Commit) -> Result<(), Error> {
        let mode = self.mode().await?;
        mode.admit(self.caller, |closed| commit.writes.touches(closed))?;
        commit.read_keys.push(Key::from(MODE));
        if self.caller.is_some() {
            commit.read_keys.push(Key::from(HOLDER_COMMITS));
            commit.writes.push(Key::from(HOLDER_COMMITS), Write::Add(1));
        } else if matches!(mode, Mode::Journal { .. }) {
            journal::record(&mut commit.writes);
        }
        self.inner.commit(commit).await
    }
}
