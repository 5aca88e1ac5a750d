//! Content-addressed values of any size: workflow sources, definitions and files.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use porpoise_schema::{
    Digest, keys,
    record::{self, CHUNK_BYTES},
};
use prost::Message;

use crate::{
    Engine, Error, Now,
    error::{damaged, decode_optional},
    keeping::blobs::{expired, loosen},
};

/// How much of a blob one transaction moves.
const PART_BYTES: usize = 16 * CHUNK_BYTES;

impl Engine {
    /// Stores `bytes` in as many transactions as it takes. The blob exists only after the last.
    pub async fn put_blob(&self, bytes: &[u8], now: Now) -> Result<Digest, Error> {
        let digest = Digest::of(bytes);
        if self.hold_blob(digest, now).await?.is_some() {
            return Ok(digest);
        }
        let blob = &record::Blob { size: bytes.len() as u64, created_at: now.wall };
        let parts = bytes.len().div_ceil(PART_BYTES).max(1);
        for part in 0..parts {
            let first = part * PART_BYTES / CHUNK_BYTES;
            self.store
                .transact(|tx| async move {
                    // Chunks are written in order and deleted all at once, so one stands for all before it.
                    if let Some(previous) = (first as u64).checked_sub(1) {
                        tx.get(&keys::blob_chunk(digest, previous)).await?.ok_or_else(|| expired(digest))?;
                    }
                    for (chunk, index) in
                        bytes.chunks(CHUNK_BYTES).zip(0..).skip(first).take(PART_BYTES / CHUNK_BYTES)
                    {
                        tx.set(keys::blob_chunk(digest, index), chunk.to_vec());
                    }
                    if part + 1 == parts {
                        tx.set(keys::blob(digest), blob.encode_to_vec());
                    }
                    loosen(&tx, digest, now.wall);
                    Ok::<_, Error>(())
                })
                .await?;
        }
        Ok(digest)
    }

    pub async fn blob_size(&self, digest: Digest) -> Result<Option<u64>, Error> {
        let blob: Option<record::Blob> = decode_optional(self.peek(&keys::blob(digest)).await?)?;
        Ok(blob.map(|blob| blob.size))
    }

    /// The next part of a blob of `size` bytes, after the `offset` bytes that earlier parts gave.
    async fn read_blob_part(&self, digest: Digest, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        let chunk = CHUNK_BYTES as u64;
        let end = size.min(offset + PART_BYTES as u64);
        let keys: &Vec<_> =
            &(offset / chunk..end.div_ceil(chunk)).map(|index| keys::blob_chunk(digest, index)).collect();
        let chunks = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?;
        let part = join_chunks(chunks);
        if part.len() as u64 == end - offset {
            Ok(part)
        } else {
            Err(damaged(format!("blob {digest} is incomplete")))
        }
    }

    /// A blob in parts, each read when it is asked for.
    pub async fn stream_blob(
        &self,
        digest: Digest,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Error>> + use<>, Error> {
        let size = self
            .blob_size(digest)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no blob {digest}")))?;
        let engine = self.clone();
        Ok(stream::iter((0..size).step_by(PART_BYTES)).then(move |offset| {
            let engine = engine.clone();
            async move { engine.read_blob_part(digest, offset, size).await }
        }))
    }

    pub async fn read_blob(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        self.stream_blob(digest).await?.try_concat().await
    }
}

pub(crate) fn join_chunks(chunks: impl IntoIterator<Item = Option<Vec<u8>>>) -> Vec<u8> {
    chunks.into_iter().flatten().collect::<Vec<_>>().concat()
}
