//! The gateway's side of one worker's stream.

mod assignment;
mod outbox;
mod state;
mod stream;
mod wire;

pub(crate) use self::{stream::serve, wire::invalid};
