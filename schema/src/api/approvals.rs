//! Where an approval stands.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::workflows::Param;

/// What an approval asks for, and what its present attempt has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Quorum {
    /// Who may answer: names, and groups as `group:NAME`. Empty for anyone who may control the run.
    pub approvers: Vec<String>,
    /// Who may not, under `not_starter`.
    pub excluded: Vec<String>,
    pub required: u32,
    /// In the order of their answers.
    pub approved_by: Vec<String>,
    /// How many more must approve.
    pub missing: u32,
    /// The values that come with an approval.
    pub inputs: Vec<Param>,
    /// Those that have been approved so far. Each further approval must give the same.
    #[schema(value_type = Object)]
    pub values: Map<String, Value>,
}
