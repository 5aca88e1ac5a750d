//! What people define by name: projects, workflows and their versions, secrets, vars, and pools.

mod drafts;
mod pools;
mod projects;
mod secrets;
mod sets;
mod vars;
mod warnings;
mod workflows;

pub(crate) use self::pools::no_pool;
pub use self::sets::{ParsedFile, Sets};
pub use self::workflows::{Applied, Workflows};
pub use self::{pools::Pools, projects::Projects, secrets::Secrets, vars::Vars};
