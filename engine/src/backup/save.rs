//! Saving a store while it is in use.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::TryStreamExt;
use porpoise_schema::backup::{self, Action, Encoder};
use porpoise_schema::keys::{self, Key};
use porpoise_schema::record::{Blob, CHUNK_BYTES};
use porpoise_store::{Change, Copier, Mode, Store};
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::blobs::Blobs;
use crate::error::{Error, Result};

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A backup that has not been renewed for this long has lost its gateway.
const ABANDONED_AFTER: Duration = Duration::from_secs(20);
/// How long the reader may take over one frame.
const READER_TIMEOUT: Duration = Duration::from_secs(60);

/// A backup that has begun. Until [`Self::write`] returns, every commit records what it wrote.
pub struct Backup {
    pub(super) blobs: Blobs,
    pub(super) holder: u64,
    pub(super) format: u32,
    pub(super) copier: Copier,
}

impl Backup {
    /// Sends the file in pieces. After an error it lacks its checksum, so it cannot pass for whole.
    pub async fn write(self, file: &mpsc::Sender<Vec<u8>>) -> Result<()> {
        let Self { blobs, holder, format, copier } = self;
        let store = &*blobs.db;
        let renewing = async {
            loop {
                sleep(RENEW_EVERY).await;
                // If the backup has been given up, its next page says so.
                let _ = Copier::renew(store, holder).await;
            }
        };
        let copied = tokio::select! {
            biased;
            copied = copy(copier, format, file) => copied,
            never = renewing => never,
        };
        // Before the file ends, so that its reader can begin another backup at once.
        if let Err(error) = store.release(holder).await {
            tracing::warn!(%error, "cannot end a backup's journal; it will be ended as abandoned");
        }
        let (mut encoder, in_bucket) = copied?;
        for (key, blob) in in_bucket {
            copy_object(&blobs, key, blob, &mut encoder, file).await?;
        }
        send(file, encoder.end()).await
    }
}

/// The records of the blobs whose bytes are in the bucket.
type InBucket = BTreeMap<Key, Blob>;

async fn copy(mut copier: Copier, format: u32, file: &mpsc::Sender<Vec<u8>>) -> Result<(Encoder, InBucket)> {
    let (mut in_bucket, blobs, gateways) = (InBucket::new(), keys::all_blobs(), keys::gateways());
    let (mut encoder, header) = Encoder::begin(format);
    send(file, header).await?;
    while let Some(mut changes) = copier.next_page().await? {
        // Which gateways are running is not part of the data.
        changes.retain(
            |change| !matches!(change, Change::Set(key, _) | Change::Clear(key) if gateways.contains(key)),
        );
        for change in &changes {
            match change {
                Change::Set(key, value)
                    if blobs.contains(key) && keys::parse_blob(key).map(keys::blob).as_ref() == Some(key) =>
                {
                    in_bucket.remove(key);
                    let blob = Blob::decode(&**value).ok().filter(|blob| blob.object.is_some());
                    in_bucket.extend(blob.map(|blob| (key.clone(), blob)));
                }
                Change::Set(..) => {}
                Change::Clear(key) => drop(in_bucket.remove(key)),
                Change::ClearRange(range) => in_bucket.extract_if(range.clone(), |_, _| true).for_each(drop),
            }
        }
        send_changes(changes, &mut encoder, file).await?;
    }
    Ok((encoder, in_bucket))
}

/// Saves a blob of the bucket as one of the store, so that the backup needs nothing but itself.
async fn copy_object(
    blobs: &Blobs,
    key: Key,
    blob: Blob,
    encoder: &mut Encoder,
    file: &mpsc::Sender<Vec<u8>>,
) -> Result<()> {
    let digest = keys::parse_blob(&key).expect("only such keys are gathered");
    let (mut parts, mut indexes) = (pin!(blobs.parts(digest, blob.clone())), 0..);
    while let Some(part) = parts.try_next().await? {
        let chunks = part.chunks(CHUNK_BYTES).zip(&mut indexes);
        let chunks =
            chunks.map(|(chunk, index)| Change::Set(keys::blob_chunk(digest, index), chunk.to_vec()));
        send_changes(chunks.collect(), encoder, file).await?;
    }
    send_changes(vec![Change::Set(key, Blob { object: None, ..blob }.encode_to_vec())], encoder, file).await
}

async fn send_changes(
    changes: Vec<Change>,
    encoder: &mut Encoder,
    file: &mpsc::Sender<Vec<u8>>,
) -> Result<()> {
    let mut changes = changes.into_iter().map(saved).peekable();
    while let Some(frame) = encoder.frame(&mut changes) {
        send(file, frame).await?;
    }
    Ok(())
}

fn saved(change: Change) -> backup::Change {
    let (action, key, value) = match change {
        Change::Set(key, value) => (Action::Set, key, value),
        Change::Clear(key) => (Action::Clear, key, Vec::new()),
        Change::ClearRange(range) => (Action::ClearRange, range.start, range.end),
    };
    backup::Change { action: action.into(), key, value }
}

async fn send(file: &mpsc::Sender<Vec<u8>>, bytes: Vec<u8>) -> Result<()> {
    let sent = timeout(READER_TIMEOUT, file.send(bytes)).await.ok().and_then(Result::ok);
    sent.ok_or_else(|| Error::Invalid("the backup's reader has stopped reading".into()))
}

/// Ends the journal of a backup whose gateway has died. As with a lease, it compares no clocks: a
/// count must stand still on this process's monotonic one.
#[derive(Default)]
pub struct BackupWatch {
    seen: Option<((u64, i64), Instant)>,
}

impl BackupWatch {
    /// Call it every few seconds.
    pub async fn check(&mut self, store: &Store) -> Result<()> {
        // Taken first, so that the wait starts again after an error.
        let earlier = self.seen.take();
        let journal = store.transact(|tx| async move {
            let Mode::Journal { holder } = Mode::read(&tx).await? else { return Ok::<_, Error>(None) };
            Ok(Some((holder, Mode::holder_commits(&tx).await?)))
        });
        let Some(state) = journal.await? else { return Ok(()) };
        let since = earlier.filter(|(seen, _)| *seen == state).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((state, since));
        if since.elapsed() >= ABANDONED_AFTER {
            tracing::warn!("a backup was abandoned; ending its journal");
            store.release(state.0).await?;
        }
        Ok(())
    }
}
