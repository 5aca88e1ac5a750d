//! The real gateway and worker session, in simulated processes that are joined by simulated links.

mod channel;
mod gateway;
mod link;
mod store;
mod supervisors;
mod worker;

pub(crate) use self::gateway::{Gateway, Serving};
pub(crate) use self::store::open_engine;
pub(crate) use self::worker::{Command, Worker};
