//! The arguments that several commands take.

mod connection;
mod filter;
mod inputs;
pub mod parse;
mod python;
pub mod secret;

pub use self::connection::{Access, Connection, OneRun};
pub use self::filter::{CancelFilter, Filter, LogsFilter, RetryFilter, RunsFilter};
pub use self::inputs::{Inputs, params, values};
pub use self::python::Python;
