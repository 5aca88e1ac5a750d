//! `function`: a call of a Python function.

use porpoise_proto::{Function, Outcome};

use super::contract::{Executor, Mode};
use super::python;
use crate::report::ended;

pub(super) const EXECUTOR: Executor<Function> = Executor {
    name: "function",
    program: python::EXECUTOR.program,
    mode: Mode::Inline(|_| ended(Outcome::Failed, "this worker cannot call functions yet")),
};
