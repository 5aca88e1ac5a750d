//! The store, with the transactions of a single read or write.

use std::{ops::Deref, time::Duration};

use porpoise_schema::{api, keys::Key};
use porpoise_store::{Direction, KeyRange, Pair, Store, Transaction};
use prost::Message;

use super::decode::decode_optional;
use super::paging::{PAGE, advance, page_of};
use crate::error::Result;

#[derive(Clone)]
pub(crate) struct Db(pub Store);

impl Deref for Db {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.0
    }
}

impl Db {
    pub async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.transact(|tx| async move { tx.snapshot_get(key).await }).await?)
    }

    pub async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(self.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?)
    }

    pub async fn read<T: Message + Default + 'static>(&self, key: &[u8]) -> Result<Option<T>> {
        decode_optional(self.get(key).await?)
    }

    pub async fn range(&self, range: &KeyRange, limit: usize, direction: Direction) -> Result<Vec<Pair>> {
        Ok(self
            .transact(|tx| async move { tx.snapshot_range(range.clone(), limit, direction).await })
            .await?)
    }

    pub async fn first(&self, range: &KeyRange) -> Result<Option<Pair>> {
        Ok(self.range(range, 1, Direction::Forward).await?.pop())
    }

    /// The next page of a scan, in a transaction of its own. Nothing once there is no more.
    pub async fn next_page(&self, unread: &mut KeyRange) -> Result<Option<Vec<Pair>>> {
        if unread.is_empty() {
            return Ok(None);
        }
        let page = self.range(unread, PAGE, Direction::Forward).await?;
        advance(unread, &page, PAGE, Direction::Forward);
        Ok(Some(page).filter(|page| !page.is_empty()))
    }

    /// A page of the API from one end of `range`. `cursor` names an item for the request that goes on after it.
    pub async fn list<T>(
        &self,
        (range, direction): (KeyRange, Direction),
        limit: usize,
        describe: impl Fn(&Pair) -> Result<T>,
        cursor: impl Fn(&T) -> String,
    ) -> Result<api::Page<T>> {
        let pairs = self.range(&range, limit + 1, direction).await?;
        Ok(page_of(pairs.iter().map(describe).collect::<Result<_>>()?, limit, cursor))
    }

    /// The first `count` items that `pick` finds from one end of `range`, however much of it must be read for them.
    pub async fn find<T>(
        &self,
        (mut unread, direction): (KeyRange, Direction),
        count: usize,
        pick: impl Fn(&Pair) -> Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        while found.len() < count && !unread.is_empty() {
            let page = self.range(&unread, PAGE, direction).await?;
            advance(&mut unread, &page, PAGE, direction);
            for pair in &page {
                found.extend(pick(pair)?);
            }
        }
        found.truncate(count);
        Ok(found)
    }

    /// Returns once a key has no value. It looks again every `poll` in case a watch is lost.
    pub async fn until_absent(&self, key: &[u8], poll: Duration) {
        loop {
            match self.get(key).await {
                Ok(None) => return,
                Ok(seen) => self.watch(key, seen.as_deref(), poll).await,
                Err(_) => tokio::time::sleep(poll).await,
            }
        }
    }

    /// Commits writes that depend on no read.
    pub async fn write(&self, writes: impl Fn(&Transaction)) -> Result<()> {
        let body = |tx| {
            writes(&tx);
            std::future::ready(Ok(()))
        };
        self.transact(body).await
    }
}
