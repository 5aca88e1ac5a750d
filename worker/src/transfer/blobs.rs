//! A cache of workflows' files and of artifacts, which are fetched and uploaded by hash.

use std::collections::{BTreeMap, BinaryHeap};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::time::{Duration, Instant};
use std::{cmp::Reverse, error::Error as _, io, path::PathBuf, sync::Arc};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use porpoise_proto::{FetchBlobRequest, File, PutBlobRequest};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OnceCell, watch};
use tonic::{Code, Status};

use crate::fitness::{AttemptError, Fault, is_shortage};
use crate::link::{self, Client, SideChannel};

/// What the cache keeps. Files that attempts are using stay even past this.
const CAPACITY: u64 = 1 << 30;
/// What the smallest file is taken to cost, which bounds their number.
const MIN_COST: u64 = 32 << 10;
/// Attempts that follow each other more closely share one look for their file.
const SEEN_FOR: Duration = Duration::from_millis(10);
const UPLOAD_PART_BYTES: usize = 256 << 10;

/// Keeps a file in the cache while it is held.
pub(crate) type Pin = Arc<OnceCell<()>>;

pub(crate) struct BlobCache {
    folder: PathBuf,
    /// The user that is given its files, where tasks of other users must not read them.
    only_reader: Option<u32>,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    entries: BTreeMap<String, Entry>,
    cost: u64,
}

struct Entry {
    fetched: Pin,
    cost: u64,
    used: Instant,
    /// When the file was last found to be there.
    seen: Option<Instant>,
}

/// A file that is being written into the cache. It is removed if it is dropped.
pub(crate) struct Partial {
    file: tokio::fs::File,
    path: TempPath,
    hash: Sha256,
    size: u64,
}

impl Partial {
    pub async fn write(&mut self, data: &[u8]) -> io::Result<()> {
        self.hash.update(data);
        self.size += data.len() as u64;
        self.file.write_all(data).await
    }

    /// Its path, hash and size.
    async fn close(mut self) -> io::Result<(TempPath, Vec<u8>, u64)> {
        self.file.flush().await?;
        Ok((self.path, self.hash.finalize().to_vec(), self.size))
    }
}

/// Marks an error as the worker's own, which no gateway can fix, so that the call is not repeated.
fn on_disk(error: io::Error) -> Status {
    let mut status = Status::failed_precondition(error.to_string());
    status.set_source(Arc::new(error));
    status
}

/// A connection that fails for want of descriptors or memory is the worker's own error too.
fn on_connection(status: Status) -> Status {
    let causes = std::iter::successors(status.source(), |cause| (*cause).source());
    let shortage = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).find(|it| is_shortage(it));
    match shortage.and_then(io::Error::raw_os_error) {
        Some(number) => on_disk(io::Error::from_raw_os_error(number)),
        None => status,
    }
}

fn attempt_error(doing: &str, status: &Status, fault: impl FnOnce(&io::Error) -> Fault) -> AttemptError {
    match status.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
        Some(error) if status.code() == Code::FailedPrecondition => fault(error).into(),
        _ => format!("cannot {doing}: {}", link::describe(status)).into(),
    }
}

impl BlobCache {
    pub fn new(folder: PathBuf, only_reader: Option<u32>) -> Self {
        Self { folder, only_reader, index: Mutex::default() }
    }

    /// Makes sure that the file is in the folder, under its hash. It waits out an unreachable gateway,
    /// until it is dropped.
    pub async fn fetch(&self, file: &File, side: watch::Receiver<SideChannel>) -> Result<Pin, AttemptError> {
        let name = hex::encode(&file.sha256);
        let pin = self.pin(&name, file.size, CAPACITY);
        let fetched = pin
            .get_or_try_init(|| Box::pin(link::retry(side, |side| self.download(side.client, file, &name))))
            .await;
        fetched.map_err(|status| {
            let fault = |error: &_| Fault::file("fetch", &file.path, error);
            attempt_error(&format!("fetch the file {}", file.path), &status, fault)
        })?;
        Ok(pin)
    }

    /// Sends a file that is pinned here to the gateway. It waits and fails as [`Self::fetch`] does.
    pub async fn upload(&self, file: &File, side: watch::Receiver<SideChannel>) -> Result<(), AttemptError> {
        let send = |SideChannel { mut client, .. }| async move {
            let source =
                tokio::fs::File::open(self.folder.join(hex::encode(&file.sha256))).await.map_err(on_disk)?;
            // A read that fails ends the stream early, and the gateway refuses what it got by its hash.
            let parts = stream::unfold(source, |mut source| async move {
                let mut data = Vec::with_capacity(UPLOAD_PART_BYTES);
                source.read_buf(&mut data).await.ok().filter(|&length| length > 0)?;
                Some((PutBlobRequest { data, ..Default::default() }, source))
            });
            let first = PutBlobRequest { sha256: file.sha256.clone(), size: file.size, data: Vec::new() };
            client.put_blob(stream::iter([first]).chain(parts)).await.map(drop).map_err(on_connection)
        };
        let sent = link::retry(side, send).await;
        sent.map_err(|status| {
            let fault = |error: &_| Fault::disk("upload an artifact", error);
            attempt_error(&format!("upload an artifact of {} bytes", file.size), &status, fault)
        })
    }

    pub fn partial(&self) -> io::Result<Partial> {
        let (file, path) = NamedTempFile::new_in(&self.folder)?.into_parts();
        // The task's user copies it, and can open only a file whose hash it knows.
        file.set_permissions(Permissions::from_mode(if self.only_reader.is_some() { 0o400 } else { 0o444 }))?;
        self.only_reader.iter().try_for_each(|&user| fchown(&file, Some(user), None))?;
        Ok(Partial { file: file.into(), path, hash: Sha256::new(), size: 0 })
    }

    /// Keeps a file that was made here, and completes its description.
    pub async fn insert(&self, partial: Partial, file: File) -> io::Result<(File, Pin)> {
        let (path, sha256, size) = partial.close().await?;
        let name = hex::encode(&sha256);
        let pin = self.pin(&name, size, CAPACITY);
        path.persist(self.folder.join(name))?;
        // It fails if the file was here already, or is being fetched, which gives the same bytes.
        let _ = pin.set(());
        Ok((File { sha256, size, ..file }, pin))
    }

    /// Removes every file that no attempt is using.
    pub fn evict_unused(&self) {
        self.shrink(&mut self.index.lock(), 0);
    }

    /// Enters a file in the index, and makes space for it.
    fn pin(&self, name: &str, size: u64, capacity: u64) -> Pin {
        let index = &mut *self.index.lock();
        let entry = index.entries.entry(name.to_owned()).or_insert_with(|| {
            index.cost += size.max(MIN_COST);
            Entry { fetched: Pin::default(), cost: size.max(MIN_COST), used: Instant::now(), seen: None }
        });
        // Whatever cleans the temporary folder may have taken it.
        entry.used = Instant::now();
        if entry.fetched.initialized() && entry.seen.is_none_or(|at| entry.used - at > SEEN_FOR) {
            entry.seen = self.folder.join(name).exists().then_some(entry.used);
            if entry.seen.is_none() {
                entry.fetched = Pin::default();
            }
        }
        let pin = entry.fetched.clone();
        self.shrink(index, capacity);
        pin
    }

    /// Removes the files that were used longest ago.
    fn shrink(&self, Index { entries, cost }: &mut Index, capacity: u64) {
        if *cost <= capacity {
            return;
        }
        let unused = entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.fetched) == 1);
        let mut unused: BinaryHeap<_> =
            unused.map(|(name, entry)| Reverse((entry.used, name.clone()))).collect();
        while *cost > capacity
            && let Some(Reverse((_, name))) = unused.pop()
        {
            *cost -= entries.remove(&name).map_or(0, |entry| entry.cost);
            // There is no file if its download failed.
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    async fn download(&self, mut client: Client, file: &File, name: &str) -> Result<(), Status> {
        let request = FetchBlobRequest { sha256: file.sha256.clone() };
        let mut parts = client.fetch_blob(request).await.map_err(on_connection)?.into_inner();
        let mut partial = self.partial().map_err(on_disk)?;
        while let Some(part) = parts.message().await?.filter(|_| partial.size <= file.size) {
            partial.write(&part.data).await.map_err(on_disk)?;
        }
        let (path, sha256, _) = partial.close().await.map_err(on_disk)?;
        if sha256 != file.sha256 {
            return Err(Status::data_loss("its content does not match its hash"));
        }
        path.persist(self.folder.join(name)).map_err(|failure| on_disk(failure.error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_is_made_from_the_oldest_file_that_is_not_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = BlobCache::new(folder.path().into(), None);
        let add = |name: &str| {
            fs::write(folder.path().join(name), "").unwrap();
            blobs.pin(name, 1, 3 * MIN_COST)
        };
        let _in_use = add("a");
        for name in ["b", "c", "d"] {
            add(name);
        }
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| folder.path().join(name).exists()),
            [true, false, true, true]
        );
    }
}
