//! What is known of all DAGs together, and of the one that is being converted.

use std::collections::{HashMap, HashSet, VecDeque};

use super::described::{Dag, Described, Task};
use super::{folder::Folder, params};
use crate::mapping::Options;
use crate::names;
use crate::report::{Kind, Notes};

pub(super) struct Catalog<'a> {
    pub described: &'a Described,
    pub options: &'a Options<'a>,
    pub folder: Folder<'a>,
    pub dags: HashMap<&'a str, &'a Dag>,
}

impl Catalog<'_> {
    pub fn workflow_name(&self, dag: &str) -> String {
        self.options.mapping.workflows.get(dag).cloned().unwrap_or_else(|| names::legal(dag))
    }

    /// The expression for one of Airflow's variables.
    pub fn variable(&self, name: &str, notes: &mut Notes) -> String {
        let var = self.options.mapping.variables.get(name).cloned().unwrap_or_else(|| names::legal(name));
        notes.supply(
            Kind::Var,
            &var,
            format!("set it to the text of Airflow's variable {name}, with `porpoise var set`"),
        );
        member("vars", &var)
    }

    /// The name of the secret for a connection of a task of Porpoise's own. `holds` says what it is to hold.
    pub fn secret(&self, connection: &str, holds: &str, notes: &mut Notes) -> String {
        let mapped = self.options.mapping.datasources.get(connection);
        let secret = mapped.map_or_else(|| names::legal(connection), |it| it.secret.clone());
        notes.supply(Kind::Secret, &secret, format!("{holds}, for Airflow's connection {connection}"));
        secret
    }
}

/// The expression for a field of any name.
pub(super) fn member(of: &str, name: &str) -> String {
    if names::identifier(name) == name {
        format!("{of}.{name}")
    } else {
        format!("{of}[{}]", serde_json::Value::from(name))
    }
}

pub(super) struct Scope<'a> {
    pub catalog: &'a Catalog<'a>,
    pub dag: &'a Dag,
    /// In the order of the DAG's own tasks and params.
    pub names: Vec<String>,
    pub params: Vec<String>,
    pub upstream: Vec<Vec<usize>>,
    pub downstream: Vec<Vec<usize>>,
    places: HashMap<&'a str, usize>,
}

impl<'a> Scope<'a> {
    pub fn new(catalog: &'a Catalog<'a>, dag: &'a Dag) -> Self {
        let ids = Vec::from_iter(dag.tasks.iter().map(|task| task.id.as_str()));
        let places = HashMap::from_iter(ids.iter().copied().zip(0..));
        let needs =
            |task: &Task| Vec::from_iter(task.upstream.iter().filter_map(|it| places.get(&**it).copied()));
        // Such a task waits for nothing.
        let upstream = Vec::from_iter(
            dag.tasks.iter().map(|it| if it.trigger_rule == "always" { Vec::new() } else { needs(it) }),
        );
        let mut downstream = vec![Vec::new(); ids.len()];
        for (task, at) in dag.tasks.iter().zip(0..) {
            needs(task).into_iter().for_each(|need: usize| downstream[need].push(at));
        }
        let (names, params) = (names::distinct(&ids, names::task, '_'), params::names_of(dag));
        Self { catalog, dag, names, params, upstream, downstream, places }
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.places.get(id).copied()
    }

    /// The expression for a task.
    pub fn task(&self, at: usize) -> String {
        member("tasks", &self.names[at])
    }

    /// The nearest first.
    pub fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        let (mut seen, mut line) = (HashSet::from([at]), VecDeque::from([at]));
        let all = std::iter::from_fn(move || {
            let next = line.pop_front()?;
            line.extend(self.upstream[next].iter().filter(|&&need| seen.insert(need)));
            Some(next)
        });
        all.skip(1)
    }
}
