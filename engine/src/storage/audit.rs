//! Writing the audit log.

use porpoise_schema::keys::{self, AuditId};
use porpoise_schema::record::{AuditBatch, AuditEntry};
use porpoise_schema::{Actor, Digest, Project};
use porpoise_store::Transaction;
use prost::Message;

use crate::{rules::reason::shorten, time::Now};

/// Few enough for the longest to fit one value.
const ENTRIES_A_KEY: usize = 32;
/// Half of those in a token's secret, so that one that was cut short is hidden too.
const SECRET_DIGITS: usize = 32;

/// What someone has done. It names things, and holds none of their values.
#[derive(Clone, Debug)]
pub struct Change {
    pub action: String,
    /// `None` for a change to the install as a whole.
    pub project: Option<Project>,
    pub target: String,
    pub detail: Option<String>,
}

impl Change {
    pub fn new(action: &str, project: Option<&Project>, target: impl ToString) -> Self {
        Self { action: action.into(), project: project.cloned(), target: target.to_string(), detail: None }
    }

    /// To the workflow, the secret or the pool that has this stored name.
    pub fn to(action: &str, stored: &str) -> Self {
        let (project, name) = Project::split(stored);
        Self::new(action, Some(&project), name)
    }

    pub fn with(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    pub(crate) fn by(self, by: &Actor) -> AuditEntry {
        AuditEntry {
            by: by.name.clone(),
            action: self.action,
            project: self.project.map(String::from),
            target: shorten(mask_tokens(self.target)),
            detail: self.detail.map(mask_tokens).map(shorten),
            address: by.address.map(|address| address.to_string()),
            refused: false,
        }
    }
}

/// Hides the secret of a token or a sign-in that someone has given in the place of a name.
fn mask_tokens(mut text: String) -> String {
    for prefix in ["porpoise_", "porpoise_person_"] {
        let mut from = 0;
        while let Some(found) = text[from..].find(prefix) {
            from += found + prefix.len();
            let digits = text[from..].bytes().take_while(u8::is_ascii_hexdigit).count();
            if digits >= SECRET_DIGITS {
                text.replace_range(from..from + digits, "***");
            }
        }
    }
    text
}

/// Part of the commit that makes the change. A try that is repeated writes the same keys.
pub(crate) fn write(tx: &Transaction, by: &Actor, now: Now, change: Change) {
    write_all(tx, now, vec![change.by(by)]);
}

/// The same for many, which share keys. The caller must know which of them an earlier try has committed.
pub(crate) fn write_all(tx: &Transaction, now: Now, mut entries: Vec<AuditEntry>) {
    entries.sort_by(|one, other| one.project.cmp(&other.project));
    let mut entries = entries.into_iter().peekable();
    while let Some(project) = entries.peek().map(|first| first.project.clone()) {
        let same = std::iter::from_fn(|| entries.next_if(|entry| entry.project == project));
        let stored = AuditBatch { entries: same.take(ENTRIES_A_KEY).collect() }.encode_to_vec();
        put(tx, project.as_deref().unwrap_or_default(), id(now, &stored), stored);
    }
}

pub(crate) fn id(now: Now, hashed: &[u8]) -> AuditId {
    let hash = u64::from_be_bytes(*Digest::of(hashed).0.first_chunk().expect("a hash has eight bytes"));
    AuditId { at: now.wall, hash }
}

/// `project` is as in [`keys::audit_batch`].
pub(crate) fn put(tx: &Transaction, project: &str, id: AuditId, batch: Vec<u8>) {
    tx.set(keys::audit_batch(project, id), batch);
    tx.set(keys::audit_index(id), project.into());
}
