//! Batches for the task path. The dispatcher gathers whatever has arrived since its last batch, applies it in one
//! transaction, and answers once that is durable. It never waits for a batch to fill while the store has nothing to do.
//! `loops::dispatch` drives it.

mod batcher;
mod inbox;

pub(crate) use self::batcher::{Batcher, Replies};
pub(crate) use self::inbox::{Command, Dispatcher, Inbox, Message};
