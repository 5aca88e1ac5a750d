//! What the worker uses of Linux: processes, users, programs and the figures of load.

mod account;
mod cgroup;
mod load;
pub(crate) mod own_binary;
mod programs;
pub(crate) mod tag;
mod tree;

pub(crate) use account::{Account, drop_service_capabilities};
pub(crate) use load::Sampler;
pub(crate) use programs::{Program, resolve_program};
pub(crate) use tree::{Process, all_processes, descendants};
