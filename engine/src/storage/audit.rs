//! Writing the audit log.

use porpoise_schema::{Actor, Digest, Project, keys, record::AuditEntry};
use porpoise_store::Transaction;
use prost::Message;

use crate::time::Now;

/// What someone has done.
pub(crate) struct Change {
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
}

/// Part of the commit that makes the change. A try that is repeated writes the same key.
pub(crate) fn write(tx: &Transaction, by: &Actor, now: Now, change: Change) {
    let Change { action, project, target, detail } = change;
    let (project, address) = (project.map(String::from), by.address.map(|address| address.to_string()));
    let entry = AuditEntry { at: now.wall, by: by.name.clone(), action, project, target, detail, address };
    let stored = entry.encode_to_vec();
    tx.set(keys::audit_entry(entry.at, Digest::of(&stored)), stored);
}
