//! The store's format, and the gateways that serve it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How far an upgrade has got.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upgrade {
    /// The format that the store is in, or is being migrated to.
    pub format: u32,
    pub state: UpgradeState,
    /// Those heard from lately. It is empty for the embedded store, which has one gateway.
    pub gateways: Vec<Gateway>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpgradeState {
    /// No gateway knows a newer format.
    Current,
    /// Some do, and wait for the others to go. They can still be rolled back.
    Waiting,
    /// The migration begins within seconds, or when a backup or restore has ended.
    Starting,
    /// Records are being brought to `format`.
    Migrating,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Gateway {
    pub host: String,
    /// Where it is reached from its own host.
    pub url: String,
    /// Its release.
    pub version: String,
    /// It can serve a store in this format, in `newest_format`, and in any between.
    pub oldest_format: u32,
    pub newest_format: u32,
}
