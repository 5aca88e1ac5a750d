//! `python`: a script whose output is live, and which can import the workflow's files.

use porpoise_proto::Script;

use super::contract::{Executor, Launch, Mode};
use crate::{fitness::Need, machine::Program};

const PYTHON: &str = "python3";

pub(super) const EXECUTOR: Executor<Script> = Executor {
    name: "python",
    program: Some(Program::Interpreter(PYTHON)),
    mode: Mode::Script(|script, _| launch(script)),
};

pub(super) fn launch(script: Script) -> Launch {
    Launch {
        script,
        script_name: "porpoise-task.py",
        interpreter: vec![PYTHON.into()],
        // A variable and not `-u`, so that it holds for a task's own `interpreter` too.
        env: vec![("PYTHONUNBUFFERED".into(), "1".into())],
        search_path: Some("PYTHONPATH"),
        need: EXECUTOR.program.map(Need::Program),
        ..Launch::default()
    }
}
