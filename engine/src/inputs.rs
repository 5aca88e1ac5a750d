//! Reading what expressions and scripts can see: the run, its params, the outputs of tasks, and a task's item.

mod cache;
pub(crate) mod lineage;
pub(crate) mod outputs;
pub(crate) mod params;
mod reader;
mod scope;

pub(crate) use self::reader::{Inputs, Reader, SMALL_BYTES, given_ancestors};
pub(crate) use self::scope::{Ancestors, PublicUrl, TaskInputs};
