//! The names of the first release, for programs that were written against it.

use std::process::ExitCode;

use crate::{session, supervisor};

#[deprecated(note = "use `SUPERVISOR_ARG`")]
pub const KEEPER_ARG: &str = supervisor::SUPERVISOR_ARG;

#[deprecated(note = "use `LeaseDeadlines`")]
pub type Fence = session::LeaseDeadlines;

#[deprecated(note = "use `supervisor_main`")]
pub fn keeper_main() -> ExitCode {
    supervisor::supervisor_main()
}
