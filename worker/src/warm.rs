//! The supervisors that have a host between calls.
//!
//! Starting a host costs as much as hundreds or thousands of quick calls. So a call that finds none idle will `wait`
//! for one, perhaps as part of a `batch`, and `growth` decides when more are worth starting. `pool` has the bounds on
//! how many stay, and for how long.

mod batch;
mod growth;
mod pool;
mod wait;

pub(crate) use pool::{Key, Pool, Turn};
pub(crate) use wait::{Request, Waited, wait};
