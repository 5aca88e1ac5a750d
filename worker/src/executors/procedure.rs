//! `procedure`: a call of a stored procedure, whose OUT values are the outputs.

use porpoise_proto::Sql;

use super::contract::{Executor, Mode};
use super::sql;

pub(super) const EXECUTOR: Executor<Sql> = Executor {
    name: "procedure",
    program: None,
    mode: Mode::Runner(sql::RUNNER_OPTIONS, |task, context| Box::pin(sql::run(task, true, context))),
};
