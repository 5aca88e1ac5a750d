//! Who owns a blob, the grace of those that nothing names yet, and values that are stored in chunks.

use std::time::Duration;

use porpoise_schema::{Digest, Project, api, keys, record};
use porpoise_store::Transaction;
use prost::Message;

use super::{db::Db, decode::decode_optional};
use crate::error::{Error, Result, damaged};

/// How long an upload has to be named by a version.
pub const BLOB_GRACE: Duration = Duration::from_secs(24 * 3600);

/// Has retention check the blob's uses once the grace that begins at `now` is over.
pub(crate) fn mark_collectable(tx: &Transaction, digest: Digest, now: i64) {
    tx.set(keys::collectable_blob(digest), now.to_le_bytes().to_vec());
}

/// Stores one that is small enough for a transaction. No project owns it.
pub(crate) fn put(tx: &Transaction, digest: Digest, bytes: &[u8], now: i64) {
    for (chunk, index) in bytes.chunks(record::CHUNK_BYTES).zip(0..) {
        tx.set(keys::blob_chunk(digest, index), chunk.into());
    }
    let blob = record::Blob { size: bytes.len() as u64, created_at: now, object: None, has_owners: true };
    tx.set(keys::blob(digest), blob.encode_to_vec());
}

/// It stays one for as long as the blob is stored.
pub(crate) fn add_owner(tx: &Transaction, digest: Digest, project: &Project) {
    tx.set(keys::blob_owner(digest, project), Vec::new());
}

/// The size of each of the blobs that is stored, if the project beside it owns it.
pub(crate) async fn owned_sizes(db: &Db, asked: &[(&Project, Digest)]) -> Result<Vec<Option<u64>>> {
    let keys =
        asked.iter().flat_map(|&(project, digest)| [keys::blob(digest), keys::blob_owner(digest, project)]);
    let stored = db.get_many(&Vec::from_iter(keys)).await?;
    let size = |(stored, (project, _)): (&[Option<Vec<u8>>], &(&Project, _))| {
        let blob = decode_optional::<record::Blob>(stored[0].clone())?;
        Ok(blob
            .filter(|blob| stored[1].is_some() || !blob.has_owners && project.is_default())
            .map(|blob| blob.size))
    };
    stored.chunks(2).zip(asked).map(size).collect()
}

pub(crate) fn expired(digest: Digest) -> Error {
    Error::Conflict(format!("blob {digest} went unused for too long and was deleted: upload it again"))
}

pub(crate) fn join_chunks(chunks: impl IntoIterator<Item = Option<Vec<u8>>>) -> Vec<u8> {
    chunks.into_iter().flatten().collect::<Vec<_>>().concat()
}

pub(crate) fn digest_of(file: &record::File) -> Result<Digest> {
    file.digest.as_slice().try_into().map_err(damaged)
}

pub(crate) fn describe_file(file: &record::File) -> Result<api::File> {
    let sha256 = digest_of(file)?.to_string();
    Ok(api::File { path: file.path.clone(), sha256, size: file.size, executable: file.executable })
}
