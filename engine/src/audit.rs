//! Reading the audit log, and adding refusals to it. A change is recorded by [its own commit](crate::storage::audit).

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, ops::Range, str::FromStr};

use futures::future::try_join_all;
use porpoise_schema::api::{self, AuditOutcome};
use porpoise_schema::keys::{self, AuditId};
use porpoise_schema::record::{AuditBatch, AuditEntry};
use porpoise_schema::{Actor, Project};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::{Db, decode, decode_optional};
use crate::time::{Now, timestamp};

/// A page ends early once its filter has been tried on this many entries.
const MAX_SEARCHED: usize = 20_000;
const BATCHES_A_READ: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// Only what the admins of these projects may read.
    pub projects: Option<Vec<Project>>,
    /// The first microsecond that is wanted, and the first that is not.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub by: Option<String>,
    /// A whole action, or the part before its dot.
    pub action: Option<String>,
    /// A whole target, or the part before its slash.
    pub target: Option<String>,
    pub outcome: Option<AuditOutcome>,
}

/// Where a page begins: in this batch, after so many of its newest entries.
#[derive(Clone, Copy, Debug)]
pub struct AuditCursor {
    batch: AuditId,
    given: usize,
}

/// A change that someone was not allowed to make.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub by: Actor,
    pub at: Now,
    pub change: Change,
    /// Whether they have a role in the change's project. If not, only the install's admins learn of it: that project's
    /// would learn another's names, and their own that an id exists.
    pub is_member: bool,
}

pub struct AuditLog {
    pub(crate) db: Db,
}

impl AuditLog {
    /// Newest first. A page that is short, or empty, may still have a `next`.
    pub async fn list(
        &self,
        filter: &AuditFilter,
        cursor: Option<AuditCursor>,
        limit: usize,
    ) -> Result<api::Page<api::AuditEntry>> {
        let bound = |at| AuditId { at, hash: 0 };
        let mut unread = bound(filter.since.unwrap_or(i64::MIN))..bound(filter.until.unwrap_or(i64::MAX));
        if let Some(AuditCursor { batch, .. }) = cursor {
            unread.end = unread.end.min(AuditId { hash: batch.hash.saturating_add(1), ..batch });
        }
        let (mut items, mut searched) = (Vec::new(), 0);
        let mut merge = filter.projects.as_deref().map(|projects| Merge::new(projects, &unread));
        while !unread.is_empty() {
            let range = &unread;
            let batches = match &mut merge {
                Some(merge) => merge.next(&self.db).await?,
                None => self.db.transact(|tx| async move { read_all(&tx, range).await }).await?,
            };
            let Some(&(last, _)) = batches.last() else { break };
            for (batch, AuditBatch { entries }) in batches {
                let first = cursor.filter(|cursor| cursor.batch == batch).map_or(0, |cursor| cursor.given);
                for (given, entry) in entries.into_iter().rev().enumerate().skip(first) {
                    let entry = Some(describe(batch, entry)).filter(|entry| filter.admits(entry));
                    if searched == MAX_SEARCHED || items.len() == limit && entry.is_some() {
                        return Ok(api::Page { items, next: Some(AuditCursor { batch, given }.to_string()) });
                    }
                    items.extend(entry);
                    searched += 1;
                }
            }
            unread.end = last;
        }
        Ok(api::Page { items, next: None })
    }

    /// One that differs from an earlier one only in its `detail` replaces that, so a count can be brought up to date.
    pub async fn record_refusal(&self, Refusal { by, at, change, is_member }: &Refusal) -> Result<()> {
        let entry = AuditEntry { refused: true, ..change.clone().by(by) };
        let id = audit::id(*at, &AuditEntry { detail: None, ..entry.clone() }.encode_to_vec());
        let project = change.project.as_ref().filter(|_| *is_member).map_or("", Project::as_str);
        let stored = AuditBatch { entries: vec![entry] }.encode_to_vec();
        self.db.write(|tx| audit::put(tx, project, id, stored.clone())).await
    }
}

/// Some of the last batches in `range`, newest first and with none left out between them.
async fn read_all(tx: &Transaction, range: &Range<AuditId>) -> Result<Vec<(AuditId, AuditBatch)>> {
    let range = keys::audit_index(range.start)..keys::audit_index(range.end);
    let (mut ids, mut keys) = (Vec::new(), Vec::new());
    for (key, project) in tx.snapshot_range(range, BATCHES_A_READ, Direction::Backward).await? {
        let id = keys::parse_audit_index(&key).ok_or_else(|| damaged("a key of the audit log"))?;
        ids.push(id);
        keys.push(keys::audit_batch(&String::from_utf8_lossy(&project), id));
    }
    // A repair can leave an entry of the index without its batch.
    let stored = tx.snapshot_get_many(&keys).await?;
    ids.into_iter().zip(stored).map(|(id, it)| Ok((id, decode_optional(it)?.unwrap_or_default()))).collect()
}

/// The batches of some projects, without a look at any other's. Each is read once.
struct Merge<'a> {
    since: AuditId,
    /// The projects that may have more: where that ends, and how many to read next.
    unread: BTreeSet<(AuditId, &'a str, usize)>,
    read: BTreeMap<AuditId, AuditBatch>,
}

impl<'a> Merge<'a> {
    fn new(projects: &'a [Project], range: &Range<AuditId>) -> Self {
        let count = BATCHES_A_READ.div_ceil(projects.len().max(1));
        let unread = projects.iter().map(|project| (range.end, project.as_str(), count)).collect();
        Self { since: range.start, unread, read: BTreeMap::new() }
    }

    /// Some of the last batches, newest first and with none left out between them.
    async fn next(&mut self, db: &Db) -> Result<Vec<(AuditId, AuditBatch)>> {
        loop {
            let whole_from = self.unread.last().map_or(self.since, |&(end, ..)| end);
            let whole = self.read.split_off(&whole_from);
            if !whole.is_empty() || self.unread.is_empty() {
                return Ok(whole.into_iter().rev().collect());
            }
            let (due, since) = (&self.unread.split_off(&(whole_from, "", 0)), self.since);
            let pages = db.transact(|tx| async move {
                let pages = due.iter().map(|&(end, project, count)| {
                    let range = keys::audit_batch(project, since)..keys::audit_batch(project, end);
                    tx.snapshot_range(range, count, Direction::Backward)
                });
                try_join_all(Vec::from_iter(pages)).await.map_err(Error::from)
            });
            for (&(_, project, count), page) in due.iter().zip(pages.await?) {
                for ((key, stored), place) in page.iter().zip(1..) {
                    let (_, id) =
                        keys::parse_audit_batch(key).ok_or_else(|| damaged("a key of the audit log"))?;
                    self.read.insert(id, decode(stored)?);
                    if place == count {
                        self.unread.insert((id, project, BATCHES_A_READ.min(2 * count)));
                    }
                }
            }
        }
    }
}

fn describe(batch: AuditId, entry: AuditEntry) -> api::AuditEntry {
    let AuditEntry { by, action, project, target, detail, address, refused } = entry;
    let outcome = if refused { AuditOutcome::Refused } else { AuditOutcome::Done };
    api::AuditEntry { at: timestamp(batch.at), by, action, project, target, from: address, outcome, detail }
}

impl AuditFilter {
    fn admits(&self, entry: &api::AuditEntry) -> bool {
        let begins = |text: &str, wanted: &Option<String>, separator| {
            let is_part = |rest: &str| rest.is_empty() || rest.starts_with(separator);
            wanted.as_deref().is_none_or(|wanted| text.strip_prefix(wanted).is_some_and(is_part))
        };
        self.by.as_ref().is_none_or(|by| *by == entry.by)
            && begins(&entry.action, &self.action, '.')
            && begins(&entry.target, &self.target, '/')
            && self.outcome.is_none_or(|outcome| outcome == entry.outcome)
    }
}

impl fmt::Display for AuditCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.batch.at, self.batch.hash, self.given)
    }
}

impl FromStr for AuditCursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let [at, hash, given] = *Vec::from_iter(text.splitn(3, '.')) else { return None };
            let batch = AuditId { at: at.parse().ok()?, hash: hash.parse().ok()? };
            Some(Self { batch, given: given.parse().ok()? })
        };
        parse().ok_or("it is not the `next` of a page of the audit log")
    }
}
