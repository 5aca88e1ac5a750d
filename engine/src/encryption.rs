//! Secrets, and the values that come of them: encrypted in the store, and masked for people.

pub(crate) mod channels;
mod keyring;
mod masking;
pub(crate) mod sealed;
pub(crate) mod secrets;

pub use self::keyring::Keyring;
pub(crate) use self::{keyring::random, masking::Masker};
