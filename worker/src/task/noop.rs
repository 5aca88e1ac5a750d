//! `noop`: succeeds at once.

use porpoise_proto::{Outcome, Report};

use super::{Task, ended};
use crate::Stop;

pub(super) struct Noop;

impl Task for Noop {
    type Prepared = ();
    type Ran = ();

    async fn prepare(&self) -> Result<(), Report> {
        Ok(())
    }

    async fn run(&self, (): ()) {}

    async fn collect(&self, (): ()) -> Report {
        ended(Outcome::Succeeded, "")
    }

    fn cancel(&self, _: Stop) {}
}
