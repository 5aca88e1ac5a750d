//! What people define by name: workflows and their versions, secrets, and pools.

mod pools;
mod secrets;
mod warnings;
mod workflows;

pub(crate) use self::pools::no_pool;
pub use self::workflows::{Applied, Workflows};
pub use self::{pools::Pools, secrets::Secrets};
