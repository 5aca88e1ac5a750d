//! The artifacts that an attempt is given because its arguments refer to them. They are recorded, so that any gateway
//! can tell that its worker may fetch them without expanding those arguments again.

use porpoise_schema::record::{Blob, File};
use porpoise_schema::{AttemptId, Digest, RunId, SessionId, VALUES_FOLDER, keys};
use porpoise_store::Direction;

use super::{db::Db, decode::decode};
use crate::error::{Error, Result, damaged};

/// How many one transaction records.
const GIVEN_AT_ONCE: usize = 1000;

/// Gives an attempt, if `session` holds it, those of `blobs` that one of `runs` holds as artifacts.
pub(crate) async fn give(
    db: &Db,
    session: SessionId,
    attempt: AttemptId,
    runs: &[RunId],
    blobs: &[Digest],
) -> Result<Vec<File>> {
    let mut given = Vec::new();
    for blobs in blobs.chunks(GIVEN_AT_ONCE) {
        let uses = |blob| runs.iter().map(move |&run| keys::artifact_use(blob, run));
        let keys = blobs.iter().flat_map(|&blob| uses(blob).chain([keys::blob(blob)]));
        let (held, keys) = (&keys::held(session, attempt), &Vec::from_iter(keys));
        let page = db.transact(|tx| async move {
            // A run is not deleted while an attempt is held, so the conflict on that leaves no key without its run.
            let (held, stored) = tokio::try_join!(tx.get(held), tx.snapshot_get_many(keys))?;
            let mut files = Vec::new();
            for (&blob, stored) in blobs.iter().zip(stored.chunks(runs.len() + 1)).filter(|_| held.is_some())
            {
                let [uses @ .., Some(record)] = stored else { continue };
                if uses.iter().all(Option::is_none) {
                    continue;
                }
                let (path, size) = (format!("{VALUES_FOLDER}/{blob}"), decode::<Blob>(record)?.size);
                files.push(File { path, digest: blob.0.into(), size, executable: false });
                tx.set(keys::given_value(attempt, blob), Vec::new());
            }
            Ok::<_, Error>(files)
        });
        given.extend(page.await?);
    }
    Ok(given)
}

/// The first of `attempts` that has been given `blob`, and all that it has been given.
pub(crate) async fn find(
    db: &Db,
    attempts: &[AttemptId],
    blob: Digest,
) -> Result<Option<(AttemptId, Vec<Digest>)>> {
    if attempts.is_empty() {
        return Ok(None);
    }
    let stored = db.get_many(&Vec::from_iter(attempts.iter().map(|&it| keys::given_value(it, blob)))).await?;
    let Some(attempt) = attempts.iter().zip(stored).find_map(|(&attempt, stored)| stored.map(|_| attempt))
    else {
        return Ok(None);
    };
    let all = db.range(&keys::given_values(attempt), usize::MAX, Direction::Forward).await?;
    let blobs =
        all.iter().map(|(key, _)| keys::parse_given_value(key).ok_or_else(|| damaged("a value's key")));
    Ok(Some((attempt, blobs.collect::<Result<_>>()?)))
}
