//! When updates of assets start a run, and what that run is told of them.

use std::collections::BTreeMap;

use porpoise_schema::record::{AssetUpdate, Run, Trigger};
use porpoise_schema::workflow::TriggeredBy;
use porpoise_schema::{RunId, api};
use prost::Message;
use serde_json::{Value, json};

use crate::time::timestamp;

/// How many runs in a row may trigger each other before that counts as a circle.
pub const MAX_HOPS: u32 = 32;
/// The most updates that a run is shown of one asset, and of all. It is told the number of the others.
const SHOWN_OF_ONE: usize = 100;
const SHOWN: usize = 400;
const SHOWN_BYTES: usize = 256 << 10;

/// By asset, how many updates no run has been started for. `counts` has one for each of the rule's assets.
pub(crate) fn pending(rule: &TriggeredBy, record: &Trigger, counts: &[u64]) -> BTreeMap<String, u64> {
    let since = |(asset, &count): (&String, &u64)| {
        (asset.clone(), count.saturating_sub(record.seen.get(asset).copied().unwrap_or(count)))
    };
    rule.assets.iter().zip(counts).map(since).collect()
}

pub(crate) fn is_due(rule: &TriggeredBy, pending: &BTreeMap<String, u64>) -> bool {
    if rule.needs_all { pending.values().all(|&it| it > 0) } else { pending.values().any(|&it| it > 0) }
}

/// Whether the stored record of a workflow's last run holds up the next. One that is damaged does.
pub(crate) fn is_under_way(stored: Option<&[u8]>) -> bool {
    stored.is_some_and(|stored| Run::decode(stored).map_or(true, |run| !run.state().has_ended()))
}

/// How many of each asset's latest updates to read for a run.
pub(crate) fn shown(rule: &TriggeredBy) -> usize {
    SHOWN_OF_ONE.min(SHOWN / rule.assets.len())
}

/// Those of a run for these updates. One from outside a circle is reason enough for it, so the fewest count.
pub(crate) fn hops<'a>(updates: impl Iterator<Item = &'a AssetUpdate>) -> Result<u32, String> {
    match updates.min_by_key(|update| update.hops) {
        Some(AssetUpdate { hops: MAX_HOPS.., by, .. }) => Err(format!(
            "{MAX_HOPS} runs in a row have triggered each other, the last being of {by}, so its assets probably form a circle"
        )),
        fewest => Ok(fewest.map_or(0, |update| update.hops) + 1),
    }
}

pub(crate) fn describe(update: AssetUpdate) -> api::AssetUpdate {
    api::AssetUpdate {
        number: update.number,
        at: timestamp(update.at),
        time: timestamp(update.time),
        by: update.by,
        run: update.run.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string()),
        task: update.task,
        data: serde_json::from_slice(&update.data).unwrap_or_default(),
    }
}

/// What `run.assets` has for one of `assets` assets. `latest` are newest first.
pub(crate) fn for_run(count: u64, latest: Vec<AssetUpdate>, assets: usize) -> Value {
    let mut room = (SHOWN_BYTES / assets) as isize;
    let fitting = latest.into_iter().map(|update| json!(describe(update))).take_while(|update| {
        let had_room = room > 0;
        room -= update.to_string().len() as isize;
        had_room
    });
    let mut updates = Vec::from_iter(fitting);
    updates.reverse();
    json!({"count": count, "last": updates.last(), "updates": updates})
}

/// Why no run has started. `lacking` are the assets without an update, each with its producers.
pub(crate) fn reason(
    rule: &TriggeredBy,
    record: &Trigger,
    under_way: Option<RunId>,
    lacking: &[(String, Vec<String>)],
) -> String {
    let each = lacking.iter().map(|(asset, producers)| match producers[..] {
        [] => format!("{asset} (no workflow produces it: `porpoise assets touch` records one from outside)"),
        _ => format!("{asset} (produced by {})", producers.join(", ")),
    });
    let is_waiting = if rule.needs_all { !lacking.is_empty() } else { lacking.len() == rule.assets.len() };
    match (under_way, &record.error) {
        _ if is_waiting => {
            format!(
                "waiting for an update of {}",
                Vec::from_iter(each).join(if rule.needs_all { " and " } else { " or " })
            )
        }
        (Some(run), _) => format!("its updates wait for the end of run {run}, and then start one run"),
        (None, Some(error)) => format!("no run can start: {error}"),
        (None, None) => "it is about to start a run".into(),
    }
}
