//! Projects.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most projects of one install.
pub const MAX_PROJECTS: usize = 10_000;
/// The most projects that one token names.
pub const MAX_TOKEN_PROJECTS: usize = 256;
/// The largest weight of a project, and its largest limit.
pub const MAX_PROJECT_WEIGHT: u32 = 1000;
pub const MAX_PROJECT_LIMIT: u32 = 1_000_000;

/// The body of a request to make a project, or to replace all its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewProject {
    /// The worker groups that it claims. Their workers run only the tasks of projects that list them.
    pub groups: Vec<String>,
    /// The most of its tasks that run at once. None by default; 0 holds them all back.
    pub limit: Option<u32>,
    /// Its share of the slots of shared workers, from 1 to 1000. The default is 1.
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub name: String,
    pub groups: Vec<String>,
    pub limit: Option<u32>,
    pub weight: u32,
    /// How many of its tasks workers are running, and how many wait for one.
    pub running: u64,
    pub queued: u64,
    /// Null for `default`, until it is set.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    pub updated_by: Option<String>,
}
