//! The formats that this build serves, and what a gateway and an operator do about the store's.

use std::{ops::RangeInclusive, time::Duration};

use porpoise_schema::keys::{self, FORMAT_VERSION};
use porpoise_schema::record::{Format, Gateway};
use porpoise_schema::{Actor, api};
use porpoise_store::Transaction;
use prost::Message;

use super::pages::migrate;
use super::registration::{self, Registration};
use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, decode_optional, format::format_in_force};
use crate::{plans::Plans, rules::upgrade, time::Now};

/// The formats in which this build can serve a store. It starts at the previous release's, unless that has gateways
/// which do not register, as format 4 has.
pub const SERVED_FORMATS: RangeInclusive<u32> = 5..=FORMAT_VERSION;

pub struct Upgrades {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) formats: RangeInclusive<u32>,
}

impl Upgrades {
    /// Marks an empty store with the newest format, refuses a newer, and migrates one that cannot be served as it is.
    pub(crate) async fn open(&self) -> Result<()> {
        let (oldest, newest) = self.formats.clone().into_inner();
        self.check().await?;
        let store = self.db.using_reserve();
        let mark = store.transact(|tx| async move {
            if tx.get(&keys::format()).await?.is_none() {
                // A repair may have lost the record and kept the fence.
                let version = Some(format_in_force(&tx).await?).filter(|&it| it > 0).unwrap_or(newest);
                tx.set(keys::format(), Format { version, migrating_at: None }.encode_to_vec());
            }
            Ok::<_, Error>(())
        });
        mark.await?;
        // Where there may be other gateways, a `Registration` decides when to go further.
        migrate(&self.db, &self.plans, &keys::format(), if self.db.is_shared() { oldest } else { newest })
            .await
    }

    /// Fails with [`Error::Format`] once the store is in a format that this build lacks.
    pub(crate) async fn check(&self) -> Result<Option<Format>> {
        let stored = match self.db.get(&keys::format()).await {
            Err(Error::Store(porpoise_store::Error::Outdated { format })) => {
                Err(Error::Format { found: format })
            }
            stored => stored,
        };
        match decode_optional::<Format>(stored?)? {
            Some(Format { version: found, .. }) if !(1..=*self.formats.end()).contains(&found) => {
                Err(Error::Format { found })
            }
            format => Ok(format),
        }
    }

    /// Finishes a migration that has begun, or else waits up to `poll` for one. Call it in a loop, until it fails with
    /// [`Error::Format`].
    pub async fn follow(&self, poll: Duration) -> Result<()> {
        match self.check().await? {
            Some(Format { version, migrating_at: Some(_) }) => {
                tracing::info!(format = version, "migrating the store");
                migrate(&self.db, &self.plans, &keys::format(), version).await?;
                tracing::info!(format = version, "the store has been migrated");
            }
            seen => self.db.watch(&keys::format(), seen.map(|it| it.encode_to_vec()).as_deref(), poll).await,
        }
        Ok(())
    }

    /// `None` for a store that no other process can open. `id` is a random number.
    pub fn registration(&self, id: u64, host: String, url: String) -> Option<Registration> {
        let (oldest_format, newest_format) = self.formats.clone().into_inner();
        let version = env!("CARGO_PKG_VERSION").into();
        let record = Gateway { host, url, version, oldest_format, newest_format, ..Gateway::default() };
        self.db.is_shared().then(|| Registration::new(self.db.clone(), id, record))
    }

    pub async fn status(&self) -> Result<api::Upgrade> {
        self.db.transact(|tx| async move { status(&tx).await }).await
    }

    /// Tells the gateways that know a newer format to wait no longer for those that do not. The order is kept in their
    /// entries, so any gateway can take it, and it lapses if they are rolled back.
    pub async fn finish(&self, by: &Actor, now: Now) -> Result<api::Upgrade> {
        let finish = self.db.transact(|tx| async move {
            let finish_to = format_in_force(&tx).await? + 1;
            for (key, gateway) in registration::read_all(&tx).await? {
                if gateway.newest_format >= finish_to {
                    if gateway.finish_to != finish_to {
                        let change = Change::new("store.upgrade", None, "store");
                        audit::write(&tx, by, now, change.with(format!("to format {finish_to}")));
                    }
                    tx.conflict_on(key.clone());
                    tx.set(key, Gateway { finish_to, ..gateway }.encode_to_vec());
                }
            }
            status(&tx).await
        });
        finish.await
    }
}

async fn status(tx: &Transaction) -> Result<api::Upgrade> {
    let format = storage::format::read(tx, &keys::format()).await?;
    let mut gateways = Vec::from_iter(registration::read_all(tx).await?.into_values());
    gateways.sort_by(|a, b| (&a.host, &a.url).cmp(&(&b.host, &b.url)));
    let state = upgrade::state(&format, &gateways);
    let describe = |Gateway { host, url, version, oldest_format, newest_format, .. }| api::Gateway {
        host,
        url,
        version,
        oldest_format,
        newest_format,
    };
    Ok(api::Upgrade { format: format.version, state, gateways: gateways.into_iter().map(describe).collect() })
}
