//! Content-addressed values of any size: workflow sources, definitions, files and artifacts.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use porpoise_schema::{
    Digest,
    api::MAX_BLOB_BYTES,
    keys,
    record::{Blob, CHUNK_BYTES},
    units::format_size,
};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{
    Bucket, Engine, Error, Now,
    error::{damaged, decode_optional},
    keeping::blobs::{expired, loosen},
    keyring::random,
};

/// The largest file that the store takes where there is no bucket.
pub const MAX_STORED_BYTES: u64 = 1 << 30;
/// Where there is a bucket, it takes the files that are larger than this.
pub const BUCKET_ABOVE_BYTES: u64 = 8 << 20;
/// How much of a blob one transaction moves, and one request to the bucket reads.
const PART_BYTES: u64 = 15 * CHUNK_BYTES as u64;
const OBJECT_PART_BYTES: u64 = 64 * CHUNK_BYTES as u64;

pub(crate) fn unreadable(error: std::io::Error) -> Error {
    porpoise_store::Error::Unavailable(format!("cannot read an upload back: {error}")).into()
}

impl Engine {
    /// Stores `bytes` in the store itself, whatever their size.
    pub async fn put_blob(&self, bytes: &[u8], now: Now) -> Result<Digest, Error> {
        let digest = Digest::of(bytes);
        if self.hold_blob(digest, now).await?.is_none() {
            self.put_chunks(digest, bytes.len() as u64, bytes, now).await?;
        }
        Ok(digest)
    }

    /// Refuses a size that [`Self::put_file`] cannot take.
    pub fn admit_file(&self, size: u64) -> Result<(), Error> {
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
    ) -> Result<(), Error> {
        self.admit_file(size)?;
        match self.bucket.as_ref().filter(|_| size > BUCKET_ABOVE_BYTES) {
            _ if self.hold_blob(digest, now).await?.is_some() => Ok(()),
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
    ) -> Result<(), Error> {
        let blob = &Blob { size, created_at: now.wall, object: None };
        for offset in (0..size.max(1)).step_by(PART_BYTES as usize) {
            let mut part = vec![0; PART_BYTES.min(size - offset) as usize];
            file.read_exact(&mut part).await.map_err(unreadable)?;
            let (part, first) = (&part, offset / CHUNK_BYTES as u64);
            let put = self.store.transact(|tx| async move {
                // Chunks are written in order and deleted all at once, so one stands for all before it.
                if let Some(previous) = first.checked_sub(1) {
                    tx.get(&keys::blob_chunk(digest, previous)).await?.ok_or_else(|| expired(digest))?;
                }
                for (chunk, index) in part.chunks(CHUNK_BYTES).zip(first..) {
                    tx.set(keys::blob_chunk(digest, index), chunk.to_vec());
                }
                if offset + PART_BYTES >= size {
                    tx.set(keys::blob(digest), blob.encode_to_vec());
                }
                loosen(&tx, digest, now.wall);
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
    ) -> Result<(), Error> {
        let name = &format!("{digest}-{:016x}", u64::from_le_bytes(random()));
        let announce = self.store.transact(|tx| async move {
            tx.set(keys::object(digest, name), name.clone().into_bytes());
            loosen(&tx, digest, now.wall);
            Ok::<_, Error>(())
        });
        announce.await?;
        bucket.put(name, file).await?;
        let finish = self.store.transact(|tx| async move {
            tx.get(&keys::object(digest, name)).await?.ok_or_else(|| expired(digest))?;
            tx.set(
                keys::blob(digest),
                Blob { size, created_at: now.wall, object: Some(name.clone()) }.encode_to_vec(),
            );
            Ok(())
        });
        finish.await
    }

    pub(crate) fn bucket(&self) -> Result<&Bucket, Error> {
        self.bucket.as_ref().ok_or_else(|| Error::Bucket("this gateway was started without --bucket".into()))
    }

    async fn blob(&self, digest: Digest) -> Result<Blob, Error> {
        let missing = || Error::NotFound(format!("there is no blob {digest}"));
        decode_optional(self.peek(&keys::blob(digest)).await?)?.ok_or_else(missing)
    }

    pub async fn blob_size(&self, digest: Digest) -> Result<u64, Error> {
        Ok(self.blob(digest).await?.size)
    }

    async fn read_part(&self, digest: Digest, blob: &Blob, start: u64, end: u64) -> Result<Vec<u8>, Error> {
        let part = if let Some(name) = &blob.object {
            self.bucket()?.read(name, start..end).await?
        } else {
            let chunks = start / CHUNK_BYTES as u64..end.div_ceil(CHUNK_BYTES as u64);
            let keys: &Vec<_> = &chunks.map(|index| keys::blob_chunk(digest, index)).collect();
            join_chunks(self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?)
        };
        if part.len() as u64 == end - start {
            Ok(part)
        } else {
            Err(damaged(format!("blob {digest} is incomplete")))
        }
    }

    /// Each is read when it is asked for, and all but the last are whole chunks.
    pub(crate) fn parts(
        &self,
        digest: Digest,
        blob: Blob,
    ) -> impl Stream<Item = Result<Vec<u8>, Error>> + use<> {
        let (engine, step) =
            (self.clone(), if blob.object.is_some() { OBJECT_PART_BYTES } else { PART_BYTES });
        stream::iter((0..blob.size).step_by(step as usize)).then(move |start| {
            let (engine, blob) = (engine.clone(), blob.clone());
            async move { engine.read_part(digest, &blob, start, blob.size.min(start + step)).await }
        })
    }

    pub async fn stream_blob(
        &self,
        digest: Digest,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Error>> + use<>, Error> {
        Ok(self.parts(digest, self.blob(digest).await?))
    }

    pub async fn read_blob(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        self.stream_blob(digest).await?.try_concat().await
    }
}

pub(crate) fn join_chunks(chunks: impl IntoIterator<Item = Option<Vec<u8>>>) -> Vec<u8> {
    chunks.into_iter().flatten().collect::<Vec<_>>().concat()
}
