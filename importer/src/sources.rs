//! The secret that stands for each data source.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use porpoise_schema::workflow::Dialect;
use serde_json::Value;

use crate::export::{Fields, Flow, Task};
use crate::mapping::{DataSource, Mapping};
use crate::names;

/// A data source as one task names it. No two that differ in any part can be taken for one database.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub id: String,
    name: String,
    /// Its type, in lower case.
    pub kind: String,
}

impl Source {
    pub fn of(task: &Task) -> Self {
        let settings = &task.settings;
        let kind = settings.trimmed("type").to_lowercase();
        Self { id: settings.trimmed("datasource"), name: settings.trimmed("datasourceName"), kind }
    }

    /// That of a SQOOP or DATAX task, whose settings have it under these keys.
    pub fn at(settings: &impl Fields, id: &str, kind: &str) -> Self {
        Self { id: settings.trimmed(id), name: String::new(), kind: kind.trim().to_lowercase() }
    }

    /// A Sqoop job's source and target, with their own settings, which are JSON in a string.
    pub fn of_sqoop(task: &Task) -> [(Self, Value); 2] {
        [("source", "srcDatasource"), ("target", "targetDatasource")].map(|(side, id)| {
            let own = task.settings.field(&format!("{side}Params"));
            let own = own.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(own.clone());
            (Self::at(&own, id, &task.settings.text(&format!("{side}Type"))), own)
        })
    }

    /// A DataX job's.
    pub fn of_datax(task: &Task) -> [Self; 2] {
        [("dataSource", "dsType"), ("dataTarget", "dtType")]
            .map(|(id, kind)| Self::at(&task.settings, id, &task.settings.text(kind)))
    }

    fn all_of(task: &Task) -> Vec<Self> {
        let mut all = match &*task.kind {
            "SQL" | "PROCEDURE" => return vec![Self::of(task)],
            "SQOOP" => Self::of_sqoop(task).map(|(source, _)| source).into(),
            "DATAX" => Self::of_datax(task).into(),
            _ => Vec::new(),
        };
        all.retain(|source| !source.id.is_empty());
        all
    }

    fn plain_name(&self) -> String {
        let name = if self.name.is_empty() { format!("datasource-{}", self.id) } else { self.name.clone() };
        names::legal(&name.replace("://", "_"))
    }

    fn mapped<'m>(&self, mapping: &'m Mapping) -> Option<&'m DataSource> {
        let typed = [&self.id, &self.name].map(|key| format!("{key}/{}", self.kind));
        typed.iter().chain([&self.id, &self.name]).find_map(|key| mapping.datasources.get(key))
    }

    pub fn dialect(&self, mapping: &Mapping) -> Option<Dialect> {
        let driver = match &*self.kind {
            "" => None,
            "hive" => Some("hive2"),
            "azuresql" => Some("sqlserver"),
            other => Some(other),
        };
        self.own_driver(mapping).or_else(|| Dialect::of(&format!("jdbc:{}:", driver?)))
    }

    /// The driver of Porpoise's that reaches it, if one does without JDBC.
    pub fn own_driver(&self, mapping: &Mapping) -> Option<Dialect> {
        let protocol = if matches!(&*self.kind, "doris" | "starrocks") { "mysql" } else { &self.kind };
        self.mapped(mapping).and_then(|it| it.driver).or_else(|| Dialect::of(&format!("{protocol}://")))
    }
}

pub(crate) struct Secret {
    pub name: String,
    /// What the report says of how it came by that name.
    pub remark: Option<String>,
}

/// For every data source that has a type.
pub(crate) fn secrets(flows: &[&Flow], mapping: &Mapping) -> HashMap<Source, Secret> {
    let tasks = flows.iter().flat_map(|flow| &flow.tasks);
    let sources: IndexSet<_> =
        tasks.flat_map(Source::all_of).filter(|it| it.dialect(mapping).is_some()).collect();
    let (mapped, unmapped): (Vec<_>, Vec<_>) = sources.iter().partition(|it| it.mapped(mapping).is_some());

    let mut shared_codes: HashMap<String, (BTreeSet<&str>, BTreeSet<&str>)> = HashMap::new();
    for source in &unmapped {
        let (kinds, ids) = shared_codes.entry(source.plain_name()).or_default();
        kinds.insert(&source.kind);
        ids.insert(&source.id);
    }
    let told_apart = |source: &&Source| {
        let plain = source.plain_name();
        let (kinds, ids) = &shared_codes[&plain];
        let marks = [(ids, &source.id), (kinds, &source.kind)].into_iter().filter(|(all, _)| all.len() > 1);
        marks.fold(plain, |name, (_, mark)| format!("{name}-{mark}"))
    };
    let mut drivers: HashMap<&str, Vec<Option<Dialect>>> = HashMap::new();
    let chosen =
        Vec::from_iter(mapped.iter().filter_map(|&source| Some((source, &source.mapped(mapping)?.secret))));
    for (source, name) in &chosen {
        let known = drivers.entry(name).or_default();
        known.extend(Some(source.dialect(mapping)).filter(|dialect| !known.contains(dialect)));
    }
    // The mapping file's names come first, so that no other source takes one.
    let wanted = Vec::from_iter(unmapped.iter().map(told_apart));
    let all = Vec::from_iter(drivers.keys().copied().chain(wanted.iter().map(String::as_str)));
    let names = names::distinct(&all, names::legal, '-').split_off(drivers.len());

    let own = unmapped.into_iter().zip(names).map(|(source, name)| {
        let plain = source.plain_name();
        let remark = (name != plain).then(|| {
            format!("data sources that differ in type or id are all called {plain}, so each has a secret of its own")
        });
        (source.clone(), Secret { name, remark })
    });
    let given = chosen.into_iter().map(|(source, name)| {
        let remark = (drivers[name.as_str()].len() > 1).then(|| {
            format!(
                "the secret {name} stands for databases of several types, and holds one URL; give each type an entry \
                 such as `{}/{}` under `datasources` in the mapping file",
                source.id, source.kind
            )
        });
        (source.clone(), Secret { name: name.clone(), remark })
    });
    own.chain(given).collect()
}
