//! Which format is in force. While older gateways serve the store too, it is lower than this build's.

use porpoise_schema::{keys, record::Format};
use porpoise_store::{Mode, Transaction};

use super::decode::decode_optional;
use crate::error::{Error, Result, damaged};

/// The format that `tx` must write in: nothing that is new in a later one. The answer holds until the commit, and
/// costs no round trip. It rises as a migration begins, when older records have yet to be changed.
pub async fn format_in_force(tx: &Transaction) -> Result<u32> {
    Ok(Mode::format(tx).await?)
}

/// Refuses `feature` until every record is in `format`.
pub async fn require_format(tx: &Transaction, format: u32, feature: &str) -> Result<()> {
    let Format { version, migrating_at } = read(tx, &keys::format()).await?;
    if version > format || version == format && migrating_at.is_none() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "{feature} must wait until the store has been upgraded to format {format}: see `porpoise upgrade`"
    )))
}

/// A snapshot read, since a migration writes the record with every page.
pub(crate) async fn read(tx: &Transaction, key: &[u8]) -> Result<Format> {
    decode_optional(tx.snapshot_get(key).await?)?.ok_or_else(|| damaged("the store's format is missing"))
}

/// The format, unless some records may still be in the one before.
pub(crate) async fn require_migrated(tx: &Transaction, feature: &str) -> Result<u32> {
    let format = format_in_force(tx).await?;
    require_format(tx, format, feature).await.map(|()| format)
}
