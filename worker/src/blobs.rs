//! A cache of workflows' files, fetched by hash.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use porpoise_proto::{FetchBlobRequest, File};
use sha2::{Digest, Sha256};
use tokio::{
    io::AsyncWriteExt,
    sync::{OnceCell, watch},
};
use tonic::{Code, Status};

use crate::link::{self, Client, Side};

/// What the cache keeps. Files that attempts are using stay even past this.
const CAPACITY: u64 = 1 << 30;
/// What the smallest file is taken to cost, which bounds their number.
const MIN_COST: u64 = 32 << 10;
const RETRY: Duration = Duration::from_millis(500);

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

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{}", link::describe(.0))]
    Gateway(#[from] Status),
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error("its content does not match its hash")]
    Corrupt,
}

impl Blobs {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, index: Mutex::default() }
    }

    /// Makes sure that the file is in the folder, under its hash. It waits out an unreachable gateway,
    /// until it is dropped; an error is the reason why the attempt fails.
    pub async fn fetch(&self, file: &File, mut side: watch::Receiver<Side>) -> Result<Pin, String> {
        let name = hex::encode(&file.sha256);
        let pin = self.pin(&name, file.size, CAPACITY);
        let download = async {
            loop {
                let client = side.borrow_and_update().client.clone();
                let result = tokio::select! {
                    result = self.download(client, file, &name) => result,
                    Ok(()) = side.changed() => continue,
                };
                match result {
                    Err(Failure::Gateway(status)) if is_passing(&status) => tokio::time::sleep(RETRY).await,
                    result => return result,
                }
            }
        };
        let fetched = pin.get_or_try_init(|| download).await;
        fetched.map_err(|failure| format!("cannot fetch the file {}: {failure}", file.path))?;
        Ok(pin)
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

    async fn download(&self, mut client: Client, file: &File, name: &str) -> Result<(), Failure> {
        let request = FetchBlobRequest { sha256: file.sha256.clone() };
        let mut parts = client.fetch_blob(request).await?.into_inner();
        let (partial, path) = tempfile::NamedTempFile::new_in(&self.folder)?.into_parts();
        // The task's user copies it, and can open only a file whose hash it knows.
        partial.set_permissions(Permissions::from_mode(0o444))?;
        let (mut partial, mut hash, mut size) = (tokio::fs::File::from_std(partial), Sha256::new(), 0);
        while let Some(part) = parts.message().await? {
            size += part.data.len() as u64;
            if size > file.size {
                return Err(Failure::Corrupt);
            }
            hash.update(&part.data);
            partial.write_all(&part.data).await?;
        }
        partial.flush().await?;
        if hash.finalize()[..] != file.sha256[..] {
            return Err(Failure::Corrupt);
        }
        Ok(path.persist(self.folder.join(name)).map_err(io::Error::from)?)
    }
}

/// A broken connection shows as one of several codes, so it is the lasting ones that are listed.
fn is_passing(status: &Status) -> bool {
    !link::is_refusal(status)
        && !matches!(status.code(), Code::NotFound | Code::DataLoss | Code::Unimplemented)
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
