//! The `function` tasks that run an operator with Airflow's own code.

use std::collections::BTreeSet;

use porpoise_schema::workflow::MAX_READS;

use super::described::Task;
use super::params::CONF;
use super::scope::{Scope, member};
use crate::names;
use crate::report::{Kind, Notes};
use crate::yaml::{Map, Yaml};

pub(super) const PACKAGE: &str = "porpoise_airflow/";
/// The package exits with this where Airflow would skip the task.
pub(super) const SKIP_CODE: u8 = 99;

fn lone(expression: impl std::fmt::Display) -> String {
    format!("${{{{ {expression} }}}}")
}

/// The keys of a task that calls one of the package's functions, for the task `at`, with `more` arguments.
pub(super) fn call(scope: &Scope, function: &str, at: usize, more: Map, notes: &mut Notes) -> Map {
    let (dag, task) = (scope.dag, &scope.dag.tasks[at]);
    let renamed = dag
        .params
        .keys()
        .zip(&scope.params)
        .fold(Map::default(), |map, (original, name)| map.with(original, lone(member("params", name))));
    let mut args = Map::default()
        .with(
            "dag",
            Yaml::Map(Map::default().with("file", Yaml::json(&dag.file.clone().into())).with("id", &dag.id)),
        )
        .with("task", &task.id)
        .with("run", lone(r#"{"time": run.time, "trigger": run.trigger}"#));
    match dag.params.keys().eq(&scope.params) {
        true => args.put("params", lone("params")),
        false => args.put("params", Yaml::Map(renamed.with(CONF, lone(member("params", CONF))))),
    }
    args.append(more);
    let body = Map::default()
        .with("call", format!("porpoise_airflow.tasks:{function}"))
        .with("args", Yaml::Map(args));
    let python = &scope.catalog.described.python;
    notes.supply(Kind::Environment, python, "these tasks run in this Python, so their workers need it with Airflow and its providers, and no server of Airflow's");
    let mut keys = Map::default().with("function", Yaml::Map(body)).with("interpreter", Yaml::list([python]));
    keys.put_any("env", Yaml::Map(environment(scope, task, notes)));
    keys
}

/// The argument with the outputs of a task's ancestors, any of which it may pull.
pub(super) fn xcoms(scope: &Scope, at: usize, notes: &mut Notes) -> Map {
    let mut pushing = scope.ancestors(at).filter(|&it| !scope.dag.tasks[it].is_empty());
    let given = pushing.by_ref().take(MAX_READS).fold(Map::default(), |map, from| {
        let task = &scope.dag.tasks[from];
        let field = if task.expansion.is_some() { "results | default([])" } else { "outputs" };
        map.with(&task.id, lone(format_args!("{}.{field}", scope.task(from))))
    });
    if pushing.next().is_some() {
        notes.differs(format!(
            "it has the XComs of only its {MAX_READS} nearest ancestors, and fails if it pulls another's"
        ));
    }
    let mut args = Map::default();
    args.put_any("xcoms", Yaml::Map(given));
    args
}

/// Airflow finds variables and connections in its environment. A task gets those that it or its files name, and those of
/// the mapping file.
fn environment(scope: &Scope, task: &Task, notes: &mut Notes) -> Map {
    let (catalog, mut env) = (scope.catalog, Map::default());
    let (described, mapping) = (catalog.described, catalog.options.mapping);
    let is_named = |name: &&String| catalog.folder.mentions(scope.dag, name);
    let mut put =
        |start: &str, name: &str, value: String, notes: &mut Notes| match names::identifier(name) == name {
            true => env.put(&format!("{start}{}", name.to_uppercase()), lone(value)),
            false => notes.differs(format!(
                "no variable of the environment can have the name of {name:?}, so its tasks do not find it"
            )),
        };
    for name in
        BTreeSet::from_iter(described.variables.iter().filter(is_named).chain(mapping.variables.keys()))
    {
        put("AIRFLOW_VAR_", name, catalog.variable(name, notes), notes);
    }
    // Operators name a connection by default that need not exist.
    let own =
        task.connections.iter().filter(|it| !it.ends_with("_default") || described.connections.contains(it));
    for name in BTreeSet::from_iter(
        described.connections.iter().filter(is_named).chain(own).chain(mapping.connections.keys()),
    ) {
        let secret = mapping
            .connections
            .get(name)
            .cloned()
            .unwrap_or_else(|| names::legal(&format!("airflow-{name}")));
        notes.supply(
            Kind::Secret,
            &secret,
            format!(
                "Airflow's connection {name}, as the URI or JSON that `airflow connections export` gives"
            ),
        );
        put("AIRFLOW_CONN_", name, member("secrets", &secret), notes);
    }
    env
}
