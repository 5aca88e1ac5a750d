//! Enforcing the format and the mode on every read and commit.

use async_trait::async_trait;
use futures::future::try_join;
use tokio::sync::OnceCell;

use super::{HOLDER_COMMITS, MODE, Mode, header::Header, journal};
use crate::backend::{Commit, Snapshot};
use crate::data::{Direction, Key, KeyRange, Pair, Value, Write};
use crate::error::Error;

/// A backend's snapshot, which refuses what the format or the mode forbids.
pub(crate) struct FencedSnapshot {
    inner: Box<dyn Snapshot>,
    caller: Option<u64>,
    newest_format: u32,
    header: OnceCell<Header>,
}

impl FencedSnapshot {
    pub(crate) fn new(inner: Box<dyn Snapshot>, caller: Option<u64>, newest_format: u32) -> Self {
        Self { inner, caller, newest_format, header: OnceCell::new() }
    }

    /// Reads that are under way together share one read of it, since every transaction of every gateway needs this key.
    /// One of too new a format is never remembered, so every operation fails here.
    async fn header(&self) -> Result<&Header, Error> {
        let read = || async {
            match Header::decode(self.inner.get(&[MODE]).await?.pop().flatten().as_deref())? {
                Header { format, .. } if format > self.newest_format => Err(Error::Outdated { format }),
                header => Ok(header),
            }
        };
        self.header.get_or_try_init(read).await
    }
}

#[async_trait]
impl Snapshot for FencedSnapshot {
    async fn get(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>, Error> {
        let (Header { mode, .. }, values) = match self.header.get() {
            _ if keys == [MODE] => self.header().await.map(|header| (header, vec![header.encode()]))?,
            Some(header) => (header, self.inner.get(keys).await?),
            None => try_join(self.header(), self.inner.get(keys)).await?,
        };
        let holds = |range: &KeyRange, key: &[u8]| *range.start <= *key && *key < *range.end;
        mode.admit(self.caller, |closed| keys.iter().any(|key| holds(closed, key)))?;
        Ok(values)
    }

    async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>, Error> {
        let (Header { mode, .. }, pairs) =
            try_join(self.header(), self.inner.range(range, limit, direction)).await?;
        mode.admit(self.caller, |closed| closed.start < range.end && range.start < closed.end)?;
        Ok(pairs)
    }

    async fn commit(self: Box<Self>, mut commit: Commit) -> Result<(), Error> {
        let Header { format, mode } = self.header().await?;
        mode.admit(self.caller, |closed| commit.writes.touches(closed))?;
        commit.read_keys.push(Key::from(MODE));
        if commit.writes.touches_key(MODE) {
            // Whatever replaces or clears the mode keeps the format.
            let mut written = Header::decode(commit.writes.overlay(MODE, None).as_deref())?;
            written.format = written.format.max(*format);
            commit.writes.push(Key::from(MODE), written.encode().map_or(Write::Clear, Write::Set));
        }
        if self.caller.is_some() {
            commit.read_keys.push(Key::from(HOLDER_COMMITS));
            commit.writes.push(Key::from(HOLDER_COMMITS), Write::Add(1));
        } else if matches!(mode, Mode::Journal { .. }) {
            journal::record(&mut commit.writes);
        }
        self.inner.commit(commit).await
    }
}
