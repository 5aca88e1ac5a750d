//! Filling a store from a backup.
//!
//! All that is replaced is fenced off until it is whole and in the store's format. Sessions, tokens, people and
//! secrets stay open, so that workers stay attached and an administrator can try again; those of the backup
//! are staged behind the fence, and merged once it is lifted. The audit log stays open too, and only gains
//! entries: one that both have has the same key.

use std::collections::BTreeSet;

use porpoise_schema::backup::{Action, Change, Decoder, Frame};
use porpoise_schema::keys::{self, FORMAT_VERSION, Key};
use porpoise_schema::record::{Format, Person, Token, Worker};
use porpoise_schema::{Actor, api::Restored};
use porpoise_store::{Direction, KeyRange, MAX_KEY_BYTES, MAX_VALUE_BYTES, Mode, Transaction};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeek, AsyncSeekExt};

use crate::error::{Error, Result};
use crate::storage::format::{require_format, require_migrated};
use crate::storage::{Db, audit, decode_optional, names};
use crate::{migration, plans::Plans, time::Now};

const READ_BYTES: usize = 256 << 10;
/// Small enough for a page of the largest secrets.
const MERGE_PAGE: usize = 64;

pub(super) async fn restore(
    db: &Db,
    plans: &Plans,
    mut file: impl AsyncRead + AsyncSeek + Unpin,
    holder: u64,
    (by, now): (&Actor, Now),
) -> Result<Restored> {
    let restored = read(&mut file, |frame| std::future::ready(check(&frame))).await?;
    let found = restored.format;
    if !(1..=FORMAT_VERSION).contains(&found) {
        return Err(Error::Invalid(format!(
            "the backup is in format {found}, and this build reads formats up to {FORMAT_VERSION}: use a newer Porpoise"
        )));
    }
    let begin = db.transact(|tx| async move {
        let target = require_migrated(&tx, "a restore").await?;
        require_format(&tx, found, "a restore of this backup").await?;
        let detail = format!("a backup of {} bytes, in format {found}", restored.bytes);
        audit::write(&tx, by, now, audit::Change::new("store.restore", None, "store").with(detail));
        fence(&tx, holder).await.map(|()| target)
    });
    let target = begin.await?;

    let held = &Db(db.held_by(holder));
    held.write(|tx| keys::restored().into_iter().for_each(|range| tx.clear_range(range))).await?;
    read(&mut file, |frame| replay_frame(held, frame)).await?;
    let (key, format) =
        (keys::staged(&keys::format()), Format { version: restored.format, migrating_at: None });
    held.write(|tx| tx.set(key.clone(), format.encode_to_vec())).await?;
    migration::migrate(held, &plans.through(held), &key, target).await?;

    if !db.release(holder).await? {
        return Err(Error::Conflict("another restore has taken over".into()));
    }
    merge_staged(db).await?;
    db.write(|tx| [keys::ready_signal(), keys::timer_signal()].into_iter().for_each(|key| tx.add(key, 1)))
        .await?;
    Ok(restored)
}

async fn replay_frame(db: &Db, frame: Frame) -> Result<()> {
    let mut rest = &frame.changes[..];
    while !rest.is_empty() {
        rest = db.transact(|tx| std::future::ready(Ok::<_, Error>(replay(&tx, rest)))).await?;
    }
    Ok(())
}

/// Any gateway finishes this if the restore's own does not.
pub(crate) async fn merge_staged(db: &Db) -> Result<()> {
    while db.transact(|tx| async move { merge_page(&tx).await }).await? == MERGE_PAGE {}
    Ok(())
}

/// Gives each frame of the file to `take`, from its start.
async fn read<F: Future<Output = Result<()>>>(
    file: &mut (impl AsyncRead + AsyncSeek + Unpin),
    take: impl Fn(Frame) -> F,
) -> Result<Restored> {
    let unreadable = |error| porpoise_store::Error::Unavailable(format!("cannot read the backup: {error}"));
    let invalid = |error: porpoise_schema::backup::Error| Error::Invalid(error.to_string());
    file.rewind().await.map_err(unreadable)?;
    let (mut decoder, mut buffer, mut bytes) = (Decoder::default(), vec![0; READ_BYTES], 0);
    loop {
        let length = file.read(&mut buffer).await.map_err(unreadable)?;
        if length == 0 {
            return Ok(Restored { format: decoder.end().map_err(invalid)?, bytes });
        }
        bytes += length as u64;
        for frame in decoder.push(&buffer[..length]).map_err(invalid)? {
            take(frame).await?;
        }
    }
}

fn check(frame: &Frame) -> Result<()> {
    let fits = |change: &Change| {
        let limit = if change.action() == Action::Set { MAX_VALUE_BYTES } else { MAX_KEY_BYTES };
        destination(&change.key).is_none_or(|key| key.len() <= MAX_KEY_BYTES) && change.value.len() <= limit
    };
    let oversized =
        || Error::Invalid("the backup is damaged: it holds a key or value that no store can".into());
    frame.changes.iter().all(fits).then_some(()).ok_or_else(oversized)
}

/// Takes over from an earlier restore, whatever it has left, or else needs an empty store.
async fn fence(tx: &Transaction, holder: u64) -> Result<()> {
    match Mode::read(tx).await? {
        Mode::Fence { .. } => {}
        Mode::Journal { .. } => return Err(Error::Conflict("a backup of this store is under way".into())),
        Mode::Plain => {
            for (range, what) in [(keys::workflows(), "workflows"), (keys::all_run_indexes(), "runs")] {
                if !tx.range(range, 1, Direction::Forward).await?.is_empty() {
                    return Err(Error::Conflict(format!(
                        "the store holds {what}: restore into an empty one"
                    )));
                }
            }
        }
    }
    Mode::Fence { holder, closed: keys::restored() }.write(tx);
    Ok(())
}

fn merged() -> impl Iterator<Item = KeyRange> {
    keys::merged().into_iter().chain([keys::merged_people()])
}

/// Where a key of the backup goes, if anywhere.
fn destination(key: &Key) -> Option<Key> {
    if merged().any(|range| range.contains(key)) {
        return Some(keys::staged(key));
    }
    keys::restored().iter().chain([&keys::audit_log()]).any(|range| range.contains(key)).then(|| key.clone())
}

/// Gives the changes that are left for another transaction.
fn replay<'a>(tx: &Transaction, mut changes: &'a [Change]) -> &'a [Change] {
    while !tx.is_large()
        && let Some(change @ Change { key, value, .. }) = changes.split_off_first()
    {
        match (change.action(), destination(key)) {
            (Action::Set, Some(key)) => tx.set(key, value.clone()),
            (Action::Clear, Some(key)) if !keys::audit_log().contains(&key) => tx.clear(key),
            (Action::Set | Action::Clear, _) => {}
            (Action::ClearRange, _) => {
                let within = |range: KeyRange| range.start.max(key.clone())..range.end.min(value.clone());
                keys::restored().into_iter().map(within).for_each(|range| tx.clear_range(range));
                for range in merged().map(within) {
                    tx.clear_range(keys::staged(&range.start)..keys::staged(&range.end));
                }
            }
        }
    }
    changes
}

/// Backwards, so that a session's attempts are all there before its record lets it be ended.
async fn merge_page(tx: &Transaction) -> Result<usize> {
    let staged = tx.range(keys::all_staged(), MERGE_PAGE, Direction::Backward).await?;
    let is_of_people = |from: &Key| keys::parse_staged(from).is_some_and(|key| holds_a_name(&key.to_vec()));
    let tokens = match staged.iter().any(|(from, _)| is_of_people(from)) {
        true => names::of_tokens(tx).await?,
        false => BTreeSet::new(),
    };
    for (from, value) in &staged {
        tx.clear(from.clone());
        let key = keys::parse_staged(from).unwrap_or_default().to_vec();
        if keys::token_names().contains(&key) {
            let token = Token::decode(&**value).unwrap_or_default();
            // The store's own token or person keeps a name that both have.
            if let Ok(digest) = token.digest.as_slice().try_into()
                && tx.get(&key).await?.is_none()
                && !names::is_a_persons(tx, &token.name).await?
            {
                tx.set(keys::token(digest), value.clone());
                tx.set(key, value.clone());
            }
        } else if holds_a_name(&key) {
            if tx.get(&key).await?.is_none() && is_name_free(tx, &key, value, &tokens).await? {
                tx.set(key, value.clone());
            }
        } else if keys::secrets().contains(&key) || keys::merged_people().contains(&key) {
            if tx.get(&key).await?.is_none() {
                tx.set(key, value.clone());
            }
        } else if keys::workers().contains(&key) {
            // It cannot be resumed, and the first gateway to see it counts its attempts as lost.
            let worker = Worker { ended: true, ..Worker::decode(&**value).unwrap_or_default() };
            tx.set(key, worker.encode_to_vec());
        } else if merged().any(|range| range.contains(&key)) {
            tx.set(key, value.clone());
        }
    }
    Ok(staged.len())
}

fn holds_a_name(key: &Key) -> bool {
    keys::people().contains(key) || keys::accounts().contains(key)
}

/// Whether the name of the backup's person or account is neither one of `tokens` nor another account's.
async fn is_name_free(tx: &Transaction, key: &Key, value: &[u8], tokens: &BTreeSet<String>) -> Result<bool> {
    if keys::people().contains(key) {
        return Ok(!tokens.contains(&Person::decode(value).unwrap_or_default().name));
    }
    let name = String::from_utf8_lossy(value);
    let holder: Option<Person> = decode_optional(tx.get(&keys::person(&name)).await?)?;
    Ok(!tokens.contains(&*name)
        && holder.is_none_or(|holder| keys::account_names(&holder.issuer, &holder.subject).contains(key)))
}
