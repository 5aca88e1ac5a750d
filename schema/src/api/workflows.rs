//! Workflows, their params and their files.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::project::Project;

/// One immutable version of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Workflow {
    #[serde(default)]
    pub project: Project,
    pub name: String,
    /// From 1. Applying what is already the latest version makes no new one.
    pub version: u32,
    pub description: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub task_count: u32,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub created_by: String,
    /// Left out of lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Vec<Param>>,
    /// Left out of lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<File>>,
    /// The file as it was applied, and after it those that it includes. Only in the answer to a `GET` of one workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The set in which it has been applied, as from a folder. Only where `source` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set: Option<String>,
    /// Workflows, tasks and pools that it names and that do not exist. Only in the answer to an apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A param that a workflow declares.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Param {
    pub name: String,
    /// `string`, `integer`, `number`, `boolean`, `array`, `object`, or `any`.
    pub r#type: String,
    pub required: bool,
    pub default: Option<Value>,
    pub r#enum: Option<Vec<Value>>,
    pub description: Option<String>,
}

/// One of a workflow's `files`. A JSON list of these, itself uploaded as a blob, is the manifest that
/// `PUT /v1/workflows/{name}?files=SHA256` names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Relative to the attempt's folder, with `/` between its parts.
    pub path: String,
    /// In hexadecimal.
    pub sha256: String,
    pub size: u64,
    #[serde(default)]
    pub executable: bool,
}
