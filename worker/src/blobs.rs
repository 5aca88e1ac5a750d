//! A cache of workflows' files and of artifacts, which are fetched and uploaded by hash.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use futures::{StreamExt, stream};
use porpoise_proto::{FetchBlobRequest, File, PutBlobRequest};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{OnceCell, watch},
};
use tonic::Status;

use crate::link::{self, Client, Side};

/// What the cache keeps. Files that attempts are using stay even past this.
const CAPACITY: u64 = 1 << 30;
/// What the smallest file is taken to cost, which bounds their number.
const MIN_COST: u64 = 32 << 10;
const UPLOAD_PART_BYTES: usize = 256 << 10;

/// Keeps a file in the cache while it is held.
pub(crate) type Pin = Arc<OnceCell<()>>;

pub(crate) struct Blobs {
    folder: PathBuf,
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

/// The worker's own trouble, which no gateway can mend.
fn on_disk(error: io::Error) -> Status {
    Status::failed_precondition(error.to_string())
}

impl Blobs {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, index: Mutex::default() }
    }

    /// Makes sure that the file is in the folder, under its hash. It waits out an unreachable gateway,
    /// until it is dropped; an error is the reason why the attempt fails.
    pub async fn fetch(&self, file: &File, side: watch::Receiver<Side>) -> Result<Pin, String> {
        let name = hex::encode(&file.sha256);
        let pin = self.pin(&name, file.size, CAPACITY);
        let fetched =
            pin.get_or_try_init(|| link::persist(side, |side| self.download(side.client, file, &name))).await;
        fetched
            .map_err(|status| format!("cannot fetch the file {}: {}", file.path, link::describe(&status)))?;
        Ok(pin)
    }

    /// Sends a file that is pinned here to the gateway. It waits and fails as [`Self::fetch`] does.
    pub async fn upload(&self, file: &File, side: watch::Receiver<Side>) -> Result<(), String> {
        let send = |Side { mut client, .. }| async move {
            let source =
                tokio::fs::File::open(self.folder.join(hex::encode(&file.sha256))).await.map_err(on_disk)?;
            // A read that fails ends the stream early, and the gateway refuses what it got by its hash.
            let parts = stream::unfold(source, |mut source| async move {
                let mut data = Vec::with_capacity(UPLOAD_PART_BYTES);
                source.read_buf(&mut data).await.ok().filter(|&length| length > 0)?;
                Some((PutBlobRequest { data, ..Default::default() }, source))
            });
            let first = PutBlobRequest { sha256: file.sha256.clone(), size: file.size, data: Vec::new() };
            client.put_blob(stream::iter([first]).chain(parts)).await.map(drop)
        };
        let sent = link::persist(side, send).await;
        sent.map_err(|status| {
            format!("cannot upload an artifact of {} bytes: {}", file.size, link::describe(&status))
        })
    }

    pub fn partial(&self) -> io::Result<Partial> {
        let (file, path) = NamedTempFile::new_in(&self.folder)?.into_parts();
        // The task's user copies it, and can open only a file whose hash it knows.
        file.set_permissions(Permissions::from_mode(0o444))?;
        Ok(Partial { file: file.into(), path, hash: Sha256::new(), size: 0 })
    }

    /// Keeps a file that was made here, and completes its description.
    pub async fn adopt(&self, partial: Partial, file: File) -> io::Result<(File, Pin)> {
        let (path, sha256, size) = partial.close().await?;
        let name = hex::encode(&sha256);
        let pin = self.pin(&name, size, CAPACITY);
        path.persist(self.folder.join(name))?;
        // It fails if the file was here already, or is being fetched, which gives the same bytes.
        let _ = pin.set(());
        Ok((File { sha256, size, ..file }, pin))
    }

    /// Enters a file in the index, and makes room by removing those that were used longest ago.
    fn pin(&self, name: &str, size: u64, capacity: u64) -> Pin {
        let Index { entries, cost } = &mut *self.index.lock().unwrap();
        let entry = entries.entry(name.to_owned()).or_insert_with(|| {
            *cost += size.max(MIN_COST);
            Entry { fetched: Pin::default(), cost: size.max(MIN_COST), used: Instant::now() }
        });
        entry.used = Instant::now();
        let pin = entry.fetched.clone();
        while *cost > capacity {
            let unused = entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.fetched) == 1);
            let Some((name, entry)) = unused.min_by_key(|(_, entry)| entry.used) else { break };
            *cost -= entry.cost;
            let name = name.clone();
            entries.remove(&name);
            // There is no file if its download failed.
            let _ = fs::remove_file(self.folder.join(name));
        }
        pin
    }

    async fn download(&self, mut client: Client, file: &File, name: &str) -> Result<(), Status> {
        let request = FetchBlobRequest { sha256: file.sha256.clone() };
        let mut parts = client.fetch_blob(request).await?.into_inner();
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
    fn room_is_made_from_the_oldest_file_that_is_not_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::new(folder.path().into());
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
