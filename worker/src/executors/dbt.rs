//! `dbt`: [a script](dbt/run.py) that lists a project's nodes, or builds some of them.

use porpoise_proto::{Dbt, Script};
use serde_json::json;

use super::contract::{Executor, Launch, Mode};
use super::python;

pub(super) const EXECUTOR: Executor<Box<Dbt>> = Executor {
    name: "dbt",
    program: python::EXECUTOR.program,
    mode: Mode::Hosted(|dbt, script| launch(*dbt, script)),
};

fn launch(dbt: Dbt, script: Script) -> Launch {
    let Dbt { project, select, exclude, profiles_dir, target, vars_json, full_refresh, nodes } = dbt;
    let request = json!({
        "project": project, "select": select, "exclude": exclude, "profiles_dir": profiles_dir, "target": target,
        "vars": vars_json, "full_refresh": full_refresh, "nodes": nodes,
    });
    let script =
        Script { text: include_str!("dbt/run.py").into(), input_json: request.to_string().into(), ..script };
    Launch { script_name: "porpoise-dbt.py", search_path: None, ..python::launch(script) }
}
