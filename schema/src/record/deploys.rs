//! Vars, state, and the sets in which workflows are applied.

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

/// What a workflow's runs hand on to later ones.
#[derive(Clone, PartialEq, Message)]
pub struct State {
    /// An object.
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
    /// The logical time of the last run that has saved it. No run of an earlier one does.
    #[prost(int64, optional, tag = "2")]
    pub time: Option<i64>,
    /// Counts the times that it was set by hand. No run that began before the last of them saves it.
    #[prost(uint32, tag = "3")]
    pub edition: u32,
    #[prost(int64, tag = "4")]
    pub updated_at: i64,
    /// One of these two has written it last.
    #[prost(bytes = "vec", optional, tag = "5")]
    pub run: Option<Vec<u8>>,
    #[prost(string, optional, tag = "6")]
    pub updated_by: Option<String>,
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
