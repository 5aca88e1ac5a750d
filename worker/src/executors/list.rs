//! The list of task types. The matches that it makes have no wildcard, so a body that it lacks does not compile.

use std::{env, process::ExitCode};

use porpoise_proto::{Script, assignment::Body};

use super::contract::{Installed, Plan};
use crate::{machine::Program, runner};

macro_rules! task_types {
    ($($body:ident => $executor:expr,)*) => {
        const TYPES: &[(&str, Option<Program>)] = &[$(($executor.name, $executor.program)),*];

        pub(crate) fn plan(body: Body, process: Option<Box<Script>>, installed: &Installed) -> Plan {
            match body {
                $(Body::$body(body) => $executor.plan(body, Body::$body, process, installed),)*
            }
        }

        /// The whole life of a runner process. A TLS provider must have been installed.
        pub fn runner_main() -> ExitCode {
            runner::serve(async |body, context| match body {
                $(Body::$body(body) => $executor.run(body, context).await,)*
            })
        }
    };
}

task_types! {
    Noop => super::noop::EXECUTOR,
    Shell => super::shell::EXECUTOR,
    Http => super::http::EXECUTOR,
    Sql => super::sql::EXECUTOR,
    Procedure => super::procedure::EXECUTOR,
    Python => super::python::EXECUTOR,
    Function => super::function::EXECUTOR,
    Spark => super::spark::EXECUTOR,
    Flink => super::flink::EXECUTOR,
    Mr => super::mr::EXECUTOR,
    Load => super::load::EXECUTOR,
    Email => super::email::EXECUTOR,
    Dbt => super::dbt::EXECUTOR,
}

pub(crate) fn find_programs() -> Installed {
    let bash = Program::Interpreter("bash").find().and_then(|path| path.into_os_string().into_string().ok());
    let programs = TYPES.iter().filter_map(|&(_, program)| Some((program?, program?.find()?)));
    Installed { variables: env::vars_os().collect(), bash, programs: programs.collect() }
}

/// The names of the types whose programs this worker has, or of `every_type`.
pub(crate) fn announced_types(every_type: bool) -> Vec<String> {
    let can_run = |program: Option<Program>| every_type || program.is_none_or(|it| it.find().is_some());
    TYPES.iter().filter(|(_, program)| can_run(*program)).map(|&(name, _)| name.into()).collect()
}
