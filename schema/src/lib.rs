//! What users write and what is stored. Nothing here does I/O or reads a clock.
//!
//! - [`workflow`] turns a file into a checked workflow, and [`expr`] evaluates its expressions.
//! - [`api`] holds the bodies of the HTTP API.
//! - [`keys`] and [`record`] are the stored format, and [`backup`] is the file that saves it.

pub mod api;
pub mod backup;
pub mod cron;
pub mod expr;
pub mod footprint;
mod id;
pub mod keys;
pub mod name;
pub mod record;
mod released;
mod state;
pub mod units;
pub mod workflow;

pub use id::{AttemptId, Digest, IdError, RunId, SessionId};
pub use state::{BackfillState, Priority, Role, RunState, TaskState, Which};
