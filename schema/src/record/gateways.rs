//! What a gateway says of itself to the others.

use prost::Message;

/// Builds of different formats read and write it, so its fields never change their meaning.
#[derive(Clone, PartialEq, Message)]
pub struct Gateway {
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(string, tag = "2")]
    pub url: String,
    /// Its release.
    #[prost(string, tag = "3")]
    pub version: String,
    /// It can serve a store in this format, in `newest_format`, and in any between.
    #[prost(uint32, tag = "4")]
    pub oldest_format: u32,
    #[prost(uint32, tag = "5")]
    pub newest_format: u32,
    /// Stands still once it has gone.
    #[prost(uint64, tag = "6")]
    pub heartbeats: u64,
    /// An operator has told it to migrate as far as this, without waiting for older gateways.
    #[prost(uint32, tag = "7")]
    pub finish_to: u32,
}
