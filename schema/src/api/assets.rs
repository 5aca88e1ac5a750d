//! Assets, the workflows that they trigger, and the state that a workflow keeps between runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The size of what comes with an update from outside, as JSON.
pub const MAX_UPDATE_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Asset {
    pub name: String,
    /// How many it has had.
    pub updates: u64,
    pub last: Option<AssetUpdate>,
    /// The first 100 workflows that produce it, and that it triggers.
    pub producers: Vec<String>,
    pub consumers: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AssetUpdate {
    /// From 1.
    pub number: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The logical time of the run that made it, or else `at`.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The workflow that made it, or else the person or the token.
    pub by: String,
    pub run: Option<String>,
    pub task: Option<String>,
    #[schema(value_type = Object)]
    pub data: Map<String, Value>,
}

/// The optional body of a request to record an update.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewAssetUpdate {
    /// For the runs that it triggers, such as the name of a file. Any viewer can read it.
    #[schema(value_type = Object)]
    pub data: Map<String, Value>,
}

/// Where a workflow with `triggered_by` stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trigger {
    pub workflow: String,
    /// `all` or `any`.
    pub needs: String,
    /// By asset, how many updates no run has been started for.
    #[schema(value_type = Object)]
    pub pending: Map<String, Value>,
    pub last_run: Option<String>,
    /// Why its next run has not started.
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct State {
    pub workflow: String,
    #[schema(value_type = Object)]
    pub values: Map<String, Value>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    /// The logical time of the run that has saved it. No run for an earlier one saves it.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Timestamp>,
    /// The run that has saved it, or else who has set it.
    pub run: Option<String>,
    pub updated_by: Option<String>,
}

/// The body of a request to set a workflow's state.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewState {
    /// Null removes a key. Those that are not named stay.
    #[schema(value_type = Object)]
    pub values: Map<String, Value>,
}
