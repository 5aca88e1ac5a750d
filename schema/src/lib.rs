//! What users write and what is stored. Nothing here does I/O or reads a clock.
//!
//! From the bottom up:
//! 1. `name`, `project`, `actor`, `person`, `units`, `resources`, `id`, `state`, `footprint`: names, quantities, identifiers, states, and sizes in memory
//! 2. `cron`, `calendar`, `expr`: cron expressions, business days, and the language between `${{` and `}}`
//! 3. `api`: the bodies of the HTTP API
//! 4. `workflow`: turns a file into a checked workflow, and a task into what a worker is sent
//! 5. `record`, `keys`, `backup`: the stored format, and the file that saves it
//! 6. `released`: the names that an earlier release had

#[macro_use]
mod released;

mod actor;
pub mod api;
pub mod backup;
pub mod calendar;
pub mod cron;
pub mod expr;
pub mod footprint;
mod id;
pub mod keys;
pub mod name;
pub mod person;
mod project;
pub mod record;
pub mod resources;
mod state;
pub mod units;
pub mod workflow;

pub use actor::Actor;
pub use id::{AttemptId, Digest, IdError, RunId, SessionId};
pub use porpoise_proto::VALUES_FOLDER;
pub use project::{ALL_PROJECTS, Project};
pub use state::{AlertEvent, BackfillState, ChannelKind, Priority, Role, RunState, TaskState, Which};
