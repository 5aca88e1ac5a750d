//! Putting alerts into the outboxes of the channels whose rules they meet, in the commit of their events.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::record::{Alert, AlertRule};
use porpoise_schema::{Digest, Project, api::MAX_ALERT_RULES, keys};
use porpoise_store::{Direction, MAX_TRANSACTION_BYTES, Transaction, counter};
use prost::Message;

use super::decode::decode;
use crate::error::Result;
use crate::rules::{self, outbox::MAX_OUTBOX};

/// Something that has happened in a project.
pub(crate) struct Raised {
    pub project: Project,
    pub alert: Alert,
    /// Those of its workflow.
    pub tags: Vec<String>,
}

/// By snapshot, so that setting a rule aborts no batch. A damaged one must not fail them all, and is left out.
pub(crate) async fn read_rules(tx: &Transaction, project: &Project) -> Result<Vec<AlertRule>> {
    let stored =
        tx.snapshot_range(keys::alert_rules_in(project), MAX_ALERT_RULES, Direction::Forward).await?;
    Ok(stored.iter().filter_map(|(_, rule)| decode(rule).ok()).collect())
}

/// Each goes to a channel once, however many of its rules it meets.
pub(crate) async fn raise(tx: &Transaction, events: &[Raised]) -> Result<()> {
    let mut by_channel = BTreeMap::<String, Vec<&Alert>>::new();
    for project in BTreeSet::from_iter(events.iter().map(|event| &event.project)) {
        let rules = read_rules(tx, project).await?;
        for Raised { alert, tags, .. } in events.iter().filter(|event| event.project == *project) {
            let met = rules.iter().filter(|rule| rules::alerts::meets(rule, alert, tags));
            for channel in BTreeSet::from_iter(met.map(|rule| &rule.channel)) {
                by_channel.entry(channel.clone()).or_default().push(alert);
            }
        }
    }
    for (channel, alerts) in by_channel {
        enqueue(tx, &channel, &alerts).await?;
    }
    Ok(())
}

pub(crate) async fn enqueue(tx: &Transaction, channel: &str, alerts: &[&Alert]) -> Result<()> {
    let size = counter(tx.snapshot_get(&keys::outbox_size(channel)).await?.as_deref());
    // A batch of failures, times many channels, must not outgrow its commit.
    let room = if tx.size() > MAX_TRANSACTION_BYTES / 2 { 0 } else { (MAX_OUTBOX - size).max(0) as usize };
    let (kept, counted) = alerts.split_at(alerts.len().min(room));
    for (alert, order) in kept.iter().zip(0_u16..) {
        let stored = alert.encode_to_vec();
        let id = [&alert.at.to_be_bytes()[..], &order.to_be_bytes(), &Digest::of(&stored).0[..8]].concat();
        tx.set(keys::outbox_entry(channel, &id), stored);
    }
    tx.add(keys::outbox_size(channel), kept.len() as i64);
    if !counted.is_empty() {
        tx.add(keys::outbox_overflow(channel), counted.len() as i64);
    }
    tx.add(keys::alert_signal(), 1);
    Ok(())
}
