//! Runs a gateway, a worker or both in this process, from their flags.

mod cluster;
pub mod gateway;
mod oidc;
mod process;
mod python;
mod server;
pub mod worker;

pub use self::process::{LogFormat, Logging, Signals, prepare};
pub use self::python::choose_python;
pub use self::server::serve;
