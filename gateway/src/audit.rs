//! What a gateway adds to the audit log: where a request came from, and the changes that it has refused.

mod address;
mod refusals;

pub(crate) use self::address::{ClientAddress, Peer};
pub(crate) use self::refusals::RefusalLimits;
