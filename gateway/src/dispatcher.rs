//! Batches for the task path. The dispatcher gathers whatever has arrived since its last commit, applies it in
//! one transaction, and only then answers. It never waits for a batch to fill: what arrives during
//! one commit is the next batch. `loops::dispatch` drives it.

mod batcher;
mod inbox;

pub(crate) use self::batcher::Batcher;
pub(crate) use self::inbox::{Command, Dispatcher, Inbox, Message};
