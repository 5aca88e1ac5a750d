//! An attempt of any type, from its assignment to its report, and the checks that the worker is fit to run one.

mod acquire;
mod checks;
mod confinement;
mod install;
mod instruction;
mod requirements;
mod room;
mod shared;
mod start;
mod stops;
mod supervised;
mod users;

pub(crate) use checks::watch_fitness;
pub(crate) use room::Room;
pub(crate) use shared::Shared;
pub(crate) use start::{Started, start};
