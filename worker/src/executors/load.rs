//! An `sql` task with `load`. It has a name of its own, so that only a worker that knows the key is given one.

use porpoise_proto::Sql;

use super::contract::Executor;
use super::sql;

pub(super) const EXECUTOR: Executor<Sql> = Executor { name: "load", ..sql::EXECUTOR };
