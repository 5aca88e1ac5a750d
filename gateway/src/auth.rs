//! Who is calling, and what they may do.

mod caller;
mod revocation;
mod tokens;
mod worker_scope;

pub use self::{
    caller::Caller,
    tokens::{FixedToken, new_secret},
};
pub(crate) use self::{
    caller::{ANY_GROUP, Access},
    revocation::{REVOKED, Revocations, Revoked},
    tokens::{Authenticator, bearer},
    worker_scope::WorkerScope,
};
