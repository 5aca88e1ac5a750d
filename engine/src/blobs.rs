//! Content-addressed values of any size: workflow sources, definitions, files and artifacts.

mod bucket;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use porpoise_schema::record::{Blob, CHUNK_BYTES};
use porpoise_schema::{Digest, api::MAX_BLOB_BYTES, keys, units::format_size};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

pub use self::bucket::Bucket;
use self::bucket::unreadable;
use crate::error::{Error, Result, damaged};
use crate::storage::{self, Db, blobs::join_chunks, decode_optional};
use crate::{encryption::random, time::Now};

/// The largest file that the store takes where there is no bucket.
pub const MAX_STORED_BYTES: u64 = 1 << 30;
/// Where there is a bucket, it takes the files that are larger than this.
pub const BUCKET_ABOVE_BYTES: u64 = 8 << 20;
/// How much of a blob one transaction moves, and one request to the bucket reads.
const PART_BYTES: u64 = 15 * CHUNK_BYTES as u64;
const OBJECT_PART_BYTES: u64 = 64 * CHUNK_BYTES as u64;

#[derive(Clone)]
pub struct Blobs {
    pub(crate) db: Db,
    pub(crate) bucket: Option<Bucket>,
}

impl Blobs {
    /// The size of a blob that is about to be named. One that is stored then stays for its whole grace.
    pub async fn hold(&self, digest: Digest, now: Now) -> Result<Option<u64>> {
        let hold = self.db.transact(|tx| async move {
            let stored = tx.snapshot_get_many(&[keys::blob(digest), keys::collectable_blob(digest)]).await?;
            if stored.iter().all(Option::is_some) {
                tx.conflict_on(keys::blob(digest));
                storage::blobs::mark_collectable(&tx, digest, now.wall);
            }
            Ok(decode_optional::<Blob>(stored[0].clone())?.map(|blob| blob.size))
        });
        hold.await
    }

    /// Stores `bytes` in the store itself, whatever their size.
    pub async fn put(&self, bytes: &[u8], now: Now) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if self.hold(digest, now).await?.is_none() {
            self.put_chunks(digest, bytes.len() as u64, bytes, now).await?;
        }
        Ok(digest)
    }

    /// Refuses a size that [`Self::put_file`] cannot take.
    pub fn check_size(&self, size: u64) -> Result<()> {
        let (limit, advice) = match self.bucket {
            Some(_) => (MAX_BLOB_BYTES, ""),
            None => (MAX_STORED_BYTES, "; a gateway with a --bucket takes larger ones"),
        };
        let refusal =
            || Error::Invalid(format!("the file is over the limit of {}{advice}", format_size(limit)));
        (size <= limit).then_some(()).ok_or_else(refusal)
    }

    /// Stores a file that the caller has found to have this hash and size, in the bucket if it is large.
    pub async fn put_file(
        &self,
        digest: Digest,
        size: u64,
        file: impl AsyncRead + Unpin,
        now: Now,
    ) -> Result<()> {
        self.check_size(size)?;
        match self.bucket.as_ref().filter(|_| size > BUCKET_ABOVE_BYTES) {
            _ if self.hold(digest, now).await?.is_some() => Ok(()),
            Some(bucket) => self.put_object(bucket, digest, size, file, now).await,
            None => self.put_chunks(digest, size, file, now).await,
        }
    }

    /// It takes as many transactions as it needs. The blob exists only after the last.
    async fn put_chunks(
        &self,
        digest: Digest,
        size: u64,
        mut file: impl AsyncRead + Unpin,
        now: Now,
    ) -> Result<()> {
        let blob = &Blob { size, created_at: now.wall, object: None, has_owners: true };
        for offset in (0..size.max(1)).step_by(PART_BYTES as usize) {
            let mut part = vec![0; PART_BYTES.min(size - offset) as usize];
            file.read_exact(&mut part).await.map_err(unreadable)?;
            let (part, first) = (&part, offset / CHUNK_BYTES as u64);
            let put = self.db.transact(|tx| async move {
                // Chunks are written in order and deleted all at once, so one stands for all before it.
                if let Some(previous) = first.checked_sub(1) {
                    tx.get(&keys::blob_chunk(digest, previous))
                        .await?
                        .ok_or_else(|| storage::blobs::expired(digest))?;
                }
                for (chunk, index) in part.chunks(CHUNK_BYTES).zip(first..) {
                    tx.set(keys::blob_chunk(digest, index), chunk.to_vec());
                }
                if offset + PART_BYTES >= size {
                    tx.set(keys::blob(digest), blob.encode_to_vec());
                }
                storage::blobs::mark_collectable(&tx, digest, now.wall);
                Ok::<_, Error>(())
            });
            put.await?;
        }
        Ok(())
    }

    /// The object is recorded before it exists, so that one whose upload is cut short is deleted too.
    /// Its name is new, so that no deletion of an earlier copy can reach it.
    async fn put_object(
        &self,
        bucket: &Bucket,
        digest: Digest,
        size: u64,
        file: impl AsyncRead + Unpin,
        now: Now,
    ) -> Result<()> {
        let name = &format!("{digest}-{:016x}", u64::from_le_bytes(random()));
        let announce = self.db.transact(|tx| async move {
            tx.set(keys::object(digest, name), name.clone().into_bytes());
            storage::blobs::mark_collectable(&tx, digest, now.wall);
            Ok::<_, Error>(())
        });
        announce.await?;
        bucket.put(name, file).await?;
        let finish = self.db.transact(|tx| async move {
            tx.get(&keys::object(digest, name)).await?.ok_or_else(|| storage::blobs::expired(digest))?;
            let blob = Blob { size, created_at: now.wall, object: Some(name.clone()), has_owners: true };
            tx.set(keys::blob(digest), blob.encode_to_vec());
            Ok(())
        });
        finish.await
    }

    pub(crate) fn bucket(&self) -> Result<&Bucket> {
        self.bucket.as_ref().ok_or_else(|| Error::Bucket("this gateway was started without --bucket".into()))
    }

    async fn blob(&self, digest: Digest) -> Result<Blob> {
        let missing = || Error::NotFound(format!("there is no blob {digest}"));
        self.db.read(&keys::blob(digest)).await?.ok_or_else(missing)
    }

    pub async fn size(&self, digest: Digest) -> Result<u64> {
        Ok(self.blob(digest).await?.size)
    }

    async fn read_part(&self, digest: Digest, blob: &Blob, start: u64, end: u64) -> Result<Vec<u8>> {
        let part = if let Some(name) = &blob.object {
            self.bucket()?.read(name, start..end).await?
        } else {
            let chunks = start / CHUNK_BYTES as u64..end.div_ceil(CHUNK_BYTES as u64);
            let keys: &Vec<_> = &chunks.map(|index| keys::blob_chunk(digest, index)).collect();
            join_chunks(self.db.get_many(keys).await?)
        };
        if part.len() as u64 == end - start {
            Ok(part)
        } else {
            Err(damaged(format!("blob {digest} is incomplete")))
        }
    }

    /// Each is read when it is asked for, and all but the last are whole chunks.
    pub(crate) fn parts(&self, digest: Digest, blob: Blob) -> impl Stream<Item = Result<Vec<u8>>> + use<> {
        let (blobs, stx) = (self.clone(), if blob.object.is_some() { OBJECT_PART_BYTES } else { PART_BYTES });
        stream::iter((0..blob.size).step_by(stx as usize)).then(move |start| {
            let (blobs, blob) = (blobs.clone(), blob.clone());
            async move { blobs.read_part(digest, &blob, start, blob.size.min(start + stx)).await }
        })
    }

    pub async fn stream(&self, digest: Digest) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        Ok(self.parts(digest, self.blob(digest).await?))
    }

    pub async fn read(&self, digest: Digest) -> Result<Vec<u8>> {
        self.stream(digest).await?.try_concat().await
    }
}
