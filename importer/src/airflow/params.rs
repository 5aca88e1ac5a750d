//! A DAG's params.

use serde_json::Value;

use super::described::{Dag, Param};
use crate::report::Notes;
use crate::yaml::{Map, Yaml};
use crate::{names, passwords};

/// The param that holds what Airflow has in `dag_run.conf` besides the params.
pub(super) const CONF: &str = "conf";

/// In the order of the DAG's own.
pub(super) fn names_of(dag: &Dag) -> Vec<String> {
    let all = Vec::from_iter([CONF].into_iter().chain(dag.params.keys().map(String::as_str)));
    names::distinct(&all, names::param, '_').split_off(1)
}

/// The one type that every value has, if the DAG says so or its default shows it.
pub(super) fn type_of(Param { default, schema, .. }: &Param) -> Option<&str> {
    match (&schema["type"], &default[..]) {
        (Value::String(name), _) if name != "null" => Some(name),
        (Value::Null, [Value::String(_)]) => Some("string"),
        (Value::Null, [number]) if number.is_i64() => Some("integer"),
        _ => None,
    }
}

pub(super) fn write(dag: &Dag, names: &[String], notes: &mut Notes) -> Map {
    let mut all = Map::default();
    for ((original, param), name) in dag.params.iter().zip(names) {
        if name != original {
            notes.differs(format!("the param {original:?} is started as `{name}`"));
        }
        let mut keys = Map::default().with("type", type_of(param).unwrap_or("any"));
        match &param.default[..] {
            [] => keys.put("required", Yaml::bare(true)),
            [Value::Null] => {}
            [default, ..] => {
                if passwords::in_text(&format!("{original}={default}")).is_some() {
                    notes.password(format!("the param {original:?}"));
                }
                keys.put("default", Yaml::json(default));
            }
        }
        if let Some(choices) = param.schema["enum"].as_array().filter(|all| !all.contains(&Value::Null)) {
            keys.put("enum", Yaml::list(choices.iter().map(Yaml::json)));
        }
        keys.describe(&param.description);
        all.put(name, Yaml::Map(keys));
    }
    all.with(CONF, Yaml::Map(Map::default().with("default", Yaml::Map(Map::default()))))
}
