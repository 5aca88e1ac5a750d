//! What dependents wait for.

use prost::Message;

/// What dependents name of a workflow. Only a workflow that has this record publishes its completions.
#[derive(Clone, PartialEq, Message)]
pub struct Subscriptions {
    /// Ascending. An empty name stands for the run as a whole.
    #[prost(string, repeated, tag = "1")]
    pub tasks: Vec<String>,
    /// Those for which the runs stored before they were named have not all been gone through.
    #[prost(string, repeated, tag = "2")]
    pub behind: Vec<String>,
    /// Every task counts as named, since an earlier list was damaged.
    #[prost(bool, tag = "3")]
    pub all: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Period {
    /// Its index among all the periods of its dependent.
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// The index of its upstream.
    #[prost(uint32, tag = "2")]
    pub upstream: u32,
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
    /// It had runs, and none under way, when it was last looked at.
    #[prost(bool, tag = "5")]
    pub failed: bool,
    /// Its only runs under way were waiting for the dependent itself.
    #[prost(bool, tag = "6")]
    pub circular: bool,
}
