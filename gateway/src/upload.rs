//! Taking in more bytes than memory may hold.

use std::{fmt::Display, io, pin::pin, time::Duration};

use futures::{Stream, StreamExt};
use porpoise_engine::BUCKET_ABOVE_BYTES;
use porpoise_schema::Digest;
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio::{fs::File, time::timeout};

use crate::context::Context;
use crate::memory::{self, Exhausted};

/// How long an upload may stand still.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// The memory that it takes to receive a file, to write one to the store or to the bucket, and to read a part of one.
const SPOOL_BYTES: usize = 1 << 20;
const STORE_BYTES: u64 = 4 << 20;
const BUCKET_BYTES: u64 = 32 << 20;
pub(crate) const READ_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UploadError {
    #[error("the upload has stopped arriving")]
    Stalled,
    #[error("the upload is cut off: {0}")]
    CutOff(String),
    #[error("the upload's SHA-256 is {actual}, not {named}")]
    Mismatch { actual: Digest, named: Digest },
    #[error("{0}")]
    TooLarge(porpoise_engine::Error),
    #[error("cannot keep the upload in the gateway's temporary folder: {0}")]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Memory(#[from] Exhausted),
    #[error(transparent)]
    Engine(#[from] porpoise_engine::Error),
}

/// Into a file without a name, which is then at its start. `admit` sees each piece first.
pub(crate) async fn spool<B: AsRef<[u8]>, E: Display>(
    pieces: impl Stream<Item = Result<B, E>>,
    mut admit: impl FnMut(&[u8]) -> Result<(), UploadError>,
) -> Result<File, UploadError> {
    let _reserved = memory::reserve(SPOOL_BYTES).await?;
    let mut file = File::from_std(tempfile::tempfile()?);
    let mut pieces = pin!(pieces.map(|piece| piece.map_err(|error| error.to_string())));
    while let Some(piece) = timeout(STALL_TIMEOUT, pieces.next()).await.map_err(|_| UploadError::Stalled)? {
        let piece = piece.map_err(UploadError::CutOff)?;
        admit(piece.as_ref())?;
        file.write_all(piece.as_ref()).await?;
    }
    file.flush().await?;
    file.rewind().await?;
    Ok(file)
}

/// Stores a blob that says that it has at least `announced` bytes. Nothing is stored until its hash
/// has been checked, since another upload under the same hash writes the same keys.
pub(crate) async fn store<B: AsRef<[u8]>, E: Display>(
    cx: &Context,
    named: Digest,
    announced: u64,
    pieces: impl Stream<Item = Result<B, E>>,
) -> Result<(), UploadError> {
    let admit = |size| cx.engine.blobs.check_size(size).map_err(UploadError::TooLarge);
    admit(announced)?;
    let (mut hash, mut size) = (Sha256::new(), 0);
    let spooled = spool(pieces, |piece| {
        hash.update(piece);
        size += piece.len() as u64;
        admit(size)
    });
    let file = spooled.await?;
    let actual = Digest(hash.finalize().into());
    if actual != named {
        return Err(UploadError::Mismatch { actual, named });
    }
    let bytes = if size > BUCKET_ABOVE_BYTES { BUCKET_BYTES } else { STORE_BYTES.min(4 * size) };
    let _reserved = memory::reserve_midway(bytes as usize).await?;
    Ok(cx.engine.blobs.put_file(named, size, file, cx.clock.now()).await?)
}
