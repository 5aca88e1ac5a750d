//! The real gateway and worker session, in simulated processes that are joined by simulated links.

mod gateway;
mod link;
mod supervisors;
mod worker;

pub(crate) use self::gateway::{Gateway, Serving, open_engine};
pub(crate) use self::worker::{Command, Worker};
