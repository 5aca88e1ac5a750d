//! What a run keeps encrypted, because it holds the text of a secret.

use prost::Message;

/// A chunk of an encoded [`Unmasked`].
#[derive(Clone, PartialEq, Message)]
pub struct Sealed {
    /// Names the key that it is encrypted with.
    #[prost(string, tag = "1")]
    pub key_id: String,
    #[prost(bytes = "vec", tag = "2")]
    pub nonce: Vec<u8>,
    /// AES-256-GCM with its tag, and the chunk's own key in the store as associated data.
    #[prost(bytes = "vec", tag = "3")]
    pub ciphertext: Vec<u8>,
}

/// A task's outputs, a page of its items or a run's params, as tasks get them.
#[derive(Clone, PartialEq, Message)]
pub struct Unmasked {
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
    /// The texts in it that people must not see.
    #[prost(string, repeated, tag = "2")]
    pub secrets: Vec<String>,
    /// The outputs hold `***`, and their worker was too old to say what that stands for. There is no `json`.
    #[prost(bool, tag = "3")]
    pub is_lost: bool,
}
