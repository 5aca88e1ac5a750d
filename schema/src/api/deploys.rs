//! Applying many workflows at once, rolling one back, and vars.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::workflows::{File, Workflow};

/// The most workflows in one apply, and the size of its request.
pub const MAX_APPLIED: usize = 5000;
pub const MAX_APPLY_BYTES: usize = 32 << 20;
/// The size of one var, as JSON.
pub const MAX_VAR_BYTES: usize = 8 << 10;

/// The body of a request to apply workflows: all of them in one commit, or none.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    pub workflows: Vec<WorkflowFile>,
    /// The set that they then belong to.
    pub set: Option<String>,
    /// Where they come from.
    pub origin: Option<Origin>,
    /// Deletes the set's other workflows.
    pub prune: bool,
    /// Also prunes those that came from another `origin`.
    pub any_origin: bool,
    /// Changes nothing, and says what would change. The `files` need not have been uploaded.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowFile {
    /// Its path, for messages.
    pub file: String,
    /// In YAML or JSON.
    pub source: String,
    #[serde(default)]
    pub files: Vec<File>,
}

/// A folder, as its clones on other machines would know it too.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema, prost::Message)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// Its path in its repository, or else on its machine.
    #[prost(string, tag = "1")]
    pub folder: String,
    /// The host and path of the repository's remote.
    #[prost(string, optional, tag = "2")]
    pub remote: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub first_commit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Created,
    Updated,
    Unchanged,
    Deleted,
}

/// What an apply has done to one workflow, or would do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AppliedWorkflow {
    /// As it is afterwards, or as it was if it is deleted.
    #[serde(flatten)]
    pub workflow: Workflow,
    pub effect: Effect,
    pub changed: bool,
    /// The file that defines it, or last did.
    pub file: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AppliedWorkflows {
    /// Those of the request in its order, and then those that are deleted.
    pub items: Vec<AppliedWorkflow>,
    /// The names of the set's other workflows from the same `origin`, which `prune` would delete.
    pub left: Vec<String>,
}

/// The optional body of a request to roll a workflow back.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// A version. By default, the one before the latest.
    pub to: Option<u32>,
    /// Refuses it unless this is still the latest version, or is 0 and there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<u32>,
}

/// The body of a request to store a var.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVar {
    pub value: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Var {
    pub name: String,
    pub value: Value,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    pub updated_by: String,
}
