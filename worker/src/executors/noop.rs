//! `noop`: succeeds at once.

use porpoise_proto::{Noop, Outcome};

use super::contract::{Executor, Mode};
use crate::report::ended;

pub(super) const EXECUTOR: Executor<Noop> =
    Executor { name: "noop", program: None, mode: Mode::Inline(|_| ended(Outcome::Succeeded, "")) };
