//! Taking messages from the outbox, for any number of gateways.
//!
//! One commit begins a try and fixes its message, and another records how it went. A try whose gateway is gone runs out,
//! and the next sends the same message under the same id. So every alert is sent at least once.

use std::{sync::Arc, time::Duration};

use porpoise_schema::record::{Alert, Channel, Sending};
use porpoise_schema::{ChannelKind, api, keys};
use porpoise_store::{Direction, Transaction, counter};
use prost::Message;

use super::{channels::read_state, messages};
use crate::encryption::{self, Keyring, channels::Destination};
use crate::error::{Error, Result, damaged};
use crate::rules::outbox::{self, MAX_FOLDED, Pace, Unsent};
use crate::storage::{Db, decode, decode_optional};
use crate::{inputs::PublicUrl, rules, time::Now, workers::Logs};

pub struct Outbox {
    pub(crate) db: Db,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) url: PublicUrl,
    pub(crate) logs: Logs,
}

/// What a gateway is to do for a channel.
pub enum Turn {
    /// Nothing waits.
    Done,
    /// It is not time yet, or another is sending.
    Wait(Duration),
    /// Within [`TRY_LASTS`](outbox::TRY_LASTS). Then call [`Outbox::end_try`].
    Send(Box<Outgoing>),
}

pub struct Outgoing {
    /// The error says why this gateway cannot read the address.
    pub to: Result<Destination, String>,
    pub alert: api::Alert,
    channel: String,
    pace: Pace,
    state: Sending,
}

impl Outbox {
    /// The channels for which alerts wait.
    pub async fn channels(&self) -> Result<Vec<String>> {
        let (mut unread, mut channels) = (keys::outboxes(), Vec::new());
        while let Some((key, _)) = self.db.first(&unread).await? {
            let (channel, _) = keys::parse_outbox_entry(&key).ok_or_else(|| damaged("an alert's key"))?;
            unread.start = keys::outbox(&channel).end;
            channels.push(channel);
        }
        Ok(channels)
    }

    /// `sender` is a random number, which names this try.
    pub async fn begin_try(
        &self,
        name: &str,
        pace_of: fn(ChannelKind) -> Pace,
        sender: u64,
        now: Now,
    ) -> Result<Turn> {
        let begin = self.db.transact(|tx| async move { begin(&tx, name, pace_of, sender, now).await });
        let (channel, state) = match begin.await? {
            Ok(begun) => begun,
            Err(wait) => return Ok(wait.map_or(Turn::Done, Turn::Wait)),
        };
        let to = encryption::channels::open(&self.keyring, name, &channel).map_err(|error| error.to_string());
        let (alert, pace) = (self.message(name, &state, now).await?, pace_of(channel.kind()));
        let alert = if state.refusals < outbox::BARE_AFTER { alert } else { rules::alerts::bare(alert) };
        Ok(Turn::Send(Box::new(Outgoing { to, alert, channel: name.into(), pace, state })))
    }

    async fn message(&self, channel: &str, state: &Sending, now: Now) -> Result<api::Alert> {
        let keys = Vec::from_iter(state.alerts.iter().map(|id| keys::outbox_entry(channel, id)));
        let stored = state.alerts.iter().zip(self.db.get_many(&keys).await?);
        let alerts =
            Vec::from_iter(stored.filter_map(|(id, stored)| Some((id, decode::<Alert>(&stored?).ok()?))));
        let mut each =
            Vec::from_iter(alerts.iter().map(|(id, it)| messages::of_alert(&self.url, channel, id, it)));
        if let ([(_, alert)], 1, 0) = (&alerts[..], state.alerts.len(), state.overflow) {
            return Ok(api::Alert { log: messages::log_end(&self.logs, alert).await?, ..each.remove(0) });
        }
        let count = state.sent.to_be_bytes();
        let parts = Vec::from_iter(state.alerts.iter().map(Vec::as_slice).chain([&count[..]]));
        let base =
            messages::blank(&self.url, channel, &parts, alerts.last().map_or(now.wall, |(_, last)| last.at));
        // Those that cannot be read are still counted.
        Ok(rules::alerts::summary(base, each, state.overflow + (state.alerts.len() - alerts.len()) as u64))
    }

    pub async fn end_try(&self, outgoing: &Outgoing, outcome: &Result<(), Unsent>, now: Now) -> Result<()> {
        let Outgoing { channel, pace, state: begun, .. } = outgoing;
        let end = self.db.transact(|tx| async move {
            let mut state = read_state(tx.get(&keys::sending(channel)).await?);
            // A try that has run out may still have sent its message.
            let is_same_message =
                (&state.alerts, state.overflow, state.sent) == (&begun.alerts, begun.overflow, begun.sent);
            if !is_same_message || outcome.is_err() && state.sender != begun.sender {
                return Ok::<_, Error>(());
            }
            if outbox::end(&mut state, outcome, *pace, now) {
                begun.alerts.iter().for_each(|id| tx.clear(keys::outbox_entry(channel, id)));
                tx.add(keys::outbox_size(channel), -(begun.alerts.len() as i64));
                tx.add(keys::outbox_overflow(channel), -(begun.overflow as i64));
            }
            tx.set(keys::sending(channel), state.encode_to_vec());
            Ok(())
        });
        end.await
    }
}

/// The inner error is how long to wait, if anything does.
async fn begin(
    tx: &Transaction,
    name: &str,
    pace_of: fn(ChannelKind) -> Pace,
    sender: u64,
    now: Now,
) -> Result<Result<(Channel, Sending), Option<Duration>>> {
    let keys =
        [keys::channel(name), keys::sending(name), keys::outbox_size(name), keys::outbox_overflow(name)];
    let [channel, state, size, overflow] =
        tx.snapshot_get_many(&keys).await?.try_into().expect("each key has a value");
    keys.into_iter().take(2).for_each(|key| tx.conflict_on(key));
    let Some(channel) = decode_optional::<Channel>(channel)? else {
        // An event may have read a rule just before that and its channel were deleted.
        [keys::channel_parts(name), keys::outbox(name)].into_iter().for_each(|range| tx.clear_range(range));
        return Ok(Err(None));
    };
    let (mut state, pace) = (read_state(state), pace_of(channel.kind()));
    if state.sender == Some(sender) {
        return Ok(Ok((channel, state)));
    }
    let wait = outbox::wait(&state, pace, now);
    let most = if wait.is_zero() && state.alerts.is_empty() { MAX_FOLDED } else { 1 };
    let waiting = tx.snapshot_range(keys::outbox(name), most, Direction::Forward).await?;
    let overflow = counter(overflow.as_deref()).max(0) as u64;
    if waiting.is_empty() && overflow == 0 || !wait.is_zero() {
        return Ok(Err(Some(wait).filter(|_| !waiting.is_empty() || overflow > 0)));
    }
    // A repair may have lost entries, or their count.
    let error = waiting.len() as i64 - counter(size.as_deref());
    if waiting.len() < most && error != 0 {
        tx.add(keys::outbox_size(name), error);
    }
    let ids = waiting.iter().filter_map(|(key, _)| Some(keys::parse_outbox_entry(key)?.1)).collect();
    outbox::begin(&mut state, ids, overflow, (pace, sender), now);
    tx.set(keys::sending(name), state.encode_to_vec());
    Ok(Ok((channel, state)))
}
