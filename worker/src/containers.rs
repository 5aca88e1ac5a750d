//! The containers of tasks with an `image`, through the command line of Docker or Podman.
//!
//! A container is no descendant of its supervisor, so each of those that outlive one another removes it by its name: the
//! supervisor, then the worker, its sweeper, and the next worker beside it. For the last three, `stored` has the name
//! on disk before the container starts.

mod engine;
mod run;
pub(crate) mod stored;

pub use engine::ContainerEngine;
pub(crate) use engine::{Container, is_for_engine};
pub(crate) use run::Running;
