//! The task types. Each is a file that defines an `EXECUTOR`, and a line in `list`. `contract` says what an
//! executor is, and `cluster` has what the types that submit jobs to a cluster share. `image` changes a launch
//! for a container.

mod cluster;
mod contract;
mod dbt;
mod email;
mod flink;
mod function;
mod http;
mod image;
mod list;
mod load;
mod mr;
mod noop;
mod procedure;
mod python;
mod shell;
mod spark;
mod sql;
#[cfg(test)]
mod tests;

pub(crate) use contract::{Installed, Launch, Plan};
pub(crate) use image::adapt as in_image;
pub use list::runner_main;
pub(crate) use list::{announced_types, find_programs, plan};
pub(crate) use shell::default_interpreter as default_shell;
