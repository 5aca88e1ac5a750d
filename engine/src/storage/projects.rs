//! The records of projects.

use porpoise_schema::{Project, keys, record};
use porpoise_store::Transaction;

use super::decode::decode_optional;
use crate::error::{Error, Result};

pub(crate) fn no_project(project: &Project) -> Error {
    Error::NotFound(format!(
        "there is no project {project:?}: an admin makes one with `porpoise project set`"
    ))
}

/// From what is `stored` under its key.
pub(crate) fn decode(project: &Project, stored: Option<Vec<u8>>) -> Result<record::Project> {
    let implied = || project.is_default().then(|| record::Project::new(project));
    decode_optional(stored)?.or_else(implied).ok_or_else(|| no_project(project))
}

/// Part of each commit that puts something into a project. It conflicts with the project's deletion.
pub(crate) async fn require(tx: &Transaction, project: &Project) -> Result<()> {
    if project.is_default() || tx.get(&keys::project(project)).await?.is_some() {
        Ok(())
    } else {
        Err(no_project(project))
    }
}
