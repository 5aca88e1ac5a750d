//! Vars, and the sets in which workflows are applied.

use prost::Message;

use crate::api::Origin;

#[derive(Clone, PartialEq, Message)]
pub struct Var {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub json: String,
    #[prost(int64, tag = "3")]
    pub updated_at: i64,
    #[prost(string, tag = "4")]
    pub updated_by: String,
}

/// Says which set has applied a workflow last. Only that set prunes it.
#[derive(Clone, PartialEq, Message)]
pub struct Member {
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(string, tag = "2")]
    pub set: String,
    #[prost(message, optional, tag = "3")]
    pub origin: Option<Origin>,
    /// In the set's folder.
    #[prost(string, tag = "4")]
    pub file: String,
}
