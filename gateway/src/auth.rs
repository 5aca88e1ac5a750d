//! Who is calling, and what they may do.

mod caller;
mod policy;
mod revocation;
mod tokens;
mod worker_scope;

pub(crate) use self::caller::ANY_GROUP;
pub use self::caller::Caller;
pub(crate) use self::policy::{Access, Projects, Refusal, Rule};
pub(crate) use self::revocation::{Ending, Revocations, Revoked};
pub(crate) use self::tokens::{Authenticator, bearer, new_sign_in_secret};
pub use self::tokens::{FixedToken, new_secret};
pub(crate) use self::worker_scope::WorkerScope;
