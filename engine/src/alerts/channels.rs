//! Setting, reading and deleting channels.

use std::sync::Arc;

use porpoise_schema::api::{self, MAX_CHANNELS};
use porpoise_schema::record::{Channel, Sending};
use porpoise_schema::{Actor, Project, keys};
use porpoise_store::{Direction, counter};
use prost::Message;

use super::messages;
use crate::encryption::{self, Keyring, channels::Destination};
use crate::error::{Error, Result};
use crate::inputs::PublicUrl;
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, format::require_format};
use crate::time::{Now, timestamp};

pub struct Channels {
    pub(crate) db: Db,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) url: PublicUrl,
}

impl Channels {
    /// `host` is what may be shown of the address. Alerts that wait are tried there at once.
    pub async fn set(
        &self,
        name: &str,
        to: &Destination,
        host: &str,
        by: &Actor,
        now: Now,
    ) -> Result<api::Channel> {
        let channel = &Channel {
            name: name.into(),
            kind: to.kind.into(),
            host: host.into(),
            address: encryption::channels::seal(&self.keyring, name, to)?,
            updated_at: now.wall,
            updated_by: by.name.clone(),
        };
        let set = self.db.transact(|tx| async move {
            let (project, key) = (&Project::of(name), keys::channel(name));
            require_format(&tx, 5, "a channel").await?;
            storage::projects::require(&tx, project).await?;
            let all = tx.range(keys::channels_in(project), MAX_CHANNELS + 1, Direction::Forward).await?;
            if all.iter().filter(|(other, _)| *other != key).count() >= MAX_CHANNELS {
                return Err(Error::Conflict(format!("a project has at most {MAX_CHANNELS} channels")));
            }
            let state = read_state(tx.get(&keys::sending(name)).await?);
            if state.failures > 0 && state.sender.is_none() {
                tx.set(
                    keys::sending(name),
                    Sending { next_due: 0, failures: 0, refusals: 0, ..state }.encode_to_vec(),
                );
                tx.add(keys::alert_signal(), 1);
            }
            tx.set(key, channel.encode_to_vec());
            audit::write(
                &tx,
                by,
                now,
                Change::to("channel.set", name).with(format!("{} at {host}", to.kind)),
            );
            Ok(())
        });
        set.await?;
        self.describe(channel.clone()).await
    }

    /// Its alerts that have not been sent go with it.
    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.db.get(&keys::channel(name)).await?.ok_or_else(|| no_channel(name))?;
        let delete = self.db.transact(|tx| async move {
            let project = &Project::of(name);
            tx.conflict_on_range(keys::alert_rules_in(project));
            let rules = storage::alerts::read_rules(&tx, project).await?;
            if let Some(rule) = rules.iter().find(|rule| rule.channel == name) {
                let rule = Project::plain(&rule.name);
                return Err(Error::Conflict(format!(
                    "the alert rule {rule:?} sends to channel {name:?}: change or delete it first"
                )));
            }
            tx.conflict_on(keys::channel(name));
            tx.clear(keys::channel(name));
            [keys::channel_parts(name), keys::outbox(name)]
                .into_iter()
                .for_each(|range| tx.clear_range(range));
            audit::write(&tx, by, now, Change::to("channel.delete", name));
            Ok(())
        });
        delete.await
    }

    pub async fn get(&self, name: &str) -> Result<api::Channel> {
        self.describe(self.read(name).await?).await
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Channel>> {
        let range =
            after_key(keys::channels_in(project), after.map(|name| keys::channel(&project.qualify(name))));
        let cursor = |last: &Channel| Project::plain(&last.name).into();
        let page = self.db.list((range, Direction::Forward), limit, |(_, it)| decode(it), cursor).await?;
        let items = futures::future::try_join_all(page.items.into_iter().map(|it| self.describe(it))).await?;
        Ok(api::Page { items, next: page.next })
    }

    /// Records that someone tries a channel, and gives what to send there.
    pub async fn test(&self, name: &str, by: &Actor, now: Now) -> Result<(Destination, api::Alert)> {
        let to = encryption::channels::open(&self.keyring, name, &self.read(name).await?)?;
        self.db.write(|tx| audit::write(tx, by, now, Change::to("channel.test", name))).await?;
        let alert = api::Alert {
            event: "test".into(),
            title: format!("a test of channel {}", Project::plain(name)),
            reason: format!("{} has asked for it, and nothing is wrong", by.name),
            ..messages::blank(&self.url, name, &[&now.wall.to_be_bytes()], now.wall)
        };
        Ok((to, alert))
    }

    async fn read(&self, name: &str) -> Result<Channel> {
        self.db.read(&keys::channel(name)).await?.ok_or_else(|| no_channel(name))
    }

    async fn describe(&self, channel: Channel) -> Result<api::Channel> {
        let name = &channel.name;
        let mut stored = self
            .db
            .get_many(&[keys::outbox_size(name), keys::outbox_overflow(name), keys::sending(name)])
            .await?;
        let state = read_state(stored.pop().flatten());
        Ok(api::Channel {
            name: Project::plain(name).into(),
            kind: channel.kind(),
            host: channel.host,
            waiting: stored.iter().map(|it| counter(it.as_deref()).max(0) as u64).sum(),
            sent: state.sent,
            refused: state.refused,
            last_sent_at: state.last_sent_at.map(timestamp),
            error: state.error,
            failing_since: state.failing_since.map(timestamp),
            updated_at: timestamp(channel.updated_at),
            updated_by: channel.updated_by,
        })
    }
}

/// One that is damaged starts afresh, which at worst repeats a message.
pub(super) fn read_state(stored: Option<Vec<u8>>) -> Sending {
    stored.and_then(|stored| Sending::decode(&*stored).ok()).unwrap_or_default()
}

pub(super) fn no_channel(name: &str) -> Error {
    Error::NotFound(format!("there is no channel {name:?}"))
}
