//! The bodies of the HTTP API, shared by the gateway and its clients.

mod admin;
mod alerts;
mod approvals;
mod assets;
mod audit;
mod backfills;
mod calendars;
mod control;
mod deploys;
mod overviews;
mod people;
mod projects;
mod runs;
mod triggers;
mod upgrades;
mod workflows;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    admin::*, alerts::*, approvals::*, assets::*, audit::*, backfills::*, calendars::*, control::*,
    deploys::*, overviews::*, people::*, projects::*, runs::*, triggers::*, upgrades::*, workflows::*,
};

released_bodies!();

/// The most items in one page of a list.
pub const MAX_PAGE: usize = 1000;
/// The size of one file or artifact, where there is a bucket to take it.
pub const MAX_BLOB_BYTES: u64 = 64 << 30;
/// The size of one secret.
pub const MAX_SECRET_BYTES: usize = 64 << 10;
/// The size of the comment on an approval or a rejection.
pub const MAX_COMMENT_BYTES: usize = 4 << 10;
/// The number of files that one workflow uploads.
pub const MAX_FILES: usize = 2000;

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null after the last.
    pub next: Option<String>,
}

/// An error, as RFC 9457 describes it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// `urn:porpoise:problem:` and the code.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// Stable, for programs: `not_found`, `invalid_workflow`, ...
    pub code: String,
    /// For `invalid_workflow`, each fault with its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Fault>,
}

/// One thing wrong in a workflow file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Option<String>,
}
