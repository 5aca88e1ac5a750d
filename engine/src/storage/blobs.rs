//! The grace of blobs that nothing names yet, and values that are stored in chunks.

use std::time::Duration;

use porpoise_schema::{Digest, api, keys, record};
use porpoise_store::Transaction;

use crate::error::{Error, Result, damaged};

/// How long an upload has to be named by a version.
pub const BLOB_GRACE: Duration = Duration::from_secs(24 * 3600);

/// Has retention check the blob's uses once the grace that begins at `now` is over.
pub(crate) fn mark_collectable(tx: &Transaction, digest: Digest, now: i64) {
    tx.set(keys::collectable_blob(digest), now.to_le_bytes().to_vec());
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
