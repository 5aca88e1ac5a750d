//! Channels' addresses, which are secrets: whoever has a chat's URL can post to it.

use porpoise_schema::record::{Channel, Sealed};
use porpoise_schema::{ChannelKind, keys};
use prost::Message;

use super::keyring::Keyring;
use crate::error::{Error, Result, damaged};
use crate::storage::{Db, decode_optional};

/// Where a channel's alerts go.
#[derive(Clone)]
pub struct Destination {
    pub kind: ChannelKind,
    pub url: String,
    pub secret: Option<String>,
}

pub(crate) fn seal(keyring: &Keyring, name: &str, to: &Destination) -> Result<Sealed> {
    keyring.seal(&keys::channel(name), serde_json::json!([to.url, to.secret]).to_string().as_bytes())
}

/// The name is the one asked for, so that no record can pass for another's.
pub(crate) fn open(keyring: &Keyring, name: &str, channel: &Channel) -> Result<Destination> {
    let json =
        keyring.open(&keys::channel(name), &channel.address, &format!("the address of channel {name:?}"))?;
    let (url, secret) = serde_json::from_slice(&json).map_err(|_| damaged("a channel's address"))?;
    Ok(Destination { kind: channel.kind(), url, secret })
}

/// Encrypts them all with the first key.
pub(crate) async fn reseal(db: &Db, keyring: &Keyring) -> Result<()> {
    let mut unread = keys::channels();
    while let Some(page) = db.next_page(&mut unread).await? {
        for (key, _) in &page {
            let reseal = db.transact(|tx| async move {
                if let Some(channel) = decode_optional::<Channel>(tx.get(key).await?)? {
                    let address = seal(keyring, &channel.name, &open(keyring, &channel.name, &channel)?)?;
                    tx.set(key.clone(), Channel { address, ..channel }.encode_to_vec());
                }
                Ok::<_, Error>(())
            });
            reseal.await?;
        }
    }
    Ok(())
}
