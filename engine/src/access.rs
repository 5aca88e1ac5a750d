//! Who may do what: tokens, people and their grants, and the blobs that a worker may read and name.

mod blobs;
mod grants;
mod people;
mod sign_ins;
mod tokens;

pub use self::sign_ins::{NewSignIn, SignIns};
pub use self::{blobs::BlobAccess, grants::Grants, people::People, tokens::Tokens};
