//! What the worker uses of Linux: processes, users, programs, control groups and the figures of load.

mod account;
mod cgroup;
mod load;
pub(crate) mod own_binary;
mod programs;
pub(crate) mod tag;
mod task_groups;
mod tree;
pub(crate) mod usage;

pub(crate) use account::{Account, drop_service_capabilities};
pub(crate) use load::Sampler;
pub(crate) use programs::{Program, resolve_program};
pub(crate) use task_groups::{TaskGroup, TaskGroups};
pub(crate) use tree::{Process, all_processes, descendants};
