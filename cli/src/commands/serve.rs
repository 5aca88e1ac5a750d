//! The processes that stay up.

pub mod gateway;
pub mod server;
pub mod worker;
