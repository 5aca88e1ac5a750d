//! The audit log.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct AuditEntry {
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(string, tag = "2")]
    pub by: String,
    #[prost(string, tag = "3")]
    pub action: String,
    /// None for a change to the install as a whole.
    #[prost(string, optional, tag = "4")]
    pub project: Option<String>,
    #[prost(string, tag = "5")]
    pub target: String,
    #[prost(string, optional, tag = "6")]
    pub detail: Option<String>,
    #[prost(string, optional, tag = "7")]
    pub address: Option<String>,
}
