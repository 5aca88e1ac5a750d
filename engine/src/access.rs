//! Who may do what: tokens, and the blobs that a worker may read and name.

mod blobs;
mod tokens;

pub use self::{blobs::BlobAccess, tokens::Tokens};
