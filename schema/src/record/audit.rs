//! The audit log.

use prost::Message;

/// Entries that one commit has written, oldest first. Their time is in its key.
#[derive(Clone, PartialEq, Message)]
pub struct AuditBatch {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<AuditEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AuditEntry {
    #[prost(string, tag = "1")]
    pub by: String,
    #[prost(string, tag = "2")]
    pub action: String,
    /// None for a change to the install as a whole.
    #[prost(string, optional, tag = "3")]
    pub project: Option<String>,
    #[prost(string, tag = "4")]
    pub target: String,
    #[prost(string, optional, tag = "5")]
    pub detail: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub address: Option<String>,
    #[prost(bool, tag = "7")]
    pub refused: bool,
}
