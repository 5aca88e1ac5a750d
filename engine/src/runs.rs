//! What people do to runs: starting, cancelling, pausing, approving and retrying them.

mod abandon;
mod control;
mod restrictions;
mod retries;
mod starts;

pub use self::control::Control;
pub use self::retries::{MAX_FROM, Retries};
pub use self::starts::{ExpectedEnd, Prepared, StartRequest, Starts};
