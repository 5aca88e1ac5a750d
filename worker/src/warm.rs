//! The supervisors that have a host between calls.
//!
//! Starting a host costs as much as hundreds or thousands of quick calls. So a call that finds none idle waits for
//! one, and `growth` decides when more are worth starting. `pool` has the bounds on how many stay, and for how long.

mod growth;
mod pool;

pub(crate) use pool::{Key, Pool, Turn};
