//! The mapping file, which names what exports leave out.

use std::collections::BTreeMap;

use porpoise_schema::workflow::{self, Dialect};
use serde_json::Value;

use crate::export::{Fields, text};
use crate::report::Error;

const SECTIONS: [&str; 10] = [
    "datasources",
    "resources",
    "environments",
    "workflows",
    "tasks",
    "groups",
    "pools",
    "params",
    "connections",
    "variables",
];

/// Each section goes from an id, a code or a name in the export to what it stands for.
#[derive(Debug, Default)]
pub struct Mapping {
    pub(crate) datasources: BTreeMap<String, DataSource>,
    pub(crate) resources: BTreeMap<String, String>,
    pub(crate) environments: BTreeMap<String, String>,
    pub(crate) workflows: BTreeMap<String, String>,
    pub(crate) tasks: BTreeMap<String, String>,
    pub(crate) groups: BTreeMap<String, String>,
    pub(crate) pools: BTreeMap<String, String>,
    /// The parameters of the project.
    pub(crate) params: BTreeMap<String, String>,
    /// Airflow's, each with the secret or the var that stands for it.
    pub(crate) connections: BTreeMap<String, String>,
    pub(crate) variables: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct DataSource {
    pub secret: String,
    pub driver: Option<Dialect>,
}

impl Mapping {
    /// Reads YAML or JSON. `source` names the file in errors.
    pub fn read(source: &str, bytes: &[u8]) -> Result<Self, Error> {
        let is_blank = |line: &str| {
            line.trim_start_matches(['\u{feff}', ' ', '\t']).chars().next().is_none_or(|c| c == '#')
        };
        if str::from_utf8(bytes).is_ok_and(|text| text.lines().all(is_blank)) {
            return Ok(Self::default());
        }
        let root =
            workflow::parse_data(bytes).map_err(|problems| Error(format!("{source}:{}", problems.0[0])))?;
        Self::from_value(&root).map_err(|problem| Error(format!("{source}: {problem}")))
    }

    fn from_value(root: &Value) -> Result<Self, String> {
        only(root, &SECTIONS, "a mapping file")?;
        Ok(Self {
            datasources: section(root, "datasources", data_source)?,
            resources: section(root, "resources", scalar)?,
            environments: section(root, "environments", scalar)?,
            workflows: section(root, "workflows", name)?,
            tasks: section(root, "tasks", name)?,
            groups: section(root, "groups", name)?,
            pools: section(root, "pools", name)?,
            params: section(root, "params", scalar)?,
            connections: section(root, "connections", name)?,
            variables: section(root, "variables", name)?,
        })
    }
}

fn only(value: &Value, keys: &[&str], what: &str) -> Result<(), String> {
    let expected = || format!("{what} has the keys {}", keys.join(", "));
    match value.as_object().ok_or_else(expected)?.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(unknown) => Err(format!("unknown key {unknown:?}; {}", expected())),
        None => Ok(()),
    }
}

fn section<T>(
    root: &Value,
    key: &str,
    read: fn(&Value) -> Result<T, String>,
) -> Result<BTreeMap<String, T>, String> {
    let entry = |(id, value): (&String, &Value)| match read(value) {
        Ok(read) => Ok((id.clone(), read)),
        Err(problem) => Err(format!("{id:?} under `{key}`: {problem}")),
    };
    match &root[key] {
        Value::Null => Ok(BTreeMap::new()),
        Value::Object(entries) => entries.iter().map(entry).collect(),
        _ => Err(format!("`{key}` must hold `id: value` pairs")),
    }
}

fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::Array(_) | Value::Object(_) => Err("expected text".into()),
        _ if value.is_f64() => Err("put it in quotes, so that its digits stay as they are".into()),
        _ => Ok(text(value)),
    }
}

fn name(value: &Value) -> Result<String, String> {
    porpoise_schema::name::check(&scalar(value)?).map_err(|error| error.to_string())
}

fn data_source(value: &Value) -> Result<DataSource, String> {
    if !value.is_object() {
        return Ok(DataSource { secret: name(value)?, driver: None });
    }
    only(value, &["secret", "driver"], "a data source")?;
    let driver = Some(value.trimmed("driver")).filter(|driver| !driver.is_empty()).map(|driver| {
        Dialect::of(&format!("{driver}://")).ok_or("`driver` is one of postgres, mysql and sqlite")
    });
    Ok(DataSource { secret: name(&value["secret"])?, driver: driver.transpose()? })
}

/// What the user tells an import beside the exports.
pub struct Options<'a> {
    pub mapping: &'a Mapping,
    /// The zone of the scheduler's machines, for workflows whose schedule names none.
    pub timezone: Option<&'a str>,
    /// Whether there is a file at this path beneath the folder that the workflows go into.
    pub has_file: &'a dyn Fn(&str) -> bool,
}
