//! Accepting connections, with or without TLS, and counting what they hold against the memory budget.

mod bodies;
mod connection;
mod listener;

pub(crate) use self::listener::Listener;
