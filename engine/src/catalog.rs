//! What people define by name: projects, workflows and their versions, secrets, and pools.

mod pools;
mod projects;
mod secrets;
mod warnings;
mod workflows;

pub(crate) use self::pools::no_pool;
pub use self::workflows::{Applied, Workflows};
pub use self::{pools::Pools, projects::Projects, secrets::Secrets};
