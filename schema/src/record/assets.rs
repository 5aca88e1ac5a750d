//! The updates of assets, and how far each workflow has followed them.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct AssetUpdate {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(int64, tag = "2")]
    pub at: i64,
    /// The plain name of the workflow whose task has made it, or else the person or the token.
    #[prost(string, tag = "3")]
    pub by: String,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub run: Option<Vec<u8>>,
    #[prost(string, optional, tag = "5")]
    pub task: Option<String>,
    /// The logical time of that run, or else `at`.
    #[prost(int64, tag = "6")]
    pub time: i64,
    /// What came with one from outside, as a JSON object, or nothing.
    #[prost(bytes = "vec", tag = "7")]
    pub data: Vec<u8>,
    /// The [`hops`](super::Run::hops) of that run.
    #[prost(uint32, tag = "8")]
    pub hops: u32,
}

/// The commit that starts a run for some updates also moves this past them.
#[derive(Clone, PartialEq, Message)]
pub struct Trigger {
    /// For each asset that triggers the workflow, by its plain name, the last update that needs no further run.
    #[prost(btree_map = "string, uint64", tag = "1")]
    pub seen: BTreeMap<String, u64>,
    /// The assets that its tasks produce.
    #[prost(string, repeated, tag = "2")]
    pub produces: Vec<String>,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub last_run: Option<Vec<u8>>,
    /// Why a run that is due has not been started.
    #[prost(string, optional, tag = "4")]
    pub error: Option<String>,
    /// When that is tried again.
    #[prost(int64, tag = "5")]
    pub retry_due: i64,
}
